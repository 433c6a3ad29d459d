//! The members of reflected types: their fields, and those of an enum's variants.
//!
//! A tuple's fields have numbers for keys, and an enum's depend on its variant. So each is a hidden
//! property, with a name such as `[1]` or `Say.text`, and the type's operators lead to that.

use std::rc::Rc;

use bevy_reflect::TypeInfo;

use super::functions::{constructor, on_stack};
use super::handle::{Form, Handle};
use super::parts::{Field, field_of, fields, variant_of};
use super::read::{field_at, unknown_field, value_at};
use super::registry::Registry;
use crate::error::{Error, Result};
use crate::object::{KEY, SELF, VALUE};
use crate::reflect::{FunctionDef, Member, Operator, PropertyDef, Type, TypeDef};
use crate::value::{Push, Shape};
use crate::vm::{Lua, c_function, push_callable};

/// `ty` describes the handles of `info`.
pub(super) fn definition(registry: &Rc<Registry>, info: &'static TypeInfo, ty: &Type) -> TypeDef {
    let mut def = TypeDef::of_handles(ty.clone()).constructor(constructor(registry, info));
    let all = variants(info).flat_map(|variant| fields(info, variant));
    let names: Vec<_> = all.filter_map(|field| field.name).collect();
    // On a value, a field hides a function of its name.
    let (hidden, functions): (Vec<_>, Vec<_>) =
        registry.functions_of(Some(info)).into_iter().partition(|it| names.contains(&it.name()));
    let has_own_variant = functions.iter().any(|it| it.name() == "Variant");
    def = functions.into_iter().fold(def, TypeDef::function);
    def.only_on_type = hidden.clone();
    match info {
        TypeInfo::Struct(_) => (fields(info, None).into_iter().enumerate())
            .fold(def, |def, (index, field)| {
                def.property(property(registry, info, None, index, field))
            }),
        TypeInfo::Enum(_) if !has_own_variant => {
            let mut variant =
                on_stack("Variant", 1, Shape::String, move |lua| variant_name(lua, info));
            variant.is_method = true;
            let variant = variant.with_doc("The name of the variant.");
            with_hidden_fields(registry, info, def.function(variant), hidden)
        }
        TypeInfo::Enum(_) | TypeInfo::Tuple(_) | TypeInfo::TupleStruct(_) => {
            with_hidden_fields(registry, info, def, hidden)
        }
        _ => def,
    }
}

/// Each variant of an enum, or `None` for any other type.
fn variants(info: &TypeInfo) -> impl Iterator<Item = Option<usize>> {
    let count = info.as_enum().ok().map(|it| it.variant_len());
    (0..count.unwrap_or(1)).map(move |index| count.map(|_| index))
}

fn name_of_variant(info: &TypeInfo, variant: Option<usize>) -> Option<&'static str> {
    Some(info.as_enum().ok()?.variant_at(variant?)?.name())
}

fn property_name(info: &TypeInfo, variant: Option<usize>, index: usize, field: Field) -> String {
    match (name_of_variant(info, variant), field.name) {
        (Some(variant), Some(name)) => format!("{variant}.{name}"),
        (None, Some(name)) => name.into(),
        (variant, None) => format!("{}[{}]", variant.unwrap_or_default(), index + 1),
    }
}

fn property(
    registry: &Registry,
    info: &TypeInfo,
    variant: Option<usize>,
    index: usize,
    field: Field,
) -> PropertyDef {
    let (name, form): (_, Form) =
        (property_name(info, variant, index, field), registry.form_of_part(field.ty, field.info));
    let ty = form.ty.clone();
    // SAFETY: the property goes only into a type of handles. `walk` gives a value of its form that
    // the handle's value holds, or null.
    unsafe {
        PropertyDef::walked(name, ty, move |owner, is_shared| {
            Handle::at(owner).walk(is_shared, &form, |whole| match variant {
                Some(_) if variant_of(whole.get()) != variant => None,
                _ => field_of(whole, index),
            })
        })
    }
}

fn with_hidden_fields(
    registry: &Rc<Registry>,
    info: &'static TypeInfo,
    def: TypeDef,
    hidden: Vec<FunctionDef>,
) -> TypeDef {
    let registry = registry.clone();
    let resolve = move |name: &str| {
        let mut all = variants(info).flat_map(|variant| {
            fields(info, variant).into_iter().enumerate().map(move |(n, it)| (variant, n, it))
        });
        let found = all.find(|&(variant, n, field)| property_name(info, variant, n, field) == name);
        Ok(found
            .map(|(variant, n, it)| Member::Property(property(&registry, info, variant, n, it))))
    };
    let index = move |lua: &mut Lua| {
        let function = hidden.iter().find(|it| lua.bytes_at(KEY) == Some(it.name().as_bytes()));
        match (push_property_name(lua, info)?, function) {
            (true, _) => lua.index(SELF).map(|()| 1),
            (false, Some(it)) => {
                push_callable(lua, it.callable(it.name().into(), false)).map(|()| 1)
            }
            (false, None) => Err(unknown_field(lua, info, KEY)),
        }
    };
    let new_index = move |lua: &mut Lua| match push_property_name(lua, info)? {
        true => lua.push_copy(VALUE).and_then(|()| lua.assign(SELF)).map(|()| 0),
        false => Err(unknown_field(lua, info, KEY)),
    };
    let pairs = |lua: &mut Lua| {
        lua.push_function(c_function(next_field)).and_then(|()| lua.push_copy(SELF)).map(|()| 2)
    };
    def.resolver(resolve)
        .operator(Operator::Index, on_stack("index", 2, Shape::Any, index))
        .operator(Operator::NewIndex, on_stack("assign", 3, Shape::Any, new_index))
        .operator(Operator::Pairs, on_stack("pairs", 1, Shape::Any, pairs))
}

/// The variant that the value at [`SELF`] has now, if it is an enum.
fn current_variant(lua: &mut Lua, info: &TypeInfo) -> Result<Option<usize>> {
    let this = value_at(lua, SELF).filter(|it| it.is(info.type_id()));
    let this = this.ok_or_else(|| lua.mismatch(info.ty().short_path(), SELF).in_argument(1))?;
    this.read(lua, |value| Ok(variant_of(value)))
}

fn variant_name(lua: &mut Lua, info: &TypeInfo) -> Result<usize> {
    let name = name_of_variant(info, current_variant(lua, info)?);
    name.ok_or_else(|| Error::usage("the value is no variant of its type"))?
        .push_onto(lua)
        .map(|()| 1)
}

/// Pushes the name of the property that [`KEY`] stands for just now, if there is one.
fn push_property_name(lua: &mut Lua, info: &TypeInfo) -> Result<bool> {
    let variant = current_variant(lua, info)?;
    let fields = fields(info, variant);
    let Some(index) = field_at(lua, &fields, KEY) else { return Ok(false) };
    property_name(info, variant, index, fields[index]).push_onto(lua).map(|()| true)
}

/// Gives the field that follows [`KEY`]. Those that are nil are left out.
fn next_field(lua: &mut Lua) -> Result<usize> {
    lua.pad_to(KEY)?;
    let this = value_at(lua, SELF).ok_or_else(|| lua.mismatch("a reflected value", SELF))?;
    let fields = this.read(lua, |it| Ok(fields(super::parts::info_of(it)?, variant_of(it))))?;
    let first = match lua.is_nil_at(KEY) {
        true => 0,
        false => field_at(lua, &fields, KEY).map_or(fields.len(), |index| index + 1),
    };
    for (index, field) in fields.iter().enumerate().skip(first) {
        lua.truncate(SELF.get());
        field.push_key(lua, index)?;
        lua.push_copy(KEY)?;
        lua.index(SELF)?;
        if !lua.is_nil_at(lua.top()) {
            return Ok(2);
        }
    }
    Ok(0)
}
