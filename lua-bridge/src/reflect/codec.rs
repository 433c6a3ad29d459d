//! How the types without parts cross between Lua and the host: as a scalar, or through a codec.

use crate::error::Result;
use crate::vm::{Contained, Lua, Register, StackIndex};

/// The types that convert with no allocation, and with no code but ours. The patched VM knows
/// them by their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I64,
    F64,
    I32,
    F32,
    Bool,
    I8,
    I16,
    U8,
    U16,
    U32,
    U64,
}

/// Evaluates `$body` with `$ty` naming the Rust type of a scalar.
macro_rules! with_scalar {
    ($scalar:expr, $ty:ident => $body:expr) => {
        with_scalar!(@ $scalar, $ty, $body, I64 i64, F64 f64, I32 i32, F32 f32, Bool bool,
            I8 i8, I16 i16, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@ $scalar:expr, $ty:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $scalar {
            $($crate::reflect::Scalar::$variant => {
                type $ty = $rust;
                $body
            })*
        }
    };
}

pub(crate) use with_scalar;

/// Converts a type that scripts see as one plain value.
///
/// Its unsafe methods have one contract: a source is a value of that type, and a target is
/// uninitialised memory for one.
pub(crate) trait Codec {
    /// Converts a slot into uninitialised memory, which is written only on success.
    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()>;

    /// Pushes a value. It is done with `source` before any script can run.
    unsafe fn push(&self, lua: &mut Lua, source: *const u8) -> Result<()>;

    /// What a value holds outside itself, if the storage's `heap_size` cannot tell.
    unsafe fn footprint(&self, _: &Lua, _value: *const u8) -> Option<usize> {
        None
    }

    /// Whether the type is a handle to an object, which needs no drop and has a `peek`.
    fn is_object(&self) -> bool {
        false
    }

    /// The codec itself, if other code needs to know which it is.
    fn as_any(&self) -> Option<&dyn std::any::Any> {
        None
    }

    /// Like `read`, for the argument of a leaf call. It may decline, and never panics.
    #[cfg_attr(not(direct), allow(dead_code))]
    unsafe fn peek(&self, _: Register, _target: *mut u8) -> Option<()> {
        None
    }
}

/// [`Codec::footprint`], as a function.
type Footprint = fn(&Lua, *const u8) -> usize;

/// A codec made of functions, which may rely on the contract of [`Codec`]'s methods.
pub(super) fn from_functions(
    read: impl Fn(&mut Lua, StackIndex, *mut u8) -> Result<()> + 'static,
    push: impl Fn(&mut Lua, *const u8) -> Result<()> + 'static,
    footprint: Option<Footprint>,
) -> Box<dyn Codec> {
    Box::new(Functions { read: Contained::new(read), push: Contained::new(push), footprint })
}

/// The codec of a Rust type that crosses as a copy.
pub(super) fn copying<T: Clone + 'static>(
    read: impl Fn(&mut Lua, StackIndex) -> Result<T> + 'static,
    push: impl Fn(T, &mut Lua) -> Result<()> + 'static,
    footprint: Option<Footprint>,
) -> Box<dyn Codec> {
    from_functions(
        // SAFETY: a codec's target is memory for its type, which is `T`.
        move |lua, at, target| read(lua, at).map(|it| unsafe { target.cast::<T>().write(it) }),
        // SAFETY: a codec's source is a `T`, and it is cloned before Lua runs.
        move |lua, source| push(unsafe { &*source.cast::<T>() }.clone(), lua),
        footprint,
    )
}

struct Functions<R, P> {
    read: Contained<R>,
    push: Contained<P>,
    footprint: Option<Footprint>,
}

impl<R, P> Codec for Functions<R, P>
where
    R: Fn(&mut Lua, StackIndex, *mut u8) -> Result<()>,
    P: Fn(&mut Lua, *const u8) -> Result<()>,
{
    unsafe fn read(&self, lua: &mut Lua, at: StackIndex, target: *mut u8) -> Result<()> {
        (self.read)(lua, at, target)
    }

    unsafe fn push(&self, lua: &mut Lua, source: *const u8) -> Result<()> {
        (self.push)(lua, source)
    }

    unsafe fn footprint(&self, lua: &Lua, value: *const u8) -> Option<usize> {
        self.footprint.map(|footprint| footprint(lua, value))
    }
}
