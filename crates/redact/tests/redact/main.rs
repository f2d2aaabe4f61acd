//! The redactor and its writer, over made-up secrets and harmless look-alikes.

mod redactor;
mod samples;
mod support;
mod writer;
