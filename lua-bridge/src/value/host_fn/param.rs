//! The parameters of a host function.
//!
//! A call has phases, because converting an argument can run any script:
//! 1. `fetch` converts every argument.
//! 2. `claim` finds the objects to borrow. From here until the function returns, no Lua runs.
//! 3. `item` hands the function its values and references.
//! 4. `commit` writes back into views and structs, and `push_out` adds to the results.
//!
//! A leaf call runs no script, so `peek` stands for the first two and `commit_peeked` for the last.

#![allow(unsafe_code)]

use std::any::TypeId;

use crate::error::{Error, Result};
use crate::value::convert::FromLua;
use crate::value::multi::{Variadic, for_each_arity, read_rest};
use crate::value::shape::Shape;
#[cfg(direct)]
use crate::vm::Arguments;
use crate::vm::{Lua, Register, StackIndex};

/// A type that a host function can take. The marker `M` keeps the implementations apart.
///
/// # Safety
/// An `Item` borrows only what its lifetimes say: argument slots for `'s`; for `'o`, `Held` and
/// what `claim` or `peek` reported. A type that ever reports a claim sets `BORROWS`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a host function",
    label = "a parameter does not convert",
    note = "derive `Struct`, `Enum` or `FromLua` for it, or describe another crate's struct with `#[lua(foreign = \"..\")]`",
    note = "Lua keeps a class or trait object, so take it as `&T`, `&mut T` or `Obj<T>`; `&mut Lua` comes first"
)]
pub unsafe trait Param<M> {
    type Held;
    type Item<'s, 'o>;
    const MODE: Mode = Mode::In;
    const BORROWS: bool = false;
    /// Like `FromLua::__ROUNDS`.
    const ROUNDS: bool = false;
    /// Whether `peek` ever succeeds. What it gives is never dropped.
    const IN_REGISTERS: bool = false;

    fn shape() -> Shape;

    fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Self::Held>;

    /// # Safety
    /// The argument that `fetch` read is still in its slot.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn claim(_: &mut Self::Held, _: &mut Lua) -> Result<Option<Claim>> {
        Ok(None)
    }

    /// Does the work of `fetch` and `claim` for a leaf call, or declines. Its claim is in no world.
    ///
    /// # Safety
    /// `scratch` is this parameter's alone, and outlives the result.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn peek(_: Register<'_>, _scratch: *mut Scratch) -> Option<(Self::Held, Option<Claim>)> {
        None
    }

    /// # Safety
    /// `held` came from `peek`, and no script has run since.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn commit_peeked(_: &mut Self::Held) {}

    /// # Safety
    /// Called once, after `claim` or `peek`, while the arguments are on the stack.
    unsafe fn item<'s, 'o>(held: &'o mut Self::Held) -> Self::Item<'s, 'o>;

    /// Lets go of any lock that `claim` took, since another parameter's `commit` may need it.
    #[cfg_attr(optimized, inline(always))]
    fn unlock(_: &mut Self::Held) {}

    #[cfg_attr(optimized, inline(always))]
    fn commit(_: &mut Self::Held, _: &mut Lua, _: StackIndex) -> Result<()> {
        Ok(())
    }

    #[cfg_attr(optimized, inline(always))]
    fn push_out(_: Self::Held, _: &mut Lua, _: StackIndex) -> Result<()> {
        Ok(())
    }
}

/// Which way a parameter's value travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// From the caller.
    In,
    /// Back to the caller, after the return value.
    Out,
    /// Both ways.
    InOut,
    /// The return value of a dynamic function. It has no position.
    Return,
    /// The `self` of a dynamic method. A struct is written back after the call.
    This,
}

/// A borrow that a call makes.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Stands for the object or struct: equal numbers mean the same one.
    pub(crate) target: usize,
    pub(crate) exclusive: bool,
    /// The host's storage that the object was found in, and whether all of that is borrowed.
    pub(crate) world: Option<(TypeId, bool)>,
}

impl Claim {
    #[cfg_attr(optimized, inline(always))]
    fn overlaps(self, other: Self) -> bool {
        self.target == other.target && (self.exclusive || other.exclusive)
    }

    /// Why one call cannot make both borrows.
    #[cfg_attr(optimized, inline(always))]
    fn conflict(self, other: Self) -> Option<&'static str> {
        match (self.world, other.world) {
            _ if self.overlaps(other) => Some("the same object is passed twice, once mutably"),
            (Some((a, all_of_a)), Some((b, all_of_b))) if a == b && (all_of_a || all_of_b) => {
                Some("a mutable borrow from a world excludes other borrows from it")
            }
            _ => None,
        }
    }
}

/// Memory on the native stack in which a leaf call can keep the copy of one argument.
#[repr(align(16))]
pub struct Scratch(#[allow(dead_code, reason = "only its size matters")] [u8; 128]);

/// The marker of a parameter that borrows no object, and so may stand beside `&mut Lua`.
pub trait Detached {}

pub enum ByValue {}
pub enum BySlot {}
pub enum Rest {}

impl Detached for ByValue {}
impl Detached for BySlot {}
impl Detached for Rest {}

// SAFETY: the item is owned.
#[diagnostic::do_not_recommend]
unsafe impl<T: FromLua> Param<ByValue> for T {
    type Held = Option<T>;
    type Item<'s, 'o> = T;
    const ROUNDS: bool = T::__ROUNDS;
    const IN_REGISTERS: bool = T::__READS_REGISTERS && !std::mem::needs_drop::<T>();

    fn shape() -> Shape {
        T::accepts()
    }

    #[cfg_attr(optimized, inline(always))]
    fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Option<T>> {
        T::from_slot(lua, at).map(Some)
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn peek(value: Register<'_>, _: *mut Scratch) -> Option<(Option<T>, Option<Claim>)> {
        Some((Some(T::__from_register(value)?), None))
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn item<'s, 'o>(held: &'o mut Option<T>) -> Self::Item<'s, 'o> {
        // SAFETY: `fetch` and `peek` give `Some`, and `item` is called only once.
        unsafe { held.take().unwrap_unchecked() }
    }
}

// SAFETY: the item is owned.
#[diagnostic::do_not_recommend]
unsafe impl<T: FromLua> Param<Rest> for Variadic<T> {
    type Held = Vec<T>;
    type Item<'s, 'o> = Self;
    const ROUNDS: bool = T::__ROUNDS;

    fn shape() -> Shape {
        Shape::Variadic(T::accepts().into())
    }

    fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Vec<T>> {
        read_rest(lua, at, |lua, at| T::from_slot(lua, at).map_err(|it| it.in_argument(at.get())))
    }

    unsafe fn item<'s, 'o>(held: &'o mut Vec<T>) -> Self::Item<'s, 'o> {
        Variadic(std::mem::take(held))
    }
}

/// [`Param::peek`] for the `Option` of a parameter.
///
/// # Safety
/// `scratch` is this parameter's alone, and outlives the result.
#[cfg_attr(optimized, inline(always))]
pub(crate) unsafe fn peek_optional<P: Param<M>, M>(
    value: Register<'_>,
    scratch: *mut Scratch,
) -> Option<(Option<P::Held>, Option<Claim>)> {
    if value.lua().is_nil_at(value.at()) {
        return Some((None, None));
    }
    // SAFETY: only `P` uses the scratch, and what it gives lives no longer than our result.
    unsafe { P::peek(value, scratch) }.map(|(held, claim)| (Some(held), claim))
}

/// All the parameters of a function: a tuple of pairs of a type and its marker.
pub trait Params {
    type Held;
    /// A [`Scratch`] for each parameter.
    type Scratch;
    const COUNT: usize = size_of::<Self::Scratch>() / size_of::<Scratch>();
    /// How many of them borrow an object.
    const BORROWS: usize;
    const HAS_OUTS: bool;
    const IN_REGISTERS: bool;

    fn describe() -> Vec<(Shape, Mode)>;

    /// Runs the phases before the call.
    fn prepare(lua: &mut Lua) -> Result<Self::Held>;

    fn commit(held: &mut Self::Held, lua: &mut Lua) -> Result<()>;

    fn push_outs(held: Self::Held, lua: &mut Lua) -> Result<()>;

    /// Does the work of `prepare` for a leaf call, or declines.
    ///
    /// # Safety
    /// `scratch` is this call's alone, and outlives the result.
    #[cfg(direct)]
    unsafe fn peek(arguments: Arguments<'_>, scratch: *mut Self::Scratch) -> Option<Self::Held>;

    /// # Safety
    /// `held` came from `peek`, and no script has run since.
    unsafe fn commit_peeked(held: &mut Self::Held);
}

/// Gives each parameter in turn its slot, and blames that argument for its errors.
struct Positions(usize);

impl Positions {
    #[cfg_attr(optimized, inline(always))]
    fn next<R>(&mut self, phase: impl FnOnce(StackIndex) -> Result<R>) -> Result<R> {
        self.0 += 1;
        let position = self.0;
        phase(StackIndex::new(position)).map_err(move |error| error.in_argument(position))
    }
}

/// Tests each claim against those before it. Gives the first finding, and the later one's position.
#[cfg_attr(optimized, inline(always))]
fn find_conflict<R>(
    claims: &[Option<Claim>],
    test: impl Fn(Claim, Claim) -> Option<R>,
) -> Option<(R, usize)> {
    (0..claims.len()).find_map(|index| {
        let found = claims[..index].iter().find_map(|&earlier| test(claims[index]?, earlier?));
        found.map(|found| (found, index + 1))
    })
}

macro_rules! params {
    ($(($part:ident $marker:ident))*) => {
        #[allow(unused, non_snake_case, reason = "the empty tuple; types name their values")]
        impl<$($part: Param<$marker>, $marker),*> Params for ($(($part, $marker),)*) {
            type Held = ($($part::Held,)*);
            type Scratch = [Scratch; <[&str]>::len(&[$(stringify!($part)),*])];
            const BORROWS: usize = 0 $(+ $part::BORROWS as usize)*;
            const HAS_OUTS: bool = false $(|| !matches!($part::MODE, Mode::In))*;
            const IN_REGISTERS: bool = true $(&& $part::IN_REGISTERS)*;

            fn describe() -> Vec<(Shape, Mode)> {
                vec![$(($part::shape(), $part::MODE)),*]
            }

            #[cfg_attr(optimized, inline(always))]
            fn prepare(lua: &mut Lua) -> Result<Self::Held> {
                let mut positions = Positions(0);
                $(let mut $part = positions.next(|at| $part::fetch(lua, at))?;)*
                let mut positions = Positions(0);
                // SAFETY: fetching pops only what it has pushed, so the arguments are in place.
                let claims = [$(positions.next(|_| unsafe { $part::claim(&mut $part, lua) })?),*];
                if Self::BORROWS > 1 && let Some((why, position)) = find_conflict(&claims, Claim::conflict) {
                    return Err(Error::usage(why).in_argument(position));
                }
                Ok(($($part,)*))
            }

            #[cfg_attr(optimized, inline(always))]
            fn commit(($($part,)*): &mut Self::Held, lua: &mut Lua) -> Result<()> {
                $($part::unlock($part);)*
                let mut positions = Positions(0);
                $(positions.next(|at| $part::commit($part, lua, at))?;)*
                Ok(())
            }

            fn push_outs(($($part,)*): Self::Held, lua: &mut Lua) -> Result<()> {
                let mut positions = Positions(0);
                $(positions.next(|at| $part::push_out($part, lua, at))?;)*
                Ok(())
            }

            #[cfg(direct)]
            #[cfg_attr(optimized, inline(always))]
            unsafe fn peek(arguments: Arguments<'_>, scratch: *mut Self::Scratch) -> Option<Self::Held> {
                let mut position = 0;
                $(
                    position += 1;
                    // SAFETY: the array has a scratch for each position, and each is handed out once.
                    let $part = unsafe {
                        $part::peek(arguments.get(position), scratch.cast::<Scratch>().add(position - 1))
                    }?;
                    let $part = (std::mem::ManuallyDrop::new($part.0), $part.1);
                )*
                let overlap = |a: Claim, b| a.overlaps(b).then_some(());
                if Self::BORROWS > 1 && find_conflict(&[$($part.1),*], overlap).is_some() {
                    return None;
                }
                Some(($(std::mem::ManuallyDrop::into_inner($part.0),)*))
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn commit_peeked(($($part,)*): &mut Self::Held) {
                // SAFETY: `peek` above made each with that parameter's `peek`, and no script has run.
                $(unsafe { $part::commit_peeked($part) };)*
            }
        }
    };
}

for_each_arity!(params);
