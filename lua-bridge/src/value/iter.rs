//! Rust's iterators in `for` loops.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;

use super::host_fn::outcome::{Liberal, Outcome};
use super::multi::IntoLuaMulti;
use super::multi::sealed::{Out, Sealed};
use super::nesting::charge_while_held;
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::vm::{
    Callable, Contained, KindId, Lua, Ref, StackIndex, block_at, box_owner, c_function, lazy_kind,
    push_callable, push_owner, set_box_finalizer,
};

type Items<T> = Box<dyn Iterator<Item = Result<T>>>;

/// A Rust iterator as the result of a host function, for a `for` loop.
///
/// An item is one value or a tuple of them, bare or in a `Result` with any error. The iterator is
/// dropped when the loop ends, however that happens.
///
/// ```
/// use lua_bridge::{Env, Iter};
///
/// let mut env = Env::new()?;
/// env.register("Squares", || Iter::new((1..).map(|n: i64| (n, n * n))))?;
/// let code = "for n, square in Squares() do if square > 50 then return n end end";
/// assert_eq!(env.eval::<i64>(code)?, 8);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[must_use = "return this to the script"]
pub struct Iter<T> {
    items: Items<T>,
    /// About how many bytes it holds, for the collector and the memory limit.
    bytes: usize,
}

impl<T: IntoLuaMulti + 'static> Iter<T> {
    /// Wraps an iterator, which runs as the script asks for items.
    pub fn new<I, M>(items: I) -> Self
    where
        I: IntoIterator<IntoIter: 'static, Item: Outcome<Liberal, M, Success = T> + 'static>,
    {
        let settle: fn(I::Item) -> Result<T> = Outcome::settle;
        let items = items.into_iter().map(settle);
        Self { bytes: size_of_val(&items), items: Box::new(items) }
    }

    /// Says how many bytes it holds besides its function's arguments, as in a copy of a list. The
    /// collector and the memory limit count them until it is dropped.
    pub fn heap_size(self, bytes: usize) -> Self {
        Self { bytes: self.bytes.saturating_add(bytes), ..self }
    }
}

impl<T> fmt::Debug for Iter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// An iterator that has not ended, and the charge for its memory.
type Running<T> = (Contained<Items<T>>, Option<Ref>);

/// Ends an iteration early.
struct Closer(Box<dyn Fn()>);

impl<T> Sealed<Out> for Iter<T> {}

impl<T: IntoLuaMulti + 'static> IntoLuaMulti for Iter<T> {
    const __KEEPS_ARGUMENTS: bool = true;

    fn __keep(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn shapes(all: &mut Vec<Shape>) {
        let mut items = Vec::new();
        T::shapes(&mut items);
        all.push(Shape::Iterator(items));
    }

    /// Pushes the four values of a `for` loop. The loop closes the last when it ends.
    fn push_all(self, lua: &mut Lua) -> Result<()> {
        let items = Contained::new(self.items);
        let items = Rc::new(RefCell::new(Some((items, charge_while_held(lua, self.bytes)?))));
        let weak = Rc::downgrade(&items);
        push_callable(lua, Callable::on_stack(move |lua| step(lua, &items)).named("iterator"))?;
        lua.push_nil()?;
        lua.push_nil()?;
        let close = move || drop(weak.upgrade().map(|items| items.take()));
        let kind = lazy_kind(lua, closer_kind, "iterator", fill_metatable)?;
        push_owner(lua, Some(kind), Rc::new(Closer(Box::new(close))), 0)
    }
}

fn step<T: IntoLuaMulti>(lua: &mut Lua, items: &RefCell<Option<Running<T>>>) -> Result<usize> {
    // `next` has no token, so no script gets here while the cell is borrowed.
    let next = items.borrow_mut().as_mut().and_then(|(items, _)| items.next());
    let Some(item) = next else {
        drop(items.take());
        return Ok(0);
    };
    lua.truncate(0);
    item?.push_all(lua)?;
    if lua.is_nil_at(StackIndex::new(1)) {
        return Err(starts_with_nil());
    }
    Ok(lua.stack_height())
}

#[cold]
pub(super) fn starts_with_nil() -> Error {
    Error::conversion("an item starts with nil, which would end the loop")
}

fn closer_kind(lua: &Lua) -> &OnceCell<KindId> {
    &lua.shared().value.closer_kind
}

fn fill_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    let close = c_function(|lua: &mut Lua| {
        let closer = block_at(lua, StackIndex::new(1)).and_then(|it| box_owner::<Closer>(lua, it));
        closer.inspect(|closer| closer.0());
        Ok(0)
    });
    set_box_finalizer(lua, metatable)?;
    lua.set_function(metatable, "__close", close, &[])
}
