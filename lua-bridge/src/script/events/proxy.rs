//! Delegates and subscriptions as scripts see them: userdata that have only user values.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::declare::Declaration;
use super::listeners::Candidate;
use super::{Role, Subscription};
use crate::error::{Error, Result};
use crate::object::{MetaRef, Obj, SELF};
use crate::reflect::ParamBuffer;
use crate::value::{FromLua, IntoLua, Key, Mode};
use crate::vm::{Entry, KindId, Label, Lua, LuaType, StackIndex, entry};

/// The user values of a delegate: its object's userdata, and its declaration's address.
const OBJECT: u8 = 1;
const DECLARATION: u8 = 2;

const FIRST: StackIndex = SELF.plus(1);
const SECOND: StackIndex = SELF.plus(2);

#[derive(Clone, Copy)]
enum Kind {
    Multicast,
    Single,
    Subscription,
}

#[derive(Default)]
pub(super) struct Proxies {
    /// By [`Kind`], each made on first use.
    kinds: [Cell<Option<KindId>>; 3],
    /// By their addresses.
    declarations: RefCell<FxHashMap<i64, Rc<Declaration>>>,
}

/// The delegate that a method was called on.
struct Target {
    object: Obj,
    class: MetaRef,
    declaration: Rc<Declaration>,
}

impl Target {
    fn delegate(&self) -> (Obj, &Key) {
        (self.object, &self.declaration.name)
    }

    #[cold]
    fn blame(&self, method: &str, error: Error) -> Error {
        let mut params = vec![String::new()];
        if matches!(method, "Broadcast" | "Execute") {
            params.extend(self.declaration.params().map(|param| param.name.clone()));
        }
        let name = format!("{}.{}.{method}", self.class.name, self.declaration.name.as_str());
        Label { name, params, is_method: true }.apply(error)
    }
}

/// Pairs a name with the entry that runs `body` on a live delegate of one of the kinds.
macro_rules! method {
    ($name:literal, $($kind:ident)|+, $body:expr) => {
        ($name, entry(|lua: &mut Lua| lua.run_method($name, &[$(Kind::$kind),+], $body)))
    };
}

type Functions = Vec<(&'static str, Entry)>;

impl Kind {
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
            Self::Subscription => vec![("Cancel", entry(cancel))],
        }
    }

    fn metamethods(self) -> Functions {
        match self {
            Self::Subscription => vec![("__close", entry(cancel))],
            _ => vec![method!("__len", Multicast | Single, length), ("__eq", entry(equal))],
        }
    }
}

impl Lua {
    fn push_proxy_block(&mut self, kind: Kind, user_values: u8) -> Result<StackIndex> {
        let known = self.events().proxies.kinds[kind as usize].get();
        let id = known.map_or_else(|| self.register_proxy_kind(kind), Ok)?;
        self.push_block(id, Layout::new::<()>(), user_values, false)?;
        Ok(self.top())
    }

    #[cold]
    fn register_proxy_kind(&mut self, kind: Kind) -> Result<KindId> {
        let mut lua = self.guard();
        let metatable = lua.push_hidden_metatable(kind.name())?;
        let methods = lua.push_table(0, 0)?;
        for (table, functions) in [(metatable, kind.metamethods()), (methods, kind.methods())] {
            for (name, function) in functions {
                lua.set_entry(table, name, function, &[])?;
            }
        }
        lua.raw_set_field(metatable, "__index")?;
        let id = lua.register_kind(metatable)?;
        // A finalizer may have registered it meanwhile.
        let known = &lua.events().proxies.kinds[kind as usize];
        known.set(known.get().or(Some(id)));
        Ok(known.get().unwrap_or(id))
    }

    fn is_proxy(&self, at: StackIndex, kinds: &[Kind]) -> bool {
        let known = &self.events().proxies.kinds;
        self.block_at(at).is_some_and(|block| {
            kinds.iter().any(|&kind| known[kind as usize].get() == Some(block.kind()))
        })
    }

    #[cold]
    fn wrong_self(&mut self, kind: Kind, method: &str) -> Error {
        let error = self.mismatch(format_args!("a {}", kind.name()), SELF).in_argument(1);
        Label { name: method.into(), params: Vec::new(), is_method: true }.apply(error)
    }

    fn integer_user_value(&mut self, userdata: StackIndex, n: u8) -> Result<i64> {
        let mut lua = self.guard();
        lua.push_user_value(userdata, n)?;
        Ok(lua.integer_at(lua.top()).unwrap_or_default())
    }

    /// The getter of a delegate: pushes that of the object at [`SELF`].
    pub(super) fn push_proxy(&mut self, declaration: &Rc<Declaration>) -> Result<()> {
        <Obj>::from_slot(self, SELF)?;
        let address = Rc::as_ptr(declaration).addr() as i64;
        let declarations = &self.events().proxies.declarations;
        declarations.borrow_mut().entry(address).or_insert_with(|| declaration.clone());
        let kind = if declaration.role == Role::Single { Kind::Single } else { Kind::Multicast };
        let proxy = self.push_proxy_block(kind, DECLARATION)?;
        self.push_copy(SELF)?;
        self.set_user_value(proxy, OBJECT);
        self.push_integer(address)?;
        self.set_user_value(proxy, DECLARATION);
        Ok(())
    }

    fn target_at(&mut self, at: StackIndex, kinds: &[Kind]) -> Result<Option<Target>> {
        if !self.is_proxy(at, kinds) {
            return Ok(None);
        }
        let mut lua = self.guard();
        let (userdata, address) = (lua.slot(1), lua.integer_user_value(at, DECLARATION)?);
        let declaration = lua.events().proxies.declarations.borrow().get(&address).cloned();
        lua.push_user_value(at, OBJECT)?;
        let found = lua.object_at(userdata)?.zip(declaration);
        Ok(found.map(|((object, class), declaration)| Target { object, class, declaration }))
    }

    fn run_method(
        &mut self,
        name: &str,
        kinds: &[Kind],
        body: fn(&mut Lua, &Target) -> Result<usize>,
    ) -> Result<usize> {
        let Some(target) = self.target_at(SELF, kinds)? else {
            return Err(self.wrong_self(kinds[0], name));
        };
        self.ownership_of(target.object)
            .and_then(|_| body(self, &target))
            .map_err(|error| target.blame(name, error))
    }

    /// The listener that the running method's arguments describe.
    fn candidate_in_arguments(&mut self) -> Result<Candidate> {
        match self.type_at(FIRST) {
            LuaType::Function => self.candidate(None, FIRST),
            _ => {
                // Otherwise a missing callee's slot would be filled by what `candidate` pushes.
                while self.next_slot() <= SECOND {
                    self.push_nil()?;
                }
                self.candidate(Some(FIRST), SECOND)
            }
        }
    }

    /// Converts the running method's arguments into a buffer, and runs `body` on that.
    fn with_arguments(
        &mut self,
        target: &Target,
        body: impl FnOnce(&mut Lua, &mut ParamBuffer) -> Result<usize>,
    ) -> Result<usize> {
        for (param, position) in target.declaration.params().zip(FIRST.get()..) {
            let at = StackIndex::new(position);
            let Some(fallback) = param.default.as_ref().filter(|_| self.is_nil_at(at)) else {
                continue;
            };
            while self.next_slot() <= at {
                self.push_nil()?;
            }
            fallback(self)?;
            self.replace(at);
        }
        // The userdata keeps the object alive as the delegate did, and serves as a `Mode::This`.
        self.push_user_value(SELF, OBJECT)?;
        self.replace(SELF);
        let signature = target.declaration.signature.as_ref().map_err(Error::clone)?;
        signature.with_buffer(|buffer| {
            self.fill_buffer(buffer, skipped_by(buffer))?;
            body(self, buffer)
        })
    }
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

fn add(lua: &mut Lua, target: &Target) -> Result<usize> {
    let candidate = lua.candidate_in_arguments()?;
    if let Some(owner) = candidate.identity.0.object() {
        let class = lua.class_meta(owner).map_err(|error| error.in_argument(FIRST.get()))?;
        if candidate.identity.0.is_weak() && candidate.weak_owner.is_none() {
            return Err(Error::released(&class.name).in_argument(FIRST.get()));
        }
    }
    if lua.type_at(candidate.callee) == LuaType::String {
        match candidate.identity.0.object() {
            Some(owner) => lua.push_object(owner)?,
            None => lua.push_copy(FIRST)?,
        }
        lua.push_method(lua.top(), SECOND).map_err(|error| error.in_argument(SECOND.get()))?;
    }
    // Made first, so that nothing can fail once the listener is in.
    let userdata = lua.push_proxy_block(Kind::Subscription, WORDS as u8)?;
    lua.ensure(1)?;
    let subscription =
        lua.add_listener(target.delegate(), &[target.declaration.role], candidate)?;
    for (word, n) in subscription.to_words().into_iter().zip(1..) {
        lua.push_integer(word)?;
        lua.set_user_value(userdata, n);
    }
    Ok(1)
}

fn remove(lua: &mut Lua, target: &Target) -> Result<usize> {
    let candidate = lua.candidate_in_arguments()?;
    if let Some(list) = lua.find_list(target.object, target.declaration.name.number())
        && let Some(serial) = lua.find_listener(&list, &candidate.identity)?
    {
        lua.remove(&list, serial);
    }
    Ok(0)
}

fn clear(lua: &mut Lua, target: &Target) -> Result<usize> {
    lua.clear_listeners(target.object, &target.declaration.name).map(|()| 0)
}

fn is_bound(lua: &mut Lua, target: &Target) -> Result<usize> {
    let Declaration { name, role, .. } = &*target.declaration;
    lua.has_listener(target.object, name, &[*role])?.push_onto(lua).map(|()| 1)
}

fn length(lua: &mut Lua, target: &Target) -> Result<usize> {
    lua.count_listeners(target.object, &target.declaration.name)?.push_onto(lua).map(|()| 1)
}

fn broadcast(lua: &mut Lua, target: &Target) -> Result<usize> {
    lua.with_arguments(target, |lua, buffer| {
        lua.broadcast_params(target.object, &target.declaration.name, buffer).map(|()| 0)
    })
}

fn execute(lua: &mut Lua, target: &Target) -> Result<usize> {
    lua.with_arguments(target, |lua, buffer| {
        let arguments = lua.stack_height();
        let Some(first) = lua.call_single(target.delegate(), |lua| lua.push_inputs(buffer))? else {
            return Ok(0);
        };
        if let Some(relay) = target.declaration.relay {
            return relay(lua, first).map(|()| lua.next_slot().get() - first.get());
        }
        lua.read_outputs(buffer, first)?;
        lua.truncate(arguments);
        lua.return_buffer(buffer, skipped_by(buffer), arguments)
    })
}

fn equal(lua: &mut Lua) -> Result<usize> {
    let kinds = [Kind::Multicast, Kind::Single];
    let pair = lua.target_at(SELF, &kinds)?.zip(lua.target_at(FIRST, &kinds)?);
    let same = |(a, b): (Target, Target)| {
        a.object == b.object && Rc::ptr_eq(&a.declaration, &b.declaration)
    };
    pair.is_some_and(same).push_onto(lua).map(|()| 1)
}

fn cancel(lua: &mut Lua) -> Result<usize> {
    if !lua.is_proxy(SELF, &[Kind::Subscription]) {
        return Err(lua.wrong_self(Kind::Subscription, "Cancel"));
    }
    let mut words = [0; WORDS];
    for (word, n) in words.iter_mut().zip(1..) {
        *word = lua.integer_user_value(SELF, n)?;
    }
    Subscription::from_words(words).cancel(lua);
    Ok(0)
}
