//! Rules over tools, paths and commands.
