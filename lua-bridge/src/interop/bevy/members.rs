//! Makes reflected structs and containers act like tables.

use std::rc::Rc;

use bevy_reflect::{PartialReflect, ReflectMut, Type, TypeInfo};

use super::node::Node;
use super::parts;
use super::parts::{Boxed, Step, fields, name, variant_of};
use super::read::{field_at, unknown_field};
use super::registry::Registry;
use super::userdata::{Seen, node_at, this};
use crate::error::{Error, ErrorKind, Result};
use crate::object::{KEY, SELF, VALUE};
use crate::value::{FromLua, Push, exact_integer, nested_by, show_key};
use crate::vm::{At, Lua, LuaType, c_function, push_closure};

/// The value that a metamethod was called on.
struct This {
    registry: Rc<Registry>,
    node: Rc<Node>,
}

fn changed() -> Error {
    Error::usage("the value changed during the assignment")
}

impl This {
    fn new(lua: &mut Lua) -> Result<Self> {
        Ok(Self { registry: Registry::of(lua)?, node: this(lua)? })
    }

    fn len(&self, lua: &mut Lua) -> Result<usize> {
        let no_length = || Error::usage(format!("{} has no length", name(self.node.info)));
        self.node.with(lua, |value| parts::len(value).ok_or_else(no_length))
    }

    /// The field that [`KEY`] names, with its type.
    fn field(&self, lua: &mut Lua) -> Result<Option<(Step, Type)>> {
        let variant = self.node.with(lua, |value| Ok(variant_of(value)))?;
        let fields = fields(self.node.info, variant);
        Ok(field_at(lua, &fields, KEY).map(|index| (Step::Index(index, variant), fields[index].ty)))
    }

    /// Converts [`KEY`]. A container finds only concrete keys, so a dynamic one is searched for.
    fn key(&self, lua: &mut Lua, ty: Type) -> Result<Boxed> {
        let key = self.registry.read_key(lua, ty, KEY)?;
        self.node.with(lua, |value| {
            let is_same = |it: &&dyn PartialReflect| it.reflect_partial_eq(&*key) == Some(true);
            let candidates = parts::keys(value).filter(|_| key.is_dynamic());
            let found = candidates.and_then(|mut all| all.find(is_same));
            found.map_or(Ok(key), |found| self.registry.copy(found))
        })
    }

    /// A key that does not fit is simply not in the container, as with a table.
    fn possible_key(&self, lua: &mut Lua, ty: Type) -> Result<Option<Boxed>> {
        match self.key(lua, ty) {
            Err(error) if matches!(error.kind(), ErrorKind::Conversion | ErrorKind::Unknown) => {
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Pushes what the value has under [`KEY`], and returns false if that names no field.
    fn push_part(&self, lua: &mut Lua) -> Result<bool> {
        let step = match self.node.info {
            TypeInfo::List(_) | TypeInfo::Array(_) => {
                let number = (lua.type_at(KEY) == LuaType::Number).then_some(KEY);
                let position = number.and_then(|at| usize::from_slot(lua, at).ok());
                position.and_then(|it| Some(Step::Index(it.checked_sub(1)?, None)))
            }
            TypeInfo::Map(map) => {
                self.possible_key(lua, map.key_ty())?.map(|key| Step::Key(key.into()))
            }
            TypeInfo::Set(set) => {
                let key = self.possible_key(lua, set.value_ty())?;
                let is_member = self.node.with(lua, |value| {
                    let set = value.reflect_ref().as_set().ok();
                    Ok(set.zip(key).is_some_and(|(set, key)| set.contains(&*key)))
                })?;
                return is_member.then_some(true).push_onto(lua).map(|()| true);
            }
            _ => match self.field(lua)? {
                Some((step, _)) => Some(step),
                None => return Ok(false),
            },
        };
        let seen =
            self.node.with(lua, |value| Seen::of(step.as_ref().and_then(|it| it.follow(value))))?;
        match step {
            Some(step) => self.registry.push_seen(lua, seen, |info| self.node.part(step, info))?,
            None => lua.push_nil()?,
        }
        Ok(true)
    }

    /// Converts [`VALUE`] for a place, so that the whole stays within the limit of nesting.
    fn new_part(&self, lua: &mut Lua, ty: Type) -> Result<Boxed> {
        nested_by(lua, self.node.depth + 1, |lua| self.registry.read(lua, ty, VALUE))
    }

    /// Whether [`VALUE`] is the view of this very place, so that assigning it does nothing.
    fn is_own_view(&self, lua: &Lua, step: &Step) -> bool {
        node_at(lua, VALUE).is_some_and(|view| view.is_at(&self.node, step))
    }

    /// Detaches the view of a place, and then changes the value.
    fn change(
        &self,
        lua: &mut Lua,
        step: &Step,
        body: impl FnOnce(&mut dyn PartialReflect) -> Result<()>,
    ) -> Result<()> {
        self.node.detach(lua, &self.registry, step);
        self.node.with(lua, body)
    }

    fn assign(&self, lua: &mut Lua, step: &Step, ty: Type) -> Result<()> {
        let new = self.new_part(lua, ty)?;
        if self.is_own_view(lua, step) {
            return Ok(());
        }
        self.change(lua, step, |value| parts::assign(step.follow(value).ok_or_else(changed)?, new))
    }

    fn write_element(&self, lua: &mut Lua, ty: Type, is_list: bool) -> Result<()> {
        let (position, len) = (exact_integer(lua, KEY, "an index")?, self.len(lua)?);
        let (last, removes) = (len as i64, is_list && lua.is_nil_at(VALUE));
        let step = Step::Index((position as usize).wrapping_sub(1), None);
        let resize = |lua: &mut Lua, new: Option<Boxed>| {
            self.change(lua, &step, |value| {
                let list = value.reflect_mut().as_list().ok().filter(|list| list.len() == len);
                let list = list.ok_or_else(changed)?;
                match new {
                    Some(new) => list.push(new),
                    None => drop(list.pop()),
                }
                Ok(())
            })
        };
        match position.checked_sub(last) {
            // `table.remove` does this past the end, where a table has nothing either.
            Some(1) if removes => Ok(()),
            Some(0) if removes => resize(lua, None),
            Some(1) if is_list => self.new_part(lua, ty).and_then(|new| resize(lua, Some(new))),
            _ if (1..=last).contains(&position) => self.assign(lua, &step, ty),
            _ => Err(Error::conversion(format!(
                "the index is out of range: the array has {len} elements"
            ))),
        }
    }

    /// Writes to a map, or with no `value_type` to a set.
    fn write_entry(&self, lua: &mut Lua, key_type: Type, value_type: Option<Type>) -> Result<()> {
        let removes = match value_type {
            Some(_) => lua.is_nil_at(VALUE),
            None => !bool::from_slot(lua, VALUE)?,
        };
        let key = match removes {
            true => self.possible_key(lua, key_type)?,
            false => Some(nested_by(lua, self.node.depth + 1, |lua| self.key(lua, key_type))?),
        };
        let Some(key) = key else { return Ok(()) };
        let new = value_type.filter(|_| !removes).map(|ty| self.new_part(lua, ty)).transpose()?;
        let step = Step::Key(self.registry.copy(&*key)?.into());
        if self.is_own_view(lua, &step) {
            return Ok(());
        }
        self.change(lua, &step, |value| {
            match (value.reflect_mut(), new) {
                (ReflectMut::Map(map), Some(new)) => drop(map.insert_boxed(key, new)),
                (ReflectMut::Map(map), None) => drop(map.remove(&*key)),
                (ReflectMut::Set(set), _) if removes => _ = set.remove(&*key),
                (ReflectMut::Set(set), _) => _ = set.insert_boxed(key),
                _ => return Err(changed()),
            }
            Ok(())
        })
    }

    /// Adds the place of [`KEY`] to an error.
    fn blame(&self, lua: &Lua, error: Error) -> Error {
        let is_field = matches!(self.node.info, TypeInfo::Struct(_) | TypeInfo::Enum(_));
        match lua.bytes_at(KEY).filter(|_| is_field) {
            Some(field) => error.in_field(String::from_utf8_lossy(field)),
            None => error.in_element(show_key(lua, KEY)),
        }
        .in_field(name(self.node.info))
    }
}

/// The upvalue has the methods. Containers have none, since any key may be an entry's.
pub(super) fn index(lua: &mut Lua) -> Result<usize> {
    let this = This::new(lua)?;
    if !this.push_part(lua).map_err(|error| this.blame(lua, error))?
        && lua.raw_get(At::Upvalue(1), KEY)?.is_nil()
    {
        return Err(unknown_field(lua, this.node.info, KEY));
    }
    Ok(1)
}

pub(super) fn new_index(lua: &mut Lua) -> Result<usize> {
    let this = This::new(lua)?;
    let outcome = match this.node.info {
        TypeInfo::List(list) => this.write_element(lua, list.item_ty(), true),
        TypeInfo::Array(array) => this.write_element(lua, array.item_ty(), false),
        TypeInfo::Map(map) => this.write_entry(lua, map.key_ty(), Some(map.value_ty())),
        TypeInfo::Set(set) => this.write_entry(lua, set.value_ty(), None),
        info => {
            let (step, ty) = this.field(lua)?.ok_or_else(|| unknown_field(lua, info, KEY))?;
            this.assign(lua, &step, ty)
        }
    };
    outcome.map(|()| 0).map_err(|error| this.blame(lua, error))
}

pub(super) fn length(lua: &mut Lua) -> Result<usize> {
    This::new(lua)?.len(lua)?.push_onto(lua).map(|()| 1)
}

/// A value is walked by a snapshot of its keys, so that a script may change it meanwhile.
pub(super) fn pairs(lua: &mut Lua) -> Result<usize> {
    let This { registry, node } = This::new(lua)?;
    let keys: Vec<Boxed> =
        node.with(lua, |value| match (parts::keys(value), parts::len(value)) {
            (Some(keys), _) => keys.map(|key| registry.copy(key)).collect(),
            (None, Some(len)) => Ok((1..=len).map(|number| Box::new(number) as Boxed).collect()),
            (None, None) => Ok((fields(node.info, variant_of(value)).iter().zip(1_usize..))
                .map(|(field, number)| match field.name {
                    Some(name) => Box::new(name) as Boxed,
                    None => Box::new(number),
                })
                .collect()),
        })?;
    let list = lua.push_table(keys.len(), 1)?;
    let mut count = 0;
    for key in keys {
        registry.push_owned(lua, key)?;
        // A `None` key would end the walk.
        if lua.is_nil_at(lua.top()) {
            lua.pop(1);
        } else {
            count += 1;
            lua.raw_set_index(list, count)?;
        }
    }
    push_closure(lua, c_function(next), &[list.into()])?;
    lua.push_copy(SELF).map(|()| 2)
}

/// The upvalue lists the keys, and has the number of those done at index 0.
fn next(lua: &mut Lua) -> Result<usize> {
    const KEYS: At = At::Upvalue(1);
    let this = This::new(lua)?;
    lua.raw_get_index(KEYS, 0)?;
    let mut done = lua.integer_at(lua.top()).unwrap_or(0);
    loop {
        done += 1;
        lua.truncate(1);
        lua.push_integer(done)?;
        lua.raw_set_index(KEYS, 0)?;
        if lua.raw_get_index(KEYS, done)?.is_nil() {
            return Ok(0);
        }
        if this.push_part(lua)? && !lua.is_nil_at(VALUE) {
            return Ok(2);
        }
    }
}
