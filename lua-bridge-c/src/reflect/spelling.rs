//! Reads the spelling of a type, such as `map<text, array<Vec3>>`.

use std::rc::Rc;

use lua_bridge::native::reference_type;
use lua_bridge::{Error, LightUserdata, Obj, Result, Shape, Type};

use crate::builtin::{builtin_array, builtin_map, builtin_string};
use crate::c_type::{CType, Repr};
use crate::context::Context;
use crate::input::malformed;
use crate::owning::{Owned, OwningStorage};
use crate::value::{OwnedValue, lb_value};

/// How deep types may lie within each other.
pub(super) const MAX_NESTING: usize = 32;

fn any(name: &str, shape: Shape) -> CType {
    // SAFETY: the storage is that of an `lb_value`. The first closure reads one and duplicates its
    // handle. The second writes one, moves the handle into it, and cannot fail.
    let ty = unsafe {
        Type::raw_plain(
            name,
            shape,
            OwningStorage::<lb_value>::new(),
            |at| Owned(at.cast::<lb_value>().read().retained()),
            |at, value: OwnedValue| {
                at.cast::<lb_value>().write(value.into_inner());
                Ok(())
            },
        )
    };
    CType::new(ty, true, Repr::Other)
}

pub(super) fn parse_simple(name: &str) -> Option<CType> {
    let (ty, repr) = match name {
        "bool" => (Type::of::<bool>(), Repr::BitwiseEq),
        "i8" => (Type::of::<i8>(), Repr::BitwiseEq),
        "i16" => (Type::of::<i16>(), Repr::BitwiseEq),
        "i32" => (Type::of::<i32>(), Repr::BitwiseEq),
        "i64" => (Type::of::<i64>(), Repr::BitwiseEq),
        "u8" => (Type::of::<u8>(), Repr::BitwiseEq),
        "u16" => (Type::of::<u16>(), Repr::BitwiseEq),
        "u32" => (Type::of::<u32>(), Repr::BitwiseEq),
        "u64" => (Type::of::<u64>(), Repr::BitwiseEq),
        "f32" => (Type::of::<f32>(), Repr::Other),
        "f64" => (Type::of::<f64>(), Repr::Other),
        "pointer" => (Type::of::<LightUserdata>(), Repr::BitwiseEq),
        "object" => (Type::of::<Obj>(), Repr::BitwiseEq),
        "text" | "bytes" => (builtin_string(name, name == "text"), Repr::String),
        "any" => return Some(any(name, Shape::Any)),
        _ => return None,
    };
    Some(CType::new(ty, matches!(repr, Repr::String), repr))
}

/// Splits `K, V` at the comma that is outside all brackets.
fn split_pair(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    text.split_once(|letter| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        letter == ',' && depth == 0
    })
}

pub(super) fn is_composite(spelling: &str) -> bool {
    spelling.contains(['<', '>', '[', ']', ',', '?', ' '])
}

/// Whether a spelling could name a type so.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !is_composite(name)
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let invalid = || malformed("the name is empty, or has spaces or punctuation");
    is_name(name).then_some(()).ok_or_else(invalid)
}

/// What editors show for a spelling with no spaces, in which a name may be a class's, and anything
/// may be optional.
pub(super) fn shape_of(shown: &str, depth: usize) -> Option<Shape> {
    let inner = |part| shape_of(part, depth + 1).map(Box::new);
    if depth > MAX_NESTING {
        return None;
    } else if let Some(plain) = shown.strip_suffix('?') {
        return inner(plain).map(Shape::Optional);
    }
    match shown.strip_suffix('>').and_then(|it| it.split_once('<')) {
        Some(("array", element)) => inner(element).map(Shape::Array),
        Some(("set", key)) => inner(key).map(Shape::Set),
        Some(("map", pair)) => {
            split_pair(pair).and_then(|(key, value)| Some(Shape::Map(inner(key)?, inner(value)?)))
        }
        None if shown == "function" => Some(Shape::Function),
        None if shown == "table" => Some(Shape::Table),
        None if is_name(shown) => {
            Some(parse_simple(shown).map_or(Shape::Named(shown.into()), |it| it.ty.shape().clone()))
        }
        _ => None,
    }
}

/// Builds a type from a composite spelling that has no spaces.
pub(super) fn parse_composite(context: &Rc<Context>, spelling: &str) -> Result<CType> {
    let invalid = || malformed(format_args!("'{spelling}' does not spell a type"));
    if spelling.ends_with(']') {
        // As in C, the first length is the outermost.
        let tail = spelling.rfind('>').unwrap_or(0);
        let (base, lengths) =
            spelling.split_at(tail + spelling[tail..].find('[').ok_or_else(invalid)?);
        let (count, inner) = lengths[1..].split_once(']').ok_or_else(invalid)?;
        let count = count.parse().map_err(|_| invalid())?;
        if !inner.is_empty() && !inner.starts_with('[') {
            return Err(invalid());
        }
        let element = context.stored_type(&[base, inner].concat())?;
        let ty = Type::fixed_array(element.ty.clone(), count)?;
        return Ok(CType::new(ty, element.is_managed, Repr::Other)
            .with_default(element.has_default)
            .with_plain_bytes(element.is_plain));
    }
    let (plain, is_optional) =
        spelling.strip_suffix('?').map_or((spelling, false), |it| (it, true));
    match plain.strip_suffix('>').and_then(|it| it.split_once('<')).ok_or_else(invalid)? {
        ("object", class) if is_name(class) => {
            Ok(CType::new(Type::object(class, is_optional), false, Repr::BitwiseEq))
        }
        (kind @ ("ref" | "const_ref"), name) if is_name(name) => {
            let ty = reference_type(name, kind == "ref", is_optional);
            Ok(CType::new(ty, true, Repr::Reference))
        }
        _ if is_optional => Err(invalid()),
        ("any", shown) => Ok(any(shown, shape_of(shown, 0).ok_or_else(invalid)?)),
        ("array", element) => context.stored_type(element).map(builtin_array),
        ("set", key) => builtin_map(context.stored_type(key)?, None),
        ("map", pair) => {
            let (key, value) = split_pair(pair).ok_or_else(invalid)?;
            builtin_map(context.stored_type(key)?, Some(context.stored_type(value)?))
        }
        _ => Err(invalid()),
    }
}

pub(super) fn duplicate_name(name: &str) -> Error {
    malformed(format_args!("duplicate name: the host has two things called '{name}'"))
}

/// Makes `name` the spelling of one of the host's types.
pub(super) fn name_type(context: &Context, name: &str, ty: CType) -> Result<()> {
    if context.types.get(name).is_some() || parse_simple(name).is_some() {
        return Err(duplicate_name(name));
    }
    context.types.insert(name, ty);
    Ok(())
}
