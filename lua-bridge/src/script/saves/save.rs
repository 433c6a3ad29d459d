//! `Bridge.Save`, and the host's save of a game.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::data::Variable;
use super::format::{Content, tag};
use super::ids::identified_objects;
use super::names::{Field, Name};
use super::writer::{Body, Copied, Writer, refusal};
use crate::error::{Error, ErrorKind, Result};
use crate::object::{
    Obj, SELF, class_name, is_known_dead, object_at, push_object, push_userdata, read_attachment,
    type_name_of_table,
};
use crate::script::events::declare::slots_in_use;
use crate::script::events::store::saved::{Listed, all_listeners};
use crate::script::loading::require::push_required;
use crate::script::owner::{Owner, push_method};
use crate::script::tasks::task::unfinished_tasks;
use crate::value::{Push, Value};
use crate::vm::{
    Lua, LuaType, StackIndex, enter, function_place, is_lua_function_at, without_collector,
};

/// About how many tables an instance has, with itself.
const USUAL_TABLES: usize = 4;

/// What [`Lua::save`] saves, and what [`Lua::restore`] lets a save change. At first that is every
/// object that has a save id, and no module data.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Saving {
    pub(super) objects: Option<Vec<Obj>>,
    pub(super) data: Vec<(String, String)>,
}

impl Saving {
    /// Every object that has a save id, in the order of the ids.
    pub fn new() -> Self {
        Self::default()
    }

    /// Saves only these objects, and restores them in this order. Each needs a save id.
    pub fn only<T>(self, objects: impl IntoIterator<Item = Obj<T>>) -> Self {
        Self { objects: Some(objects.into_iter().map(Obj::erase).collect()), ..self }
    }

    /// Also saves a field of a module, or a local of that name which the module's functions use.
    pub fn data(mut self, module: impl Into<String>, name: impl Into<String>) -> Self {
        let named = (module.into(), name.into());
        self.data.extend(Some(named).filter(|it| !self.data.contains(it)));
        self
    }
}

/// What [`Lua::save`] has made.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Saved {
    /// The save, for [`Lua::restore`].
    pub bytes: Vec<u8>,
    /// Each task and listener that is not in it.
    pub left_out: Vec<LeftOut>,
}

/// A task or listener that a save does not hold. It prints as a sentence that says where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// A task, which `__restored` should start again; or else a listener.
    pub is_task: bool,
    /// The object that owns it, if one does.
    pub owner: Option<Obj>,
    text: String,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Lua {
    /// Saves all that scripts have attached to the host's objects: each one's module, fields and
    /// slots, and the listeners that can be named. The host saves the objects themselves.
    ///
    /// ```
    /// use lua_bridge::{Env, Saving, Spawn, TypeDef};
    ///
    /// struct Chest;
    /// let open = || {
    ///     let mut env = Env::new()?;
    ///     env.define(TypeDef::class::<Chest>("Treasure"))?;
    ///     env.set_source("Chest", "return { Initialize = function(self) self.gold = 5 end }")?;
    ///     Ok::<_, lua_bridge::Error>(env)
    /// };
    /// let mut env = open()?;
    /// let chest = env.spawn_with(Chest, Spawn::new().module("Chest"))?;
    /// env.set_save_id(chest, 1)?;
    /// let saved = env.save(&Saving::new())?;
    ///
    /// let mut env = open()?;
    /// let chest = env.spawn_with(Chest, Spawn::new().unbound())?;
    /// env.set_save_id(chest, 1)?;
    /// env.restore(&saved.bytes, &Saving::new())?;
    /// assert_eq!(env.instance_of(chest)?.unwrap().get::<i32>(&mut env, "gold")?, 5);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a value cannot be saved, such as a closure or an object with no id. The error has its
    /// path.
    pub fn save(&mut self, saving: &Saving) -> Result<Saved> {
        enter(&mut self.guard(), |lua| {
            // Loading the modules runs scripts, so it comes before anything is looked at.
            let mut variables = Vec::new();
            for (module, name) in &saving.data {
                let lua = &mut *lua.guard();
                let table = push_required(lua, module)?;
                variables.push(Variable::find(lua, table, name).map_err(in_data(module, name))?);
            }
            // A finalizer could change the game while it is half written.
            without_collector(lua, |lua| save_game(lua, saving, &variables))
        })
    }
}

/// `Bridge.Save`.
pub(crate) fn save_from_script(lua: &mut Lua) -> Result<usize> {
    lua.pad_to(SELF)?;
    let mut writer = Writer::new(lua, Content::Value, 0)?;
    writer.write(lua, SELF)?;
    lua.push_bytes(&writer.out.finish()).map(|()| 1)
}

fn save_game(lua: &mut Lua, saving: &Saving, variables: &[Variable]) -> Result<Saved> {
    let mut objects = saving.objects.clone().map_or_else(|| identified_objects(lua), Ok)?;
    let mut included = FxHashSet::default();
    objects.retain(|&it| included.insert(it));
    let mut whole = Writer::new(lua, Content::Game, objects.len() * USUAL_TABLES)?;
    let writer = &mut whole;

    writer.out.count(objects.len());
    let declare = |&object| declare_object(&mut lua.guard(), writer, object);
    let instances = objects.iter().map(declare).collect::<Result<Vec<_>>>()?;
    writer.out.count(variables.len());
    let mut data = Vec::new();
    for ((module, name), variable) in saving.data.iter().zip(variables) {
        let value = variable.push(lua)?;
        data.push((value, declare_data(lua, writer, [module, name], variable, value)?));
    }
    for ((module, name), (value, declared)) in saving.data.iter().zip(data) {
        match declared {
            Some(table) => writer.write_body(lua, table, Body::Table),
            None => writer.write(lua, value),
        }
        .map_err(in_data(module, name))?;
    }
    for (&object, instance) in objects.iter().zip(instances) {
        let written = write_object(lua, writer, object, instance);
        written.map_err(|error| error.context(describe(lua, object)))?;
    }

    let concerns =
        |it: Option<Obj>| saving.objects.is_none() || it.is_some_and(|it| included.contains(&it));
    let mut left_out = write_listeners(lua, writer, concerns)?;
    for (owner, place) in unfinished_tasks(lua)?.into_iter().filter(|it| concerns(it.0)) {
        let of = owner.map(|it| format!(" of {}", describe(lua, it))).unwrap_or_default();
        let at = place.map(|it| format!(", at {it}")).unwrap_or_default();
        left_out.push(LeftOut { is_task: true, owner, text: format!("a task{of}{at}") });
    }
    Ok(Saved { bytes: whole.out.finish(), left_out })
}

pub(super) fn in_data(module: &str, name: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.in_field(name).in_field(module)
}

/// Such as `Guard 7`, by its module or else its class.
fn describe(lua: &Lua, object: Obj) -> String {
    let name = lua.module_of(object).ok().flatten();
    let name = name.unwrap_or_else(|| class_name(lua, object).into());
    lua.save_id_of(object).map_or_else(|| format!("a {name}"), |id| format!("{name} {id}"))
}

/// Writes an object's id and module. Its instance becomes an item.
fn declare_object(lua: &mut Lua, writer: &mut Writer, object: Obj) -> Result<Option<Copied>> {
    let module = lua.module_of(object)?;
    let no_id =
        || refusal(format_args!("{} to which the host has given no id", describe(lua, object)));
    writer.out.unsigned(lua.save_id_of(object).ok_or_else(no_id)?);
    let Some(module) = module else {
        writer.out.byte(tag::NIL);
        return Ok(None);
    };
    writer.write_text(module);
    push_object(lua, object)?;
    // Once a Lua-owned object's finalizer is queued, only that can reach the instance.
    if lua.type_at(lua.top()) != LuaType::Table {
        return Err(Error::released(class_name(lua, object)));
    }
    writer.declare(lua, lua.top()).map(Some)
}

/// Writes the head of one of the modules' data. A table that this module holds becomes an item, so
/// that it is saved by value though it has a name.
fn declare_data(
    lua: &mut Lua,
    writer: &mut Writer,
    [module, name]: [&str; 2],
    variable: &Variable,
    value: StackIndex,
) -> Result<Option<Copied>> {
    let own = Name { module: module.into(), field: Some(Field::Text(name.as_bytes().into())) };
    let mut home = None;
    match lua.type_at(value) {
        LuaType::Nil if !variable.is_local() => lua.warn(format!(
            "the save has nil for {own}: the module has no such field, and its functions use no such local"
        )),
        LuaType::Function => writer.names.remove(lua.address_at(value), &own),
        LuaType::Table
            if object_at(lua, value)?.is_none()
                && type_name_of_table(lua, value).is_none()
                && !writer.has_written(lua, value) =>
        {
            let names = writer.names.of(lua, value)?.iter().filter(|it| it.module == own.module);
            home = names.min_by_key(|it| **it != own).and_then(|it| it.field.clone());
        }
        _ => {}
    }
    writer.write_text(module);
    writer.write_text(name);
    writer.out.byte(variable.is_local().into());
    writer.write_field(home.as_ref());
    home.map(|_| writer.declare(lua, value)).transpose()
}

/// Writes an object's fields, if it is bound, and then its slots.
fn write_object(
    lua: &mut Lua,
    writer: &mut Writer,
    object: Obj,
    instance: Option<Copied>,
) -> Result<()> {
    instance.map_or(Ok(()), |it| writer.write_body(lua, it, Body::Instance))?;
    let slots = slots_in_use(lua, object)?;
    writer.out.count(slots.len());
    for name in slots {
        let lua = &mut *lua.guard();
        writer.write_text(name.as_str());
        read_attachment::<Value>(lua, object, &name)?.push_onto(lua)?;
        writer.write(lua, lua.top()).map_err(|error| error.in_field(name.as_str()))?;
    }
    Ok(())
}

/// Writes the listeners on or of the objects that the save `concerns`, and returns those left out.
fn write_listeners(
    lua: &mut Lua,
    writer: &mut Writer,
    concerns: impl Fn(Option<Obj>) -> bool,
) -> Result<Vec<LeftOut>> {
    let mut handles = FxHashMap::<_, Vec<usize>>::default();
    for (subscription, item) in std::mem::take(&mut writer.subscriptions) {
        handles.entry(subscription.current(lua)).or_default().push(item);
    }
    let mut left_out = Vec::new();
    for listed in all_listeners(lua) {
        let (lua, owner) = (&mut *lua.guard(), listed.owner().object());
        if !concerns(Some(listed.object())) && !concerns(owner) {
            continue;
        }
        let Some([callee, table]) = listed.push_parts(lua)? else { continue };
        if let Some(cause) = obstacle(lua, writer, &listed, [callee, table])? {
            let (on, name) = (describe(lua, listed.object()), listed.name());
            let text = format!("a listener to {} of {on}: {cause}", name.as_str());
            left_out.push(LeftOut { is_task: false, owner, text });
            continue;
        }
        writer.out.byte(1);
        writer.out.unsigned(lua.save_id_of(listed.object()).unwrap_or_default());
        writer.write_text(listed.name().as_str());
        if let Some(owner) = owner {
            push_userdata(lua, owner)?;
        }
        writer.write(lua, lua.top())?;
        writer.write(lua, callee)?;
        let items = handles.remove(&listed.subscription()).unwrap_or_default();
        writer.out.count(items.len());
        items.into_iter().for_each(|item| writer.out.count(item));
    }
    writer.out.byte(0);
    Ok(left_out)
}

/// Why a listener cannot be saved, if it cannot.
fn obstacle(
    lua: &mut Lua,
    writer: &Writer,
    listed: &Listed,
    [callee, table]: [StackIndex; 2],
) -> Result<Option<String>> {
    let mut has_name = |at| writer.names.of(lua, at).map(|names| !names.is_empty());
    let (callee_has_name, table_has_name) = (has_name(callee)?, has_name(table)?);
    let mut has_id = |it| lua.save_id_of(it).is_some() && !is_known_dead(lua, it);
    let (object_has_id, owner_has_id) =
        (has_id(listed.object()), listed.owner().object().is_none_or(has_id));
    Ok(Some(match listed.owner() {
        _ if !object_has_id => "that object has no id".into(),
        _ if !owner_has_id => "its owner has no id".into(),
        Owner::Table(_) if !table_has_name && !writer.has_written(lua, table) => {
            "its owner is a table that is not saved".into()
        }
        _ if callee_has_name => return Ok(None),
        owner if lua.type_at(callee) == LuaType::String => {
            let lua = &mut *lua.guard();
            let Some(owner) = owner.object() else { return Ok(None) };
            return match push_object(lua, owner).and_then(|()| push_method(lua, lua.top(), callee))
            {
                Err(error) if error.kind() == ErrorKind::Unknown => Ok(Some(error.to_string())),
                outcome => outcome.map(|()| None),
            };
        }
        _ if is_lua_function_at(lua, callee) => {
            format!("no module holds the function at {}", function_place(lua, callee)?)
        }
        _ => "it is a function of the host".into(),
    }))
}
