//! What a reflected userdata stands for: a value of its own, one of the host's, or a part of one.
//!
//! A node holds its parent strongly and the nodes of its parts weakly, so a place has at most one.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use bevy_reflect::{PartialReflect, ReflectRef, TypeInfo};
use rustc_hash::FxHashMap;

use super::parts::{Boxed, Step, info_of, name, unwrap_options};
use super::registry::Registry;
use crate::error::{Error, Result};
use crate::value::MAX_DEPTH;
use crate::vm::{Lua, recurse};

type Find = Box<dyn Fn(&mut Lua) -> Result<Option<&mut dyn PartialReflect>>>;

enum Home {
    Owned(Boxed),
    Host(Find),
    Part(Rc<Node>, Step),
    Gone,
}

pub(super) struct Node {
    /// The type, inside any `Option`s.
    pub info: &'static TypeInfo,
    /// How many steps led here.
    pub depth: usize,
    home: RefCell<Home>,
    parts: RefCell<FxHashMap<Step, Weak<Node>>>,
}

/// About how many bytes a value holds outside itself, as far as reflection shows them.
fn held(value: &dyn PartialReflect, depth: usize) -> usize {
    let inline = |part| held(part, depth + 1);
    let outside = |part| size_of_val(part) + inline(part);
    match value.reflect_ref() {
        _ if depth >= MAX_DEPTH => 0,
        ReflectRef::Struct(it) => {
            (0..it.field_len()).filter_map(|at| it.field_at(at)).map(inline).sum()
        }
        ReflectRef::TupleStruct(it) => it.iter_fields().map(inline).sum(),
        ReflectRef::Tuple(it) => it.iter_fields().map(inline).sum(),
        ReflectRef::Enum(it) => it.iter_fields().map(|field| inline(field.value())).sum(),
        ReflectRef::Array(it) => it.iter().map(inline).sum(),
        ReflectRef::List(it) => it.iter().map(outside).sum(),
        ReflectRef::Set(it) => it.iter().map(outside).sum(),
        ReflectRef::Map(it) => it.iter().map(|(key, value)| outside(key) + outside(value)).sum(),
        _ => value.try_downcast_ref::<String>().map_or(0, String::len),
    }
}

impl Node {
    fn new(info: &'static TypeInfo, depth: usize, home: Home) -> Rc<Self> {
        Rc::new(Self { info, depth, home: home.into(), parts: RefCell::default() })
    }

    pub fn owning(info: &'static TypeInfo, value: Boxed) -> Rc<Self> {
        Self::new(info, 0, Home::Owned(value))
    }

    pub fn in_host(
        info: &'static TypeInfo,
        find: impl Fn(&mut Lua) -> Result<Option<&mut dyn PartialReflect>> + 'static,
    ) -> Rc<Self> {
        Self::new(info, 0, Home::Host(Box::new(find)))
    }

    /// The node of a part, which is of the type `info` just now.
    pub fn part(self: &Rc<Self>, step: Step, info: &'static TypeInfo) -> Result<Rc<Self>> {
        let known = self.parts.borrow().get(&step).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| known.info.ty() == info.ty()) {
            return Ok(known);
        }
        if self.depth >= MAX_DEPTH {
            return Err(Error::limit(format!("a view is nested deeper than {MAX_DEPTH} levels")));
        }
        let part = Self::new(info, self.depth + 1, Home::Part(self.clone(), step.clone()));
        self.parts.borrow_mut().insert(step, Rc::downgrade(&part));
        Ok(part)
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        match &*self.home.borrow() {
            Home::Owned(value) => size_of::<Self>() + size_of_val(&**value) + held(&**value, 0),
            _ => size_of::<Self>(),
        }
    }

    fn parent(&self) -> Option<(Rc<Self>, Step)> {
        match &*self.home.borrow() {
            Home::Part(parent, step) => Some((parent.clone(), step.clone())),
            _ => None,
        }
    }

    /// Whether this is `whole`, or a part of it.
    pub fn is_within(self: &Rc<Self>, whole: &Rc<Self>) -> bool {
        std::iter::successors(Some(self.clone()), |node| Some(node.parent()?.0))
            .any(|node| Rc::ptr_eq(&node, whole))
    }

    /// Whether this is the node of that place.
    #[inline]
    pub fn is_at(&self, parent: &Rc<Self>, step: &Step) -> bool {
        self.parent().is_some_and(|place| Rc::ptr_eq(&place.0, parent) && place.1 == *step)
    }

    /// Lends the value to `body`, which has no token and so cannot come back here.
    pub fn with<R>(
        self: &Rc<Self>,
        lua: &mut Lua,
        body: impl FnOnce(&mut dyn PartialReflect) -> Result<R>,
    ) -> Result<R> {
        let (mut root, mut steps) = (self.clone(), Vec::new());
        while let Some((parent, step)) = root.parent() {
            steps.push(step);
            root = parent;
        }
        recurse(lua, |lua| {
            let mut home = root.home.borrow_mut();
            let whole = match &mut *home {
                Home::Owned(value) => Some(&mut **value),
                Home::Host(find) => find(lua)?,
                Home::Part(..) | Home::Gone => None,
            };
            let value = whole.and_then(unwrap_options).and_then(|whole| {
                steps
                    .iter()
                    .rev()
                    .try_fold(whole, |value, step| unwrap_options(step.follow(value)?))
            });
            match value {
                Some(value) if info_of(value)?.ty() == self.info.ty() => body(value),
                _ => Err(Error::released(name(self.info))),
            }
        })
    }

    /// Lets the view of a place, if it has one, keep the value that is about to be replaced.
    pub fn detach(&self, lua: &mut Lua, registry: &Registry, step: &Step) {
        let known = self.parts.borrow_mut().remove(step);
        if let Some(part) = known.as_ref().and_then(Weak::upgrade) {
            let copy = part.with(lua, |value| registry.copy(value));
            // A view that is left with nothing must not follow the value that comes next.
            drop(part.home.replace(copy.map_or(Home::Gone, Home::Owned)));
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Home::Part(parent, step) = self.home.get_mut() {
            let mut parts = parent.parts.borrow_mut();
            if parts.get(step).is_some_and(|part| part.strong_count() == 0) {
                parts.remove(step);
            }
        }
    }
}
