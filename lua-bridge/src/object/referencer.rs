//! What Lua asks the host's collector to keep: shared objects that it holds, and pinned ones.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use slab::Slab;

use super::entries::Entry;
use super::{Obj, SELF};
use crate::error::Result;
use crate::reflect::TypeDef;
use crate::value::FromLua;
use crate::vm::{Contained, KindId, Lua, StackIndex, Tag, entry};

/// The pins that scripts hold, each with the place that made it. A token's payload is its key.
#[derive(Default)]
pub(super) struct Pins {
    live: RefCell<Slab<(Obj, String)>>,
    token_kind: Cell<Option<KindId>>,
}

/// What Lua holds of the host's objects. Its `Display` form is a short table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeakReport {
    /// Each class that has live objects, by name.
    pub classes: Vec<ClassUsage>,
    /// Each place that has pinned objects, by class.
    pub pins: Vec<PinSite>,
}

/// The objects of one class, in a [`LeakReport`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassUsage {
    /// The name of the class.
    pub class: String,
    /// How many the `Env` knows.
    pub live: usize,
    /// How many are bound to a module.
    pub bound: usize,
    /// How many [`Lua::referenced`] lists.
    pub referenced: usize,
    /// How many have a pin.
    pub pinned: usize,
}

/// The pins that one line made on objects of one class, in a [`LeakReport`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PinSite {
    /// The name of the class.
    pub class: String,
    /// Such as `Guard.lua:9`.
    pub place: String,
    /// How many of them have not ended.
    pub count: usize,
}

impl fmt::Display for LeakReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ClassUsage { class, live, bound, referenced, pinned } in &self.classes {
            writeln!(
                f,
                "{class}: {live} live, {bound} bound, {referenced} referenced, {pinned} pinned"
            )?;
            for pin in self.pins.iter().filter(|pin| pin.class == *class) {
                writeln!(f, "  {} pinned at {}", pin.count, pin.place)?;
            }
        }
        Ok(())
    }
}

impl TypeDef {
    /// For a host that counts references. `retain` runs when an object of this class, or of one
    /// derived from it, joins [`Lua::referenced`], and `release` when it leaves alive, or the
    /// `Env` closes. `release` may destroy it.
    pub fn counted(
        mut self,
        retain: impl Fn(&mut Lua, Obj) + 'static,
        release: impl Fn(&mut Lua, Obj) + 'static,
    ) -> Self {
        let (retain, release) = (Contained::new(retain), Contained::new(release));
        self.hold_hook = Some(Rc::new(move |lua, bits, holds| match holds {
            true => retain(lua, Obj::from_bits(bits)),
            false => release(lua, Obj::from_bits(bits)),
        }));
        self
    }
}

impl Lua {
    /// Changes a live object's slot, and tells a counting host if that starts or ends Lua's hold.
    pub(super) fn update_entry(&mut self, object: Obj, change: impl FnOnce(&mut Entry)) {
        let mut entries = self.objects().entries.borrow_mut();
        let Some(entry) = entries.get_mut(object.id) else { return };
        change(entry);
        let holds = entry.is_referenced() && !self.objects().closing.get();
        if std::mem::replace(&mut entry.is_retained, holds) == holds {
            return;
        }
        drop(entries);
        let lineage = self.class_meta(object).into_iter().flat_map(|class| class.lineage());
        if let Some(hook) = { lineage }.find_map(|(class, _)| class.def().hold_hook.clone()) {
            hook(&mut self.guard(), object.to_bits(), holds);
        }
    }

    /// Gives a counting host its reference back, once the `Env` is closing.
    pub(crate) fn end_hold(&mut self, object: Obj) {
        self.update_entry(object, |_| {});
    }

    /// The objects that a tracing host must treat as roots: the pinned ones, and the shared ones
    /// that Lua holds.
    pub fn referenced(&self) -> Vec<Obj> {
        let entries = self.objects().entries.borrow();
        entries
            .iter()
            .filter(|(.., it)| it.is_referenced())
            .map(|(id, kind, _)| self.handle(id, kind))
            .collect()
    }

    /// Whether [`referenced`](Self::referenced) lists an object.
    pub fn is_referenced<T>(&self, object: Obj<T>) -> bool {
        self.with_entry(object, Entry::is_referenced).unwrap_or(false)
    }

    /// Says what is pinned, bound or referenced, by class, and which line made each pin.
    pub fn leak_report(&self) -> LeakReport {
        let class_name = |object| self.class_meta(object).ok().map(|class| class.name.clone());
        let mut classes = BTreeMap::<String, ClassUsage>::new();
        for (id, kind, entry) in self.objects().entries.borrow().iter() {
            let Some(class) = class_name(self.handle(id, kind)) else { continue };
            let usage = classes
                .entry(class.clone())
                .or_insert(ClassUsage { class, ..ClassUsage::default() });
            usage.live += 1;
            usage.bound += usize::from(entry.binding.is_some());
            usage.referenced += usize::from(entry.is_referenced());
            usage.pinned += usize::from(entry.pins > 0);
        }
        let mut sites = BTreeMap::new();
        for (_, (object, place)) in self.objects().pins.live.borrow().iter() {
            if let Some(class) = class_name(*object) {
                *sites.entry((class, place.clone())).or_default() += 1;
            }
        }
        let pins = sites
            .into_iter()
            .map(|((class, place), count)| PinSite { class, place, count })
            .collect();
        LeakReport { classes: classes.into_values().collect(), pins }
    }

    /// How many pins live objects have.
    pub(crate) fn pin_count(&self) -> usize {
        self.objects()
            .pins
            .live
            .borrow()
            .iter()
            .filter(|(_, (object, _))| self.is_alive(*object))
            .count()
    }

    fn token_kind(&mut self) -> Result<KindId> {
        if let Some(kind) = self.objects().pins.token_kind.get() {
            return Ok(kind);
        }
        let mut lua = self.guard();
        let metatable = lua.push_hidden_metatable("pin")?;
        for event in ["__gc", "__close"] {
            lua.set_entry(
                metatable,
                event,
                entry(|lua: &mut Lua| lua.unpin_at(SELF).map(|()| 0)),
                &[],
            )?;
        }
        let kind = lua.register_kind(metatable)?;
        let known = &lua.objects().pins.token_kind;
        known.set(known.get().or(Some(kind)));
        Ok(known.get().unwrap_or(kind))
    }

    /// `Bridge.Ref`: pins the object in a slot, and pushes the token.
    pub(crate) fn pin_at(&mut self, at: StackIndex) -> Result<()> {
        let object = <Obj>::from_slot(self, at)?;
        let place = self.caller_position();
        let kind = self.token_kind()?;
        let token = self.push_block(kind, Layout::new::<usize>(), 1, true)?;
        // The token holds the value too, which is all that a Lua-owned object needs.
        self.push_copy(at)?;
        self.set_user_value(StackIndex::new(self.stack_height() - 1), 1);
        let key = self.objects().pins.live.borrow_mut().insert((object, place));
        // SAFETY: the block was sized for this payload.
        unsafe {
            token.payload::<usize>().write(key);
            token.set_tag(Tag::Value);
        }
        self.update_entry(object, |entry| entry.pins += 1);
        Ok(())
    }

    /// The nearest script line that led to the running callback, such as `Guard.lua:9`.
    fn caller_position(&mut self) -> String {
        // Level 0 is the protected frame, and level 1 the callback.
        let mut places = (2..6).filter_map(|level| {
            // SAFETY: `luaL_where` pushes one string, and the closure owns nothing.
            let place = unsafe {
                self.with_raw::<crate::Bytes>((), |state| lua_sys::luaL_where(state, level))
            };
            Some(String::from_utf8_lossy(place.ok()?.strip_suffix(b": ")?).into_owned())
        });
        places.next().unwrap_or_else(|| "the host".into())
    }

    /// `Bridge.Unref`: ends the pin of the token in a slot, unless it has ended.
    pub(crate) fn unpin_at(&mut self, at: StackIndex) -> Result<()> {
        let token = self
            .block_at(at)
            .filter(|block| Some(block.kind()) == self.objects().pins.token_kind.get());
        let token = token.ok_or_else(|| self.mismatch("pin", at))?;
        if token.tag() == Tag::Value {
            self.push_nil()?;
            self.set_user_value(at, 1);
            token.release();
            // SAFETY: until now the payload was a key.
            let (object, _) = self
                .objects()
                .pins
                .live
                .borrow_mut()
                .remove(unsafe { token.payload::<usize>().read() });
            self.update_entry(object, |entry| entry.pins -= 1);
        }
        Ok(())
    }
}
