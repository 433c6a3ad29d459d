//! Annotations for editors.
