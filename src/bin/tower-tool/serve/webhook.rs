//! Tells a chat of new questions.
