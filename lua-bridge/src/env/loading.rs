//! The builder's options for loaders and hot reload.
