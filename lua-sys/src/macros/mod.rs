//! The headers' function-like macros, as inline functions.
//!
//! None keeps a value with a destructor, so Lua may `longjmp` across any of them.

/// Makes each function public, inline and unsafe, with the contract that they all share.
macro_rules! c_macros {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident $(<$generic:ident>)? ($($parameter:ident: $type:ty),* $(,)?)
            $(-> $result:ty)? $body:block
    )*) => {$(
        $(#[$attribute])*
        ///
        /// # Safety
        ///
        /// As for the C macro: pointers and indices must be valid and the stack must have
        /// room. If it can raise, the [rules for `longjmp`](crate#safety) apply.
        #[inline]
        pub unsafe fn $name $(<$generic>)? ($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the body is the C macro's expansion. It uses only its arguments and the stack,
            // and the contract above requires valid pointers and indices, room on the stack, and
            // frames that a `longjmp` may cross.
            unsafe { $body }
        }
    )*};
}

mod auxiliary;
mod basic;
mod compat;
mod output;

pub use auxiliary::*;
pub use basic::*;
pub use compat::*;
pub use output::*;
