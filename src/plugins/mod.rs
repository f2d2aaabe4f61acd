//! The plugins module.
