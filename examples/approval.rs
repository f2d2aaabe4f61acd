//! Reserved.

fn main() {}
