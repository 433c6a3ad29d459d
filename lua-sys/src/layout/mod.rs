//! Pins the layouts of 64-bit targets at compile time.
//!
//! `tests/layout.rs` reads the same two tables, and checks them against the C compiler.

macro_rules! layouts {
    ($(
        $type:ident(size $size:literal, align $align:literal) {
            $($($field:ident).+: $offset:literal),* $(,)?
        }
    )*) => {$(
        static_assertions::const_assert_eq!(size_of::<$type>(), $size);
        static_assertions::const_assert_eq!(align_of::<$type>(), $align);
        $(static_assertions::const_assert_eq!(core::mem::offset_of!($type, $($field).+), $offset);)*
    )*};
}

mod api;
mod internal;
