//! Reads the spelling of a type, such as `map<text, array<Vec3>>`.

use std::cell::OnceCell;
use std::rc::Rc;

use lua_bridge::{LightUserdata, Mode, Obj, ParamDef, Result, Shape, Signature, Type};

use super::array::embedded_array;
use super::map::{Entries, embedded_map};
use super::storage::EmbeddedStorage;
use super::string::embedded_string;
use crate::context::Context;
use crate::input::malformed;
use crate::value::{OwnedValue, lb_value};

/// What the ready-made containers need to know of a type.
pub(crate) enum Form {
    /// Equal values have equal bytes.
    Discrete,
    /// An `lb_string`.
    String,
    /// With the offsets and types of the fields that the bridge manages, unless the host does.
    Struct(Option<Vec<(usize, Type)>>),
    /// An `lb_array`.
    Array(Rc<CType>),
    /// An `lb_map`.
    Map(Entries),
    Other,
}

/// The type of a C value.
pub(crate) struct CType {
    pub ty: Type,
    /// Whether zeros and `memcpy` would not do.
    pub is_managed: bool,
    pub form: Form,
    alone: OnceCell<Signature>,
}

impl CType {
    pub fn new(ty: Type, is_managed: bool, form: Form) -> Self {
        Self { ty, is_managed, form, alone: OnceCell::new() }
    }

    /// The signature whose one parameter is of this type.
    pub fn alone(&self) -> Result<Signature> {
        if let Some(signature) = self.alone.get() {
            return Ok(signature.clone());
        }
        let signature = Signature::new([ParamDef::new("value", self.ty.clone(), Mode::In)])?;
        Ok(self.alone.get_or_init(|| signature).clone())
    }

    /// Whether both describe one C type. They may be of different envs.
    pub fn is_like(&self, other: &Self) -> bool {
        self.ty.name() == other.ty.name() && self.ty.layout() == other.ty.layout()
    }
}

fn any(name: &str, shape: Shape) -> CType {
    // SAFETY: the storage is that of an `lb_value`. The first closure reads one and duplicates its
    // handle. The second writes one, moves the handle into it, and cannot fail.
    let ty = unsafe {
        Type::raw_plain(
            name,
            shape,
            EmbeddedStorage::<lb_value>::new(),
            |at| OwnedValue(at.cast::<lb_value>().read().retained()),
            |at, value: OwnedValue| {
                at.cast::<lb_value>().write(value.into_raw());
                Ok(())
            },
        )
    };
    CType::new(ty, true, Form::Other)
}

pub(super) fn built_in(name: &str) -> Option<CType> {
    let (ty, form) = match name {
        "bool" => (Type::of::<bool>(), Form::Discrete),
        "i8" => (Type::of::<i8>(), Form::Discrete),
        "i16" => (Type::of::<i16>(), Form::Discrete),
        "i32" => (Type::of::<i32>(), Form::Discrete),
        "i64" => (Type::of::<i64>(), Form::Discrete),
        "u8" => (Type::of::<u8>(), Form::Discrete),
        "u16" => (Type::of::<u16>(), Form::Discrete),
        "u32" => (Type::of::<u32>(), Form::Discrete),
        "u64" => (Type::of::<u64>(), Form::Discrete),
        "f32" => (Type::of::<f32>(), Form::Other),
        "f64" => (Type::of::<f64>(), Form::Other),
        "pointer" => (Type::of::<LightUserdata>(), Form::Discrete),
        "object" => (Type::of::<Obj>(), Form::Discrete),
        "text" | "bytes" => (embedded_string(name, name == "text"), Form::String),
        "any" => return Some(any(name, Shape::Any)),
        _ => return None,
    };
    Some(CType::new(ty, matches!(form, Form::String), form))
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
    let mistake = || malformed("the name is empty, or has spaces or punctuation");
    is_name(name).then_some(()).ok_or_else(mistake)
}

impl Context {
    /// Builds a type from a composite spelling that has no spaces.
    pub(super) fn compose(self: &Rc<Self>, spelling: &str) -> Result<CType> {
        let nonsense = || malformed(format_args!("'{spelling}' does not spell a type"));
        if spelling.ends_with(']') {
            // As in C, the first length is the outermost.
            let tail = spelling.rfind('>').unwrap_or(0);
            let (base, lengths) =
                spelling.split_at(tail + spelling[tail..].find('[').ok_or_else(nonsense)?);
            let (count, inner) = lengths[1..].split_once(']').ok_or_else(nonsense)?;
            let count = count.parse().map_err(|_| nonsense())?;
            if !inner.is_empty() && !inner.starts_with('[') {
                return Err(nonsense());
            }
            let element = self.c_type(&[base, inner].concat())?;
            let ty = Type::fixed_array(element.ty.clone(), count)?;
            return Ok(CType::new(ty, element.is_managed, Form::Other));
        }
        let (plain, is_optional) =
            spelling.strip_suffix('?').map_or((spelling, false), |it| (it, true));
        match plain.strip_suffix('>').and_then(|it| it.split_once('<')).ok_or_else(nonsense)? {
            ("object", class) if is_name(class) => {
                Ok(CType::new(Type::object(class, is_optional), false, Form::Discrete))
            }
            _ if is_optional => Err(nonsense()),
            ("any", shown) if is_name(shown) => Ok(any(shown, Shape::Named(shown.into()))),
            ("array", element) => self.c_type(element).map(embedded_array),
            ("set", key) => embedded_map(self.c_type(key)?, None),
            ("map", pair) => {
                let (key, value) = split_pair(pair).ok_or_else(nonsense)?;
                embedded_map(self.c_type(key)?, Some(self.c_type(value)?))
            }
            _ => Err(nonsense()),
        }
    }
}
