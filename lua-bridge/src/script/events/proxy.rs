//! Delegates and subscriptions as scripts see them. Each is a *proxy*: a userdata that has only
//! user values.

use std::alloc::Layout;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::member::{DELEGATES, MemberRef, Role};
use super::store::cells::Candidate;
use super::store::journal::note_added;
use super::store::listeners::Subscription;
use super::successors::push_newest_version;
use crate::error::{Error, Result};
use crate::object::{
    Obj, SELF, class_name, class_record, fill_buffer, object_at, push_inputs, push_object,
    read_outputs, return_buffer,
};
use crate::reflect::{ParamBuffer, ParamDef, Signature};
use crate::script::owner::{Owner, push_method};
use crate::value::{FromLua, Key, Mode, Push};
use crate::vm::{
    KindId, Label, Lua, LuaType, StackIndex, block_of_kind, c_function, lazy_kind, push_block,
    push_plain_user_values, set_plain_user_values,
};

/// The user values of a delegate: its object's userdata, and its declaration's address.
const OBJECT: u8 = 1;
const DECLARATION: u8 = 2;

/// A subscription's user values are this many integers, so that it keeps nothing alive.
const SUBSCRIPTION_WORDS: usize = 4;

/// The slots of a method's arguments.
const FIRST: StackIndex = SELF.plus(1);
const SECOND: StackIndex = SELF.plus(2);

#[derive(Default)]
pub(crate) struct Proxies {
    /// By [`Proxy`], each made on first use.
    kinds: [OnceCell<KindId>; 3],
    /// Those that have had a proxy, by address.
    declarations: RefCell<FxHashMap<i64, Rc<Declaration>>>,
}

/// Checks a listener's results, from a slot on, and pushes copies of them.
pub(super) type Relay = fn(&mut Lua, StackIndex) -> Result<()>;

/// What a class says of one of its delegates.
pub(super) struct Declaration {
    pub name: Key,
    pub role: Role,
    pub signature: Result<Signature>,
    /// For results that the signature does not describe.
    pub relay: Option<Relay>,
}

impl Declaration {
    /// The parameters that scripts pass, and listeners get.
    pub fn params(&self) -> impl Iterator<Item = &ParamDef> {
        let all = self.signature.iter().flat_map(Signature::params);
        all.filter(|param| !matches!(param.mode, Mode::Return | Mode::This))
    }
}

#[derive(Clone, Copy)]
enum Proxy {
    Multicast,
    Single,
    Subscription,
}

/// The delegate that a method was called on.
struct Target {
    object: Obj,
    declaration: Rc<Declaration>,
}

impl Target {
    fn member(&self) -> MemberRef<'_> {
        MemberRef::new(self.object, &self.declaration.name)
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

/// Pairs a name with the C function that runs `body` on a live delegate of one of the kinds.
macro_rules! method {
    ($name:literal, $($kind:ident)|+, $body:expr) => {
        ($name, c_function(|lua: &mut Lua| run_method(lua, $name, &[$(Proxy::$kind),+], $body)))
    };
}

impl Proxy {
    fn name(self) -> &'static str {
        match self {
            Self::Multicast => Role::Multicast.noun(),
            Self::Single => Role::Single.noun(),
            Self::Subscription => "subscription",
        }
    }

    /// Gives a new metatable its metamethods, and its methods under `__index`.
    fn fill_metatable(self, lua: &mut Lua, metatable: StackIndex) -> Result<()> {
        let metamethods: &[_] = match self {
            Self::Subscription => &[("__close", c_function(cancel))],
            _ => &[method!("__len", Multicast | Single, length), ("__eq", c_function(equal))],
        };
        let methods: &[_] = match self {
            Self::Multicast => &[
                method!("Add", Multicast, add),
                method!("Remove", Multicast, remove),
                method!("Broadcast", Multicast, broadcast),
                method!("Clear", Multicast, clear),
                method!("IsBound", Multicast, is_bound),
            ],
            Self::Single => &[
                method!("Bind", Single, add),
                method!("Unbind", Single, clear),
                method!("Execute", Single, execute),
                method!("IsBound", Single, is_bound),
            ],
            Self::Subscription => &[("Cancel", c_function(cancel))],
        };
        let index = lua.push_table(0, 0)?;
        for (table, functions) in [(metatable, metamethods), (index, methods)] {
            functions.iter().try_for_each(|&(name, it)| lua.set_function(table, name, it, &[]))?;
        }
        lua.raw_set_field(metatable, "__index")
    }

    /// Pushes a proxy of this kind, whose user values are all nil.
    fn push(self, lua: &mut Lua, user_values: u8) -> Result<StackIndex> {
        let fill = |lua: &mut Lua, metatable| self.fill_metatable(lua, metatable);
        let kind = lazy_kind(lua, |lua| self.kind(lua), self.name(), fill)?;
        push_block(lua, kind, Layout::new::<()>(), user_values, false)?;
        Ok(lua.top())
    }

    fn kind(self, lua: &Lua) -> &OnceCell<KindId> {
        &lua.shared().script.proxies.kinds[self as usize]
    }

    #[inline]
    fn is_at(self, lua: &Lua, at: StackIndex) -> bool {
        block_of_kind(lua, at, self.kind(lua)).is_some()
    }

    /// The error for a method that was called on something other than this kind.
    #[cold]
    fn wrong_self(self, lua: &mut Lua, method: &str) -> Error {
        let error = lua.mismatch(format_args!("a {}", self.name()), SELF).in_argument(1);
        Label { name: method.into(), params: Vec::new(), is_method: true }.apply(error)
    }
}

/// The getter of a delegate: pushes that of the object at [`SELF`].
pub(super) fn push_proxy(lua: &mut Lua, declaration: &Rc<Declaration>) -> Result<()> {
    <Obj>::from_slot(lua, SELF)?;
    let address = Rc::as_ptr(declaration).addr() as i64;
    let declarations = &lua.shared().script.proxies.declarations;
    declarations.borrow_mut().entry(address).or_insert_with(|| declaration.clone());
    let kind = if declaration.role == Role::Single { Proxy::Single } else { Proxy::Multicast };
    let proxy = kind.push(lua, DECLARATION)?;
    lua.push_copy(SELF)?;

    lua.push_integer(address)?;
    set_plain_user_values(lua, proxy, DECLARATION);
    Ok(())
}

/// The delegate in a slot, if that holds a proxy of one of the kinds.
fn target_at(lua: &mut Lua, at: StackIndex, kinds: &[Proxy]) -> Result<Option<Target>> {
    if !kinds.iter().any(|kind| kind.is_at(lua, at)) {
        return Ok(None);
    }
    let mut lua = lua.guard();
    let userdata = push_plain_user_values(&mut lua, at, DECLARATION)?;
    let address = lua.integer_at(userdata.plus(1)).unwrap_or_default();
    let declaration = lua.shared().script.proxies.declarations.borrow().get(&address).cloned();

    let found = object_at(&mut lua, userdata)?.zip(declaration);
    Ok(found.map(|(object, declaration)| Target { object, declaration }))
}

fn run_method(
    lua: &mut Lua,
    name: &str,
    kinds: &[Proxy],
    body: fn(&mut Lua, &Target) -> Result<usize>,
) -> Result<usize> {
    let target = target_at(lua, SELF, kinds)?.ok_or_else(|| kinds[0].wrong_self(lua, name))?;
    lua.ownership_of(target.object)
        .and_then(|_| body(lua, &target))
        .map_err(|error| target.blame(lua, name, error))
}

fn add(lua: &mut Lua, target: &Target) -> Result<usize> {
    let candidate = read_candidate(lua)?;
    if let Some(owner) = candidate.owner.object() {
        let class = class_record(lua, owner).map_err(|error| error.in_argument(FIRST.get()))?;
        if candidate.owner.is_weak() && candidate.weak_owner.is_none() {
            return Err(Error::released(&class.name).in_argument(FIRST.get()));
        }
    }
    // A method is looked up at each call, but a wrong name is best reported now.
    if lua.type_at(candidate.callee) == LuaType::String {
        match candidate.owner.object() {
            Some(owner) => push_object(lua, owner)?,
            None => lua.push_copy(FIRST)?,
        }
        push_method(lua, lua.top(), SECOND).map_err(|error| error.in_argument(SECOND.get()))?;
    }
    // Made first, so that nothing can fail once the listener is in.
    let proxy = Proxy::Subscription.push(lua, SUBSCRIPTION_WORDS as u8)?;
    lua.ensure(SUBSCRIPTION_WORDS)?;
    let subscription = target.member().add(lua, &[target.declaration.role], candidate)?;
    // For want of stack, the listener would only outlast a reload that fails.
    _ = note_added(&mut lua.guard(), subscription, candidate.callee);
    renew_subscription(lua, proxy, subscription).map(|()| 1)
}

/// Pushes a subscription that cancels nothing.
pub(crate) fn push_cancelled_subscription(lua: &mut Lua) -> Result<()> {
    Proxy::Subscription.push(lua, SUBSCRIPTION_WORDS as u8).map(drop)
}

/// Makes the subscription in a slot that of a listener.
pub(crate) fn renew_subscription(lua: &mut Lua, at: StackIndex, new: Subscription) -> Result<()> {
    assert!(Proxy::Subscription.is_at(lua, at));
    new.to_words().into_iter().try_for_each(|word| lua.push_integer(word))?;
    set_plain_user_values(lua, at, SUBSCRIPTION_WORDS as u8);
    Ok(())
}

pub(crate) fn subscription_at(lua: &mut Lua, at: StackIndex) -> Result<Option<Subscription>> {
    if !Proxy::Subscription.is_at(lua, at) {
        return Ok(None);
    }
    let mut lua = lua.guard();
    let first = push_plain_user_values(&mut lua, at, SUBSCRIPTION_WORDS as u8)?;
    let words = std::array::from_fn(|n| lua.integer_at(first.plus(n)).unwrap_or_default());
    Ok(Some(Subscription::from_words(words)))
}

fn remove(lua: &mut Lua, target: &Target) -> Result<usize> {
    let candidate = read_candidate(lua)?;
    target.member().remove(lua, candidate).map(|()| 0)
}

fn clear(lua: &mut Lua, target: &Target) -> Result<usize> {
    target.member().clear(lua, DELEGATES).map(|()| 0)
}

fn is_bound(lua: &mut Lua, target: &Target) -> Result<usize> {
    target.member().is_bound(lua, &[target.declaration.role])?.push_onto(lua).map(|()| 1)
}

fn length(lua: &mut Lua, target: &Target) -> Result<usize> {
    target.member().count(lua, DELEGATES)?.push_onto(lua).map(|()| 1)
}

fn broadcast(lua: &mut Lua, target: &Target) -> Result<usize> {
    with_arguments(lua, target, |lua, buffer| {
        target.member().broadcast_buffer(lua, buffer).map(|()| 0)
    })
}

fn execute(lua: &mut Lua, target: &Target) -> Result<usize> {
    with_arguments(lua, target, |lua, buffer| {
        let arguments = lua.stack_height();
        let first = target.member().call_single(lua, |lua| push_inputs(lua, buffer))?;
        let Some(first) = first else { return Ok(0) };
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
    let key = |it: Target| (it.object, Rc::as_ptr(&it.declaration));
    pair.is_some_and(|(a, b)| key(a) == key(b)).push_onto(lua).map(|()| 1)
}

fn cancel(lua: &mut Lua) -> Result<usize> {
    let subscription = subscription_at(lua, SELF)?;
    subscription.ok_or_else(|| Proxy::Subscription.wrong_self(lua, "Cancel"))?.cancel(lua);
    Ok(0)
}

/// Reads the running method's arguments as a listener: `(function)`, `(owner, function)` or
/// `(owner, name)`. May push values.
#[inline]
fn read_candidate(lua: &mut Lua) -> Result<Candidate> {
    if lua.type_at(FIRST) == LuaType::Function {
        return Candidate::unowned(lua, FIRST);
    }
    // Otherwise the next push would pass for a missing callee.
    lua.pad_to(SECOND)?;
    if lua.type_at(FIRST) == LuaType::Table {
        // A task that a reloaded chunk has started may still have that load's own `M`.
        push_newest_version(lua, FIRST)?;
        lua.replace(FIRST);
    }
    let refuse = |lua: &mut Lua, expected, at| lua.mismatch(expected, at).in_argument(at.get());
    let owner = Owner::at(lua, FIRST)?
        .ok_or_else(|| refuse(lua, "a function, or an object or table as its owner", FIRST))?;
    let weak_owner = owner.weak_key(lua, FIRST)?;
    let callee = match lua.type_at(SECOND) {
        LuaType::String => SECOND,
        LuaType::Function => push_newest_version(lua, SECOND)?,
        _ => return Err(refuse(lua, "a function or a method's name", SECOND)),
    };
    Ok(Candidate { owner, weak_owner, callee })
}

/// Converts the running method's arguments into a buffer, and runs `body` on that.
fn with_arguments(
    lua: &mut Lua,
    target: &Target,
    body: impl FnOnce(&mut Lua, &mut ParamBuffer) -> Result<usize>,
) -> Result<usize> {
    for (param, position) in target.declaration.params().zip(FIRST.get()..) {
        let at = StackIndex::new(position);
        if let Some(push_default) = param.default.as_ref().filter(|_| lua.is_nil_at(at)) {
            lua.pad_to(at)?;
            push_default(lua)?;
            lua.replace(at);
        }
    }
    // The object takes the proxy's slot. That keeps it alive, and serves as a `Mode::This`.
    push_plain_user_values(lua, SELF, OBJECT)?;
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
