//! Delegates and subscriptions as scripts see them: userdata that have only user values.

use std::alloc::Layout;
use std::rc::Rc;

use super::role::{Declaration, Role};
use super::state::{event_state, find_list};
use super::store::calls::call_single;
use super::store::listeners::{
    Candidate, Subscription, add_listener, find_listener, has_listener, push_method,
    read_candidate, remove_listener,
};
use crate::error::{Error, Result};
use crate::object::{
    Obj, SELF, class_name, class_record, fill_buffer, object_at, push_inputs, push_object,
    read_outputs, return_buffer,
};
use crate::reflect::ParamBuffer;
use crate::value::{FromLua, Key, Mode, Push};
use crate::vm::{
    CFunction, Label, Lua, LuaType, StackIndex, block_of_kind, c_function, lazy_kind, push_block,
    push_plain_user_value, set_plain_user_value,
};

/// The user values of a delegate: its object's userdata, and its declaration's address.
const OBJECT: u8 = 1;
const DECLARATION: u8 = 2;

const FIRST: StackIndex = SELF.plus(1);
const SECOND: StackIndex = SELF.plus(2);

#[derive(Clone, Copy)]
enum Proxy {
    Multicast,
    Single,
    Subscription,
}

/// The delegate that a method was called on.
struct Receiver {
    object: Obj,

    declaration: Rc<Declaration>,
}

impl Receiver {
    fn delegate(&self) -> (Obj, &Key) {
        (self.object, &self.declaration.name)
    }

    #[cold]
    fn blame(&self, lua: &Lua, method: &str, error: Error) -> Error {
        let mut params = vec![String::new()];
        if matches!(method, "Broadcast" | "Execute") {
            params.extend(self.declaration.params().map(|param| param.name.clone()));
        }
        let name =
            format!("{}.{}.{method}", class_name(lua, self.object), self.declaration.name.as_str());
        Label { name, params, is_method: true }.apply(error)
    }
}

/// Pairs a name with the entry that runs `body` on a live delegate of one of the kinds.
macro_rules! method {
    ($name:literal, $($kind:ident)|+, $body:expr) => {
        ($name, c_function(|lua: &mut Lua| run_method(lua, $name, &[$(Proxy::$kind),+], $body)))
    };
}

type Functions = Vec<(&'static str, CFunction)>;

impl Proxy {
    fn name(self) -> &'static str {
        match self {
            Self::Multicast => Role::Multicast.noun(),
            Self::Single => Role::Single.noun(),
            Self::Subscription => "subscription",
        }
    }

    fn methods(self) -> Functions {
        match self {
            Self::Multicast => vec![
                method!("Add", Multicast, add),
                method!("Remove", Multicast, remove),
                method!("Broadcast", Multicast, broadcast),
                method!("Clear", Multicast, clear),
                method!("IsBound", Multicast, is_bound),
            ],
            Self::Single => vec![
                method!("Bind", Single, add),
                method!("Unbind", Single, clear),
                method!("Execute", Single, execute),
                method!("IsBound", Single, is_bound),
            ],
            Self::Subscription => vec![("Cancel", c_function(cancel))],
        }
    }

    fn metamethods(self) -> Functions {
        match self {
            Self::Subscription => vec![("__close", c_function(cancel))],
            _ => vec![method!("__len", Multicast | Single, length), ("__eq", c_function(equal))],
        }
    }
}

fn push_proxy_block(lua: &mut Lua, kind: Proxy, user_values: u8) -> Result<StackIndex> {
    let fill = |lua: &mut Lua, metatable| {
        let methods = lua.push_table(0, 0)?;
        for (table, functions) in [(metatable, kind.metamethods()), (methods, kind.methods())] {
            functions
                .into_iter()
                .try_for_each(|(name, it)| lua.set_function(table, name, it, &[]))?;
        }
        lua.raw_set_field(metatable, "__index")
    };
    let id =
        lazy_kind(lua, |lua| &event_state(lua).proxies.kinds[kind as usize], kind.name(), fill)?;
    push_block(lua, id, Layout::new::<()>(), user_values, false)?;
    Ok(lua.top())
}

fn is_proxy(lua: &Lua, at: StackIndex, kinds: &[Proxy]) -> bool {
    let known = &event_state(lua).proxies.kinds;
    kinds.iter().any(|&kind| block_of_kind(lua, at, &known[kind as usize]).is_some())
}

#[cold]
fn wrong_self(lua: &mut Lua, kind: Proxy, method: &str) -> Error {
    let error = lua.mismatch(format_args!("a {}", kind.name()), SELF).in_argument(1);
    Label { name: method.into(), params: Vec::new(), is_method: true }.apply(error)
}

fn integer_user_value(lua: &mut Lua, userdata: StackIndex, n: u8) -> Result<i64> {
    let mut lua = lua.guard();
    push_plain_user_value(&mut lua, userdata, n)?;
    Ok(lua.integer_at(lua.top()).unwrap_or_default())
}

/// The getter of a delegate: pushes that of the object at [`SELF`].
pub(super) fn push_proxy(lua: &mut Lua, declaration: &Rc<Declaration>) -> Result<()> {
    <Obj>::from_slot(lua, SELF)?;
    let address = Rc::as_ptr(declaration).addr() as i64;
    let declarations = &event_state(lua).proxies.declarations;
    declarations.borrow_mut().entry(address).or_insert_with(|| declaration.clone());
    let kind = if declaration.role == Role::Single { Proxy::Single } else { Proxy::Multicast };
    let proxy = push_proxy_block(lua, kind, DECLARATION)?;
    lua.push_copy(SELF)?;
    set_plain_user_value(lua, proxy, OBJECT);
    lua.push_integer(address)?;
    set_plain_user_value(lua, proxy, DECLARATION);
    Ok(())
}

fn target_at(lua: &mut Lua, at: StackIndex, kinds: &[Proxy]) -> Result<Option<Receiver>> {
    if !is_proxy(lua, at, kinds) {
        return Ok(None);
    }
    let mut lua = lua.guard();
    let (userdata, address) = (lua.slot(1), integer_user_value(&mut lua, at, DECLARATION)?);
    let declaration = event_state(&lua).proxies.declarations.borrow().get(&address).cloned();
    push_plain_user_value(&mut lua, at, OBJECT)?;
    let found = object_at(&mut lua, userdata)?.zip(declaration);
    Ok(found.map(|(object, declaration)| Receiver { object, declaration }))
}

fn run_method(
    lua: &mut Lua,
    name: &str,
    kinds: &[Proxy],
    body: fn(&mut Lua, &Receiver) -> Result<usize>,
) -> Result<usize> {
    let Some(target) = target_at(lua, SELF, kinds)? else {
        return Err(wrong_self(lua, kinds[0], name));
    };
    lua.ownership_of(target.object)
        .and_then(|_| body(lua, &target))
        .map_err(|error| target.blame(lua, name, error))
}

/// The listener that the running method's arguments describe.
fn candidate_in_arguments(lua: &mut Lua) -> Result<Candidate> {
    match lua.type_at(FIRST) {
        LuaType::Function => read_candidate(lua, None, FIRST),
        _ => {
            // Otherwise a missing callee's slot would be filled by what `candidate` pushes.
            lua.pad_to(SECOND)?;
            read_candidate(lua, Some(FIRST), SECOND)
        }
    }
}

/// Converts the running method's arguments into a buffer, and runs `body` on that.
fn with_arguments(
    lua: &mut Lua,
    target: &Receiver,
    body: impl FnOnce(&mut Lua, &mut ParamBuffer) -> Result<usize>,
) -> Result<usize> {
    for (param, position) in target.declaration.params().zip(FIRST.get()..) {
        let at = StackIndex::new(position);
        let Some(push_default) = param.default.as_ref().filter(|_| lua.is_nil_at(at)) else {
            continue;
        };
        lua.pad_to(at)?;
        push_default(lua)?;
        lua.replace(at);
    }
    // The userdata keeps the object alive as the delegate did, and serves as a `Mode::This`.
    push_plain_user_value(lua, SELF, OBJECT)?;
    lua.replace(SELF);
    let signature = target.declaration.signature.as_ref().map_err(Error::clone)?;
    signature.with_buffer(|buffer| {
        fill_buffer(lua, buffer, skipped_by(buffer))?;
        body(lua, buffer)
    })
}

/// How many of a method's arguments come before those that a buffer describes.
fn skipped_by(buffer: &ParamBuffer) -> usize {
    usize::from(buffer.signature().index_of(Mode::This).is_none())
}

/// A subscription's user values are this many integers, so that it keeps nothing alive.
const WORDS: usize = 4;

impl Subscription {
    fn to_words(self) -> [i64; WORDS] {
        let [slot, generation, env, kind] = self.object.to_bits().map(i64::from);
        [slot << 32 | generation, env << 32 | kind, self.number.into(), self.serial as i64]
    }

    fn from_words([id, class, number, serial]: [i64; WORDS]) -> Self {
        let object = Obj::from_bits([id >> 32, id, class >> 32, class].map(|word| word as u32));
        Self { object, number: number as u32, serial: serial as u64 }
    }
}

fn add(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    let candidate = candidate_in_arguments(lua)?;
    if let Some(owner) = candidate.identity.0.object() {
        let class = class_record(lua, owner).map_err(|error| error.in_argument(FIRST.get()))?;
        if candidate.identity.0.is_weak() && candidate.weak_owner.is_none() {
            return Err(Error::released(&class.name).in_argument(FIRST.get()));
        }
    }
    if lua.type_at(candidate.callee) == LuaType::String {
        match candidate.identity.0.object() {
            Some(owner) => push_object(lua, owner)?,
            None => lua.push_copy(FIRST)?,
        }
        push_method(lua, lua.top(), SECOND).map_err(|error| error.in_argument(SECOND.get()))?;
    }
    // Made first, so that nothing can fail once the listener is in.
    let userdata = push_proxy_block(lua, Proxy::Subscription, WORDS as u8)?;
    lua.ensure(1)?;
    let subscription = add_listener(lua, target.delegate(), &[target.declaration.role], candidate)?;
    for (word, n) in subscription.to_words().into_iter().zip(1..) {
        lua.push_integer(word)?;
        set_plain_user_value(lua, userdata, n);
    }
    Ok(1)
}

fn remove(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    let candidate = candidate_in_arguments(lua)?;
    if let Some(list) = find_list(lua, target.object, target.declaration.name.number())
        && let Some(serial) = find_listener(lua, &list, &candidate.identity)?
    {
        remove_listener(lua, &list, serial);
    }
    Ok(0)
}

fn clear(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    lua.clear_listeners(target.object, &target.declaration.name).map(|()| 0)
}

fn is_bound(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    let Declaration { name, role, .. } = &*target.declaration;
    has_listener(lua, target.object, name, &[*role])?.push_onto(lua).map(|()| 1)
}

fn length(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    lua.count_listeners(target.object, &target.declaration.name)?.push_onto(lua).map(|()| 1)
}

fn broadcast(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    with_arguments(lua, target, |lua, buffer| {
        lua.broadcast_params(target.object, &target.declaration.name, buffer).map(|()| 0)
    })
}

fn execute(lua: &mut Lua, target: &Receiver) -> Result<usize> {
    with_arguments(lua, target, |lua, buffer| {
        let arguments = lua.stack_height();
        let Some(first) = call_single(lua, target.delegate(), |lua| push_inputs(lua, buffer))?
        else {
            return Ok(0);
        };
        if let Some(relay) = target.declaration.relay {
            return relay(lua, first).map(|()| lua.next_slot().get() - first.get());
        }
        read_outputs(lua, buffer, first)?;
        lua.truncate(arguments);
        return_buffer(lua, buffer, skipped_by(buffer), arguments)
    })
}

fn equal(lua: &mut Lua) -> Result<usize> {
    let kinds = [Proxy::Multicast, Proxy::Single];
    let pair = target_at(lua, SELF, &kinds)?.zip(target_at(lua, FIRST, &kinds)?);
    let same = |(a, b): (Receiver, Receiver)| {
        a.object == b.object && Rc::ptr_eq(&a.declaration, &b.declaration)
    };
    pair.is_some_and(same).push_onto(lua).map(|()| 1)
}

fn cancel(lua: &mut Lua) -> Result<usize> {
    if !is_proxy(lua, SELF, &[Proxy::Subscription]) {
        return Err(wrong_self(lua, Proxy::Subscription, "Cancel"));
    }
    let mut words = [0; WORDS];
    for (word, n) in words.iter_mut().zip(1..) {
        *word = integer_user_value(lua, SELF, n)?;
    }
    Subscription::from_words(words).cancel(lua);
    Ok(0)
}
