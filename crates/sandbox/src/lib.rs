//! Confines a process to the files and hosts that a profile allows.
