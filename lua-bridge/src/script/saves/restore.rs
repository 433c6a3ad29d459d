//! `Bridge.Restore`, and the host's restore of a game.
//!
//! A game is read and checked whole, into a [`Plan`]. Only then does anything change.

use rustc_hash::FxHashSet;

use super::data::Variable;
use super::format::{Content, damaged};
use super::reader::{Reader, text_at};
use super::save::{Saving, in_data};
use super::writer::Body;
use crate::error::{Error, ErrorKind, Result};
use crate::object::{
    Binding, Obj, SELF, is_data_table, object_at, push_userdata, set_binding, write_attachment,
};
use crate::script::events::declare::{check_slot, slots_in_use};
use crate::script::events::proxy::{renew_subscription, subscription_at};
use crate::script::events::store::saved::NewListener;
use crate::script::loading::defined::push_definitions;
use crate::script::modules::binding::{check_unbound, push_new_instance, run_hook};
use crate::script::owner::push_method;
use crate::value::{FromLua, Key, Push, Value, expect_bytes};
use crate::vm::{
    Lua, Ref, despite_limit, despite_stop, enter, make_room, replace_entries, set_metatable_at,
};

static RESTORED: Key = Key::new("__restored");

/// A new instance gets room for these, since its size comes later in the save.
const USUAL_FIELDS: usize = 8;

/// About how many bytes an object, slot or listener takes in a plan, and then in the `Env`.
const BYTES_PER_CHANGE: usize = 384;

impl Lua {
    /// Gives the host's objects back what [`save`](Self::save) found attached to them. Make them
    /// again first, [unbound](crate::Spawn::unbound), and give each its [id](Self::set_save_id).
    /// `saving` says which objects and module data the save may have, as it did for `save`.
    ///
    /// Once all is back, each instance's `__restored(self)` runs in place of `Initialize`. Its
    /// error goes to the error handler.
    ///
    /// # Errors
    /// If the save is damaged, passes the `Env`'s limits, or names something that is gone or that
    /// `saving` lacks; or if one of its objects is bound already. Modules may then have loaded, but
    /// nothing is restored. Only a script that is stopped in `__restored` makes it fail after all
    /// is back, and that error says so.
    pub fn restore(&mut self, save: &[u8], saving: &Saving) -> Result<()> {
        let bound = enter(&mut self.guard(), |lua| {
            let reader = &mut Reader::open(lua, save, Content::Game)?;
            let plan = Plan::read(lua, reader, saving)?;
            despite_limit(lua, |lua| despite_stop(lua, |lua| plan.carry_out(lua, reader)))?;
            Ok::<_, Error>(plan.objects.into_iter().filter(|it| it.instance.is_some()))
        })?;
        let bound: Vec<_> = bound.map(|it| it.object).collect();
        self.dispatch_each(&bound, |lua, object| run_hook(lua, object, &RESTORED))
            .map_err(|error| error.context("the game is restored, but not each __restored has run"))
    }
}

/// `Bridge.Restore`.
pub(crate) fn restore_from_script(lua: &mut Lua) -> Result<usize> {
    let size = expect_bytes(lua, SELF).map_err(|error| error.in_argument(1))?.len();
    make_room(lua, size)?;
    let save = expect_bytes(lua, SELF)?.to_vec();
    let mut reader = Reader::open(lua, &save, Content::Value)?;
    reader.read(lua)?;
    reader.input.finish()?;
    reader.set_metatables(lua).map(|()| 1)
}

struct Restored {
    object: Obj,
    /// The number of the module, and that of the instance's item.
    instance: Option<(u32, usize)>,
    slots: Vec<(Key, Value)>,
}

struct Data {
    variable: Variable,
    /// The table that is to have the saved entries, if the module defined the saved one.
    target: Option<Ref>,
    value: Value,
}

#[derive(Default)]
struct Plan {
    objects: Vec<Restored>,
    data: Vec<Data>,
    /// Each with the numbers of its subscriptions' items.
    listeners: Vec<(NewListener, Vec<u64>)>,
    changes: usize,
}

impl Plan {
    fn read(lua: &mut Lua, reader: &mut Reader, saving: &Saving) -> Result<Self> {
        let allowed: Option<FxHashSet<_>> = saving.objects.as_ref().map(|it| it.iter().collect());
        let (mut plan, mut seen) = (Self::default(), FxHashSet::default());
        for _ in 0..reader.input.count()? {
            let restored = declare_object(&mut lua.guard(), reader)?;
            if !seen.insert(restored.object) {
                return Err(damaged("it has an object twice"));
            } else if allowed.as_ref().is_some_and(|it| !it.contains(&restored.object)) {
                let id = lua.save_id_of(restored.object).unwrap_or_default();
                return Err(not_allowed(format_args!("the object {id}")));
            }
            plan.objects.push(restored);
            count_change(lua, &mut plan.changes)?;
        }
        let mut unseen: Vec<_> = saving.data.iter().collect();
        for _ in 0..reader.input.count()? {
            let (module, name) = (reader.read_text(lua)?, reader.read_text(lua)?);
            let named = unseen.iter().position(|it| (&*it.0, &*it.1) == (&*module, &*name));
            unseen.remove(named.ok_or_else(|| not_allowed(format_args!("{module}.{name}")))?);
            let data = plan.declare_data(&mut lua.guard(), reader, [&module, &name]);
            plan.data.push(data.map_err(in_data(&module, &name))?);
        }
        for data in &mut plan.data {
            let lua = &mut *lua.guard();
            match data.target {
                Some(_) => lua.push_table(0, 0).and_then(|_| reader.read_body(lua, Body::Table))?,
                None => _ = reader.read(lua)?,
            }
            data.value = Value::from_slot(lua, lua.top())?;
        }
        for restored in &mut plan.objects {
            read_object(&mut lua.guard(), reader, restored, &mut plan.changes)?;
        }
        while reader.input.flag()? {
            plan.listeners.push(read_listener(&mut lua.guard(), reader)?);
            count_change(lua, &mut plan.changes)?;
        }
        reader.input.finish().map(|()| plan)
    }

    fn declare_data(
        &self,
        lua: &mut Lua,
        reader: &mut Reader,
        [module, name]: [&str; 2],
    ) -> Result<Data> {
        let module = reader.finder.push_module(lua, module)?;
        let variable = Variable::find(lua, module, name)?;
        if reader.input.flag()?
            && !variable.is_local()
            && variable.push(lua).map(|it| lua.is_nil_at(it))?
        {
            return Err(Error::new(ErrorKind::Unknown, "the save has this local, which is gone"));
        }
        let Some(home) = reader.read_field(lua)? else {
            return Ok(Data { variable, target: None, value: Value::Nil });
        };
        // The entries go into the table that the module defined, which other code may hold already.
        let (key, defined) = (home.push(lua)?, push_definitions(lua, module)?);
        lua.raw_get(defined, key)?;
        let own = lua.top();
        let is_taken = |it: &Data| it.target.iter().any(|it| it.address() == lua.address_at(own));
        if self.data.iter().any(is_taken)
            || !is_data_table(lua, own)?
            || reader.finder.is_module(lua, own)?
        {
            lua.push_table(0, 0)?;
        }
        reader.add_item(lua)?;
        Ok(Data { variable, target: Some(lua.pop_ref()?), value: Value::Nil })
    }

    /// No script runs meanwhile, and no limit applies. So after the checks, only the system's own
    /// lack of memory can stop this.
    fn carry_out(&self, lua: &mut Lua, reader: &Reader) -> Result<()> {
        // The modules that have loaded, and finalizers, may have bound or destroyed objects.
        for it in &self.objects {
            lua.ownership_of(it.object)?;
            it.instance.map_or(Ok(()), |_| check_unbound(lua, it.object))?;
        }
        self.listeners.iter().try_for_each(|(listener, _)| listener.check_alive(lua))?;

        reader.set_metatables(lua)?;
        for Restored { object, instance, slots } in &self.objects {
            let lua = &mut *lua.guard();
            if let &Some((module, item)) = instance {
                let instance = reader.push_item(lua, item as u64)?;
                set_binding(
                    lua,
                    *object,
                    Some((Binding { module, is_initialized: true }, instance)),
                )?;
            }
            slots.iter().try_for_each(|it| write_attachment(lua, *object, &it.0, Some(&it.1)))?;
        }
        self.data.iter().try_for_each(|data| data.assign(&mut lua.guard()))?;
        for (listener, handles) in &self.listeners {
            let subscription = listener.add(&mut lua.guard())?;
            for &item in handles {
                let lua = &mut *lua.guard();
                reader
                    .push_item(lua, item)
                    .and_then(|at| renew_subscription(lua, at, subscription))?;
            }
        }
        Ok(())
    }
}

fn count_change(lua: &mut Lua, changes: &mut usize) -> Result<()> {
    *changes += 1;
    make_room(lua, changes.saturating_mul(BYTES_PER_CHANGE)).and_then(|()| lua.check_time())
}

fn declare_object(lua: &mut Lua, reader: &mut Reader) -> Result<Restored> {
    let (object, module) = (reader.read_object(lua)?, reader.read_simple(lua)?);
    let mut restored = Restored { object, instance: None, slots: Vec::new() };
    if !lua.is_nil_at(module) {
        check_unbound(lua, object)
            .map_err(|error| error.context("restore needs unbound objects"))?;
        let module = text_at(lua, module).and_then(|name| reader.read_module(lua, &name))?;
        if !push_userdata(lua, object)? {
            return Err(Error::released("object"));
        }
        push_new_instance(lua, module, object, lua.top(), USUAL_FIELDS)?;
        let item = reader.add_item(lua)?;
        reader.instances.insert(object, item);
        restored.instance = Some((module, item));
    }
    Ok(restored)
}

fn not_allowed(what: std::fmt::Arguments) -> Error {
    Error::usage(format!("the save has {what}, which the host's `Saving` does not name"))
}

impl Data {
    fn assign(&self, lua: &mut Lua) -> Result<()> {
        let value = lua.next_slot();
        (&self.value).push_onto(lua)?;
        if let Some(target) = &self.target {
            lua.push_copy(target.at())?;
            let target = lua.top();
            replace_entries(lua, target, value)?;
            if !lua.push_metatable(value)? {
                lua.push_nil()?;
            }
            set_metatable_at(lua, target);
            // Its finalizer, if it has one, is the target's now.
            lua.push_nil()?;
            set_metatable_at(lua, value);
        }
        self.variable.set(lua)
    }
}

fn read_object(
    lua: &mut Lua,
    reader: &mut Reader,
    Restored { object, instance, slots }: &mut Restored,
    changes: &mut usize,
) -> Result<()> {
    if let &mut Some((_, item)) = instance {
        reader.push_item(lua, item as u64)?;
        reader.read_body(lua, Body::Instance)?;
    }
    slots.extend(slots_in_use(lua, *object)?.into_iter().map(|name| (name, Value::Nil)));
    let mut last = None;
    for _ in 0..reader.input.count()? {
        let lua = &mut *lua.guard();
        let (name, value) = (reader.read_text(lua)?, reader.read(lua)?);
        if last.replace(name.clone()).is_some_and(|last| last >= name) {
            return Err(damaged("an object's slots are out of order"));
        }
        slots.push((check_slot(lua, *object, &name, value)?, Value::from_slot(lua, value)?));
        count_change(lua, changes)?;
    }
    Ok(())
}

fn read_listener(lua: &mut Lua, reader: &mut Reader) -> Result<(NewListener, Vec<u64>)> {
    let (object, name) = (reader.read_object(lua)?, reader.read_text(lua)?);
    let (owner, callee) = (reader.read(lua)?, reader.read(lua)?);
    let listener = NewListener::check(lua, object, &name, [callee, owner])?;
    let listener =
        listener.ok_or_else(|| damaged("a listener has no function, or a wrong owner"))?;
    if let Some(owner) = object_at(lua, owner)?.filter(|_| lua.bytes_at(callee).is_some()) {
        reader.push_object(lua, owner)?;
        push_method(lua, lua.top(), callee)
            .map_err(|it| it.context(format_args!("a listener to {name}")))?;
    }
    let mut handles = Vec::new();
    for _ in 0..reader.input.count()? {
        let (lua, item) = (&mut *lua.guard(), reader.input.unsigned()?);
        let at = reader.push_item(lua, item)?;
        subscription_at(lua, at)?.ok_or_else(|| damaged("a subscription is missing"))?;
        handles.push(item);
    }
    Ok((listener, handles))
}
