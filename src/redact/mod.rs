//! Secrets, and keeping them out of text.
