//! Annotations for editors.

mod files;
mod host;
mod language_server;
