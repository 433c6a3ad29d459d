//! Lists the listeners for a save, and adds those that it holds.

use std::rc::Rc;

use super::cells::{Candidate, push_cells};
use super::list::{List, Listener};
use super::listeners::{Subscription, lists_where, push_stored};
use crate::error::Result;
use crate::object::Obj;
use crate::script::events::member::{DELEGATES, MemberRef, find_role};
use crate::script::owner::Owner;
use crate::value::Key;
use crate::vm::{Lua, LuaType, Ref, StackIndex};

/// A listener that was there when [`all_listeners`] ran.
pub(crate) struct Listed(Rc<List>, Listener);

/// In the order in which they were added.
pub(crate) fn all_listeners(lua: &Lua) -> Vec<Listed> {
    let mut all = Vec::new();
    for list in lists_where(lua, |_| true) {
        all.extend(list.iter().map(|it| Listed(list.clone(), it)));
    }
    all.sort_unstable_by_key(|it| it.1.serial);
    all
}

impl Listed {
    /// The object that has the delegate.
    pub fn object(&self) -> Obj {
        self.0.object
    }

    pub fn name(&self) -> &Key {
        &self.0.name
    }

    pub fn owner(&self) -> Owner {
        self.1.owner
    }

    pub fn subscription(&self) -> Subscription {
        Subscription::of(&self.0, self.1.serial)
    }

    /// Pushes its function or method's name, and its weak owner or else nil, unless it is gone.
    pub fn push_parts(&self, lua: &mut Lua) -> Result<Option<[StackIndex; 2]>> {
        let (list, cells) = (&*self.0, lua.next_slot());
        let Some(listener) = list.get(self.1.serial) else { return Ok(None) };
        let found = push_cells(lua, list, false).and_then(|has_cells| {
            let found = has_cells && push_stored(lua, list, cells, listener)?;
            lua.pad_to(cells.plus(2)).map(|()| found)
        });
        // The table of cells must not leave this folder.
        if !matches!(found, Ok(true)) {
            lua.pop_from(cells);
            return found.map(|_| None);
        }
        lua.rotate(cells, -1);
        lua.pop(1);
        Ok(Some([cells, cells.plus(1)]))
    }
}

/// A listener from a save, which has passed the checks that adding it would make.
pub(crate) struct NewListener {
    object: Obj,
    name: Key,
    callee: Ref,
    owner: Owner,
    weak_owner: Option<Ref>,
}

impl NewListener {
    /// `None` if the slots hold no listener.
    pub fn check(
        lua: &mut Lua,
        object: Obj,
        name: &str,
        [callee, given]: [StackIndex; 2],
    ) -> Result<Option<Self>> {
        find_role(lua, object, name, DELEGATES)?;
        let owner = match (Owner::at(lua, given)?, lua.type_at(callee)) {
            (Some(owner), LuaType::Function | LuaType::String) => owner,
            (None, LuaType::Function) if lua.is_nil_at(given) => Owner::Nobody,
            _ => return Ok(None),
        };
        let weak_owner = owner.weak_key(lua, given)?.map(|at| lua.make_ref(at)).transpose()?;
        let (name, callee) = (name.to_owned().into(), lua.make_ref(callee)?);
        let is_whole = weak_owner.is_some() == owner.is_weak();
        Ok(is_whole.then_some(Self { object, name, callee, owner, weak_owner }))
    }

    pub fn check_alive(&self, lua: &Lua) -> Result<()> {
        lua.ownership_of(self.object).and_then(|_| self.owner.check_alive(lua))
    }

    /// Stack: pushes up to 2.
    pub fn add(&self, lua: &mut Lua) -> Result<Subscription> {
        let mut push = |held: &Ref| lua.push_copy(held.at()).map(|()| lua.top());
        let (callee, weak_owner) = (push(&self.callee)?, self.weak_owner.as_ref().map(push));
        let candidate =
            Candidate { owner: self.owner, weak_owner: weak_owner.transpose()?, callee };
        MemberRef::new(self.object, &self.name).add(lua, DELEGATES, candidate)
    }
}
