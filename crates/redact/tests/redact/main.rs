//! The redactor and its writer, over made-up secrets and harmless look-alikes.

mod kinds;
mod redactor;
mod samples;
mod support;
mod writer;
