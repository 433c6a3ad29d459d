//! Chooses among the overloads of a function.
//!
//! Shapes rank the overloads, at no cost but a look at each argument. Only where that leaves several
//! are the arguments converted on trial, which tells a `u8` from an `i64`, or one table from another.
//! The ranking is remembered, so that most calls go straight to the leaf of the nearest overload.

use std::cell::Cell;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::object::KEY;
use crate::object::objects::convert::object_and_class_at;
use crate::object::types::catalog::meta_of_shape;
use crate::object::types::meta::{Meta, typed_block};
use crate::reflect::{Category, FunctionDef, Kind, ParamInfo, TypeKey};
use crate::value::{Function, Mode, Shape, TableShape, function_from, is_nothing_at};
use crate::vm::{
    At, Callable, Lua, LuaType, Next, PEEKED_ARGUMENTS, StackIndex, block_at, peek_instance_id,
};

/// How far an argument is from what a parameter asks for. The overload with the lowest sum wins.
type Distance = usize;

const EXACT: Distance = 0;
/// A parameter is left off, a variadic one takes the argument, or a class is one step from its base.
const NEAR: Distance = 1;
/// An integer for a float or an enum, or the reverse.
const OTHER_NUMBER: Distance = 4;
/// A table or a name that has to be converted, or an object where any will do.
const CONVERTED: Distance = 128;
/// The shape does not say what the parameter takes.
const UNKNOWN: Distance = 256;
const NIL_AS_FALSE: Distance = 8192;

impl FunctionDef {
    /// The code to push, with the `label` that its errors show. With `native` it skips overrides.
    pub(crate) fn callable(&self, label: String, native: bool) -> Callable {
        if !self.is_overloaded() {
            return self.own_callable(label, native);
        }
        let each = self.overloads().map(|it| it.own_callable(label.clone(), native)).collect();
        let (all, memory) = (self.clone(), Rc::new(Memory::default()));
        let remembered = memory.clone();
        let peek = move |lua: &Lua, arguments: &[At]| remembered.recall(types_of(lua, arguments)?);
        let dispatch = move |lua: &mut Lua| choose(lua, &all, &memory).map(Next::Call);
        Callable::forwarding_by(each, dispatch, Some(peek)).named(label)
    }
}

impl Lua {
    /// Makes a Lua function of a descriptor, to store wherever the host likes.
    pub fn create_function_from(&mut self, def: &FunctionDef) -> Result<Function> {
        def.check()?;
        function_from(self, def.callable(def.name().into(), false))
    }
}

/// The index of the overload that takes the running call's arguments best.
fn choose(lua: &mut Lua, def: &FunctionDef, memory: &Memory) -> Result<usize> {
    let candidates = rank(lua, def)?;
    if let Some(&(_, nearest, _)) = candidates.first() {
        memory.note(lua, nearest);
    }
    match &candidates[..] {
        // It needs no trial, and gives a more exact error.
        [(_, only, _)] => Ok(*only),
        all => all
            .iter()
            .find(|it| converts(lua, it.2))
            .map(|it| it.1)
            .ok_or_else(|| no_match(lua, def)),
    }
}

/// Whether any overload takes the running call's arguments.
pub(crate) fn takes_all(lua: &mut Lua, def: &FunctionDef) -> Result<bool> {
    Ok(rank(lua, def)?.iter().any(|it| converts(lua, it.2)))
}

/// Overloads, each with its distance and its index, the nearest first.
type Ranking<'a> = SmallVec<[(Distance, usize, &'a FunctionDef); 4]>;

/// The overloads whose shapes fit.
fn rank<'a>(lua: &mut Lua, def: &'a FunctionDef) -> Result<Ranking<'a>> {
    lua.check_value_count()?;
    let given = (1..=lua.stack_height()).rfind(|&at| !lua.is_nil_at(StackIndex::new(at)));
    let mut candidates = Ranking::new();
    for (index, overload) in def.overloads().enumerate() {
        let distance = distance_of_all(lua, overload.params(), given.unwrap_or(0))?;
        candidates.extend(distance.map(|distance| (distance, index, overload)));
    }
    let rounds = |param: &&ParamInfo| param.trial.as_ref().is_some_and(|it| it.rounds);
    candidates.sort_unstable_by_key(|&(distance, index, overload)| {
        (distance, overload.params().iter().filter(rounds).count(), index)
    });
    Ok(candidates)
}

fn converts(lua: &mut Lua, overload: &FunctionDef) -> bool {
    overload.params().iter().zip(1..).all(|(it, at)| passes_trial(lua, it, StackIndex::new(at)))
}

/// The types of a few arguments, as far as [`distance`] tells them apart. It is never 0.
type Types = u128;

/// The nearest overload for the types that recent calls had.
#[derive(Default)]
struct Memory {
    known: [Cell<(Types, usize)>; 6],
    oldest: Cell<usize>,
}

impl Memory {
    #[inline]
    fn recall(&self, types: Types) -> Option<usize> {
        self.known.iter().map(Cell::get).find(|it| it.0 == types).map(|it| it.1)
    }

    fn note(&self, lua: &Lua, nearest: usize) {
        let slots: [_; PEEKED_ARGUMENTS] = std::array::from_fn(|it| StackIndex::new(it + 1).into());
        let types = slots.get(..lua.stack_height()).and_then(|all| types_of(lua, all));
        if let Some(types) = types.filter(|&it| self.recall(it).is_none()) {
            let place = self.oldest.replace((self.oldest.get() + 1) % self.known.len());
            self.known[place].set((types, nearest));
        }
    }
}

/// `None` if the distance of an argument depends on more than its type.
#[inline]
fn types_of(lua: &Lua, arguments: &[At]) -> Option<Types> {
    arguments.iter().try_fold(1, |types: Types, &at| {
        let code = match lua.type_at(at) {
            LuaType::Number if lua.integer_at(at).is_some() => 1 << 16,
            LuaType::Userdata => 2 << 16 | u32::from(block_at(lua, at)?.kind().0),
            LuaType::Table => 3 << 16 | u32::from(peek_instance_id(lua, at)?.0.0),
            LuaType::LightUserdata => return None,
            other => other as u8 as u32,
        };
        Some(types << 24 | Types::from(code))
    })
}

/// Whether an overload of `Index` or `NewIndex` takes the key of the running metamethod.
pub(crate) fn takes_key(lua: &mut Lua, def: &FunctionDef) -> Result<bool> {
    for overload in def.overloads() {
        let Some(key) = overload.params().get(1) else { return Ok(true) };
        if distance(lua, key.shape(), KEY)?.is_some() && passes_trial(lua, key, KEY) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// False only if the argument does not fit. The real call reports any other failure.
fn passes_trial(lua: &mut Lua, param: &ParamInfo, at: StackIndex) -> bool {
    let is_left_off = lua.is_nil_at(at) && (param.has_default() || param.mode() == Mode::Out);
    let trial = param.trial.as_ref().filter(|_| !is_left_off);
    let failure = trial.and_then(|it| (it.convert)(lua, at).err());
    !failure.is_some_and(|it| it.is_refusal())
}

fn distance_of_all(lua: &mut Lua, params: &[ParamInfo], given: usize) -> Result<Option<Distance>> {
    let is_variadic = |param: &&ParamInfo| matches!(param.shape(), Shape::Variadic(_));
    let rest = params.last().filter(is_variadic);
    let named = params.len() - usize::from(rest.is_some());
    let mut sum = if rest.is_some() { NEAR } else { EXACT };
    for index in 0..given.max(named) {
        let Some(param) = params.get(index).or(rest) else { return Ok(None) };
        let at = StackIndex::new(index + 1);
        let is_left_off = lua.is_nil_at(at) && (param.has_default() || param.mode() == Mode::Out);
        let found = if is_left_off { Some(NEAR) } else { distance(lua, param.shape(), at)? };
        let Some(found) = found else { return Ok(None) };
        sum = sum.saturating_add(found);
    }
    Ok(Some(sum))
}

/// `None` if a parameter of this shape cannot take the argument.
fn distance(lua: &mut Lua, shape: &Shape, at: StackIndex) -> Result<Option<Distance>> {
    let (kind, is_integer) = (lua.type_at(at), lua.integer_at(at).is_some());
    let exactly = |wanted| (kind == wanted).then_some(EXACT);
    Ok(match shape {
        Shape::Integer if is_integer => Some(EXACT),
        Shape::Integer => exactly(LuaType::Number).and(Some(OTHER_NUMBER)),
        Shape::Number if is_integer => Some(OTHER_NUMBER),
        Shape::Number => exactly(LuaType::Number),
        Shape::Boolean if kind.is_nil() => Some(NIL_AS_FALSE),
        Shape::Boolean => exactly(LuaType::Boolean),
        Shape::String => exactly(LuaType::String),
        Shape::Function | Shape::Iterator(_) => exactly(LuaType::Function),
        Shape::Thread => exactly(LuaType::Thread),
        Shape::LightUserdata => exactly(LuaType::LightUserdata),
        Shape::Table => exactly(LuaType::Table).and(Some(CONVERTED + NEAR)),
        Shape::Userdata => exactly(LuaType::Userdata).and(Some(CONVERTED + NEAR)),
        Shape::Object => object_and_class_at(lua, at)?.and(Some(CONVERTED)),
        Shape::Optional(_) if is_nothing_at(lua, at) => Some(NEAR),
        Shape::Optional(inner) | Shape::Variadic(inner) => distance(lua, inner, at)?,
        Shape::Array(_) | Shape::Tuple(_) | Shape::Map(..) | Shape::Set(_) => {
            match typed_block(lua, at) {
                Some((_, meta)) => container_distance(&meta, shape),
                None => plain_table_distance(lua, at)?,
            }
        }
        Shape::Named(_) | Shape::Rust(_) => host_type_distance(lua, shape, at)?,
        _ => Some(UNKNOWN),
    })
}

fn container_distance(meta: &Meta, shape: &Shape) -> Option<Distance> {
    let ty = meta.value_type.as_ref().filter(|ty| !matches!(ty.kind(), Kind::Struct))?;
    Some(if ty.shape() == shape { EXACT } else { CONVERTED })
}

fn plain_table_distance(lua: &mut Lua, at: StackIndex) -> Result<Option<Distance>> {
    let is_plain = lua.type_at(at) == LuaType::Table && object_and_class_at(lua, at)?.is_none();
    Ok(is_plain.then_some(CONVERTED))
}

fn host_type_distance(lua: &mut Lua, shape: &Shape, at: StackIndex) -> Result<Option<Distance>> {
    let own = match typed_block(lua, at) {
        Some((_, meta)) => Some(meta),
        None => object_and_class_at(lua, at)?.map(|(_, class)| class),
    };
    let is_wanted = |meta: &Meta| match shape {
        Shape::Rust(id) => meta.key == TypeKey::Rust(*id),
        _ => matches!(shape, Shape::Named(name) if *name == meta.name),
    };
    if let Some(steps) = own.and_then(|own| own.ancestors().position(|it| is_wanted(it.0))) {
        return Ok(Some(steps * NEAR));
    }
    Ok(match (meta_of_shape(lua, shape)?.and_then(|meta| meta.category), lua.type_at(at)) {
        (Some(Category::Struct), _) => plain_table_distance(lua, at)?,
        (Some(Category::Enum), LuaType::Number) => Some(OTHER_NUMBER),
        (Some(Category::Enum), LuaType::String) => Some(CONVERTED),
        (Some(_), _) => None,
        // A type with conversions of its own, such as a derived table.
        (None, _) => Some(CONVERTED),
    })
}

#[cold]
fn no_match(lua: &mut Lua, def: &FunctionDef) -> Error {
    const MOST_SHOWN: usize = 17;
    let mut given = Vec::new();
    for at in (1..=lua.stack_height().min(MOST_SHOWN)).map(StackIndex::new) {
        given.push(if lua.integer_at(at).is_some() {
            "integer".into()
        } else {
            lua.type_name_at(at)
        });
    }
    given.extend((lua.stack_height() > MOST_SHOWN).then(|| "...".into()));
    let signatures: Vec<_> = def.overloads().map(|overload| signature(lua, overload)).collect();
    let (given, signatures) = (given.join(", "), signatures.join(" or "));
    Error::conversion(format!("no overload takes ({given}); expected {signatures}"))
}

/// Such as `(self: Vec2, by?: number)`.
fn signature(lua: &mut Lua, def: &FunctionDef) -> String {
    let mut show = |param: &ParamInfo| match (param.name(), param.has_default()) {
        ("", _) => shape_name(lua, param.shape()),
        (name, true) => format!("{name}?: {}", shape_name(lua, param.shape())),
        (name, false) => format!("{name}: {}", shape_name(lua, param.shape())),
    };
    format!("({})", def.params().iter().map(&mut show).collect::<Vec<_>>().join(", "))
}

fn shape_name(lua: &mut Lua, shape: &Shape) -> String {
    match shape {
        Shape::Named(name) => name.clone(),
        Shape::Rust(id) => match meta_of_shape(lua, shape) {
            Ok(Some(meta)) => meta.name.clone(),
            _ => inventory::iter::<TableShape>()
                .find(|it| (it.id)() == *id)
                .map_or("value", |it| it.name)
                .into(),
        },
        Shape::Optional(inner) => format!("{}?", shape_name(lua, inner)),
        Shape::Array(inner) => format!("{}[]", shape_name(lua, inner)),
        Shape::Variadic(inner) => format!("{}...", shape_name(lua, inner)),
        Shape::Set(key) => format!("set<{}>", shape_name(lua, key)),
        Shape::Map(key, value) => {
            format!("map<{}, {}>", shape_name(lua, key), shape_name(lua, value))
        }
        Shape::Tuple(parts) => format!(
            "{{{}}}",
            parts.iter().map(|it| shape_name(lua, it)).collect::<Vec<_>>().join(", ")
        ),
        // The name of the variant.
        other => format!("{other:?}").split(['(', ' ']).take(1).map(str::to_lowercase).collect(),
    }
}
