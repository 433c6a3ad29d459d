//! Runs the Rust samples of the manual as doctests.

macro_rules! pages {
    ($($page:ident)*) => {$(
        #[doc = include_str!(concat!(stringify!($page), ".md"))]
        mod $page {}
    )*};
}

pages!(binding calls debugging delegates editors errors guide migrating objects reload sandbox saving serde tasks threads values);

#[doc = include_str!("../README.md")]
mod readme {}
