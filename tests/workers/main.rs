//! Handles to `Env`s on other threads.
