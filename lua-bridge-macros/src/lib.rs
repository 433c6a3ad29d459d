//! The derives and attributes of `lua-bridge`.
