//! The text and the parts of Lua's values and the host's.

use crate::error::Result;
use crate::object::{Outline, outline_at};
use crate::script::module_at;
use crate::tools::names::stand_in_name;
use crate::value::{FromLua, Function, Push, Value, with_pushed};
use crate::vm::tools::debugging::host_name_at;
use crate::vm::tools::{Origin, origin_at};
use crate::vm::{Lua, StackIndex, show_value};

/// The most characters of a value's text, and of a key's.
const LONGEST_TEXT: usize = 4000;
const LONGEST_KEY: usize = 200;

/// The most named parts of one value that are listed.
pub const MOST_PARTS: usize = 5000;

/// `container[key]`, as a script does it.
pub fn index(lua: &mut Lua, container: &Value, key: Value) -> Result<Value> {
    with_pushed(lua, container, |lua, container| {
        key.push_onto(lua)?;
        lua.index(container)?;
        Value::from_slot(lua, lua.top())
    })
}

/// `container[key] = value`, as a script does it.
pub fn assign(lua: &mut Lua, container: &Value, key: Value, value: Value) -> Result<()> {
    with_pushed(lua, container, |lua, container| {
        key.push_onto(lua)?;
        value.push_onto(lua)?;
        lua.assign(container)
    })
}

fn cut(mut text: String, longest: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(longest) {
        text.replace_range(end.., "...");
    }
    text
}

/// A value as it would stand in source. Only the host's values are asked for their `__tostring`.
pub fn source_text(lua: &mut Lua, value: &Value) -> Result<String> {
    let text = with_pushed(lua, value, |lua, at| {
        if let Some(bytes) = lua.bytes_at(at).filter(|bytes| bytes.len() > 4 * LONGEST_TEXT) {
            return Ok(format!("{:?}", String::from_utf8_lossy(&bytes[..4 * LONGEST_TEXT])));
        }
        Ok(match origin_at(lua, at)? {
            Some(Origin::Script(source, line)) => {
                format!("{} of {}", stand_in_name(line), source.trim_start_matches(['@', '=']))
            }
            Some(Origin::Native(_)) => host_name_at(lua, at)?
                .map_or_else(|| show_value(lua, at, 0), |it| format!("function {it}")),
            None if matches!(value, Value::Userdata(_)) || outline_at(lua, at)?.is_some() => {
                lua.display(value)?
            }
            None => show_value(lua, at, 1),
        })
    });
    Ok(cut(text?, LONGEST_TEXT))
}

/// A value as part of a message: a string has no quotes, and any `__tostring` is used.
pub fn plain_text(lua: &mut Lua, value: &Value) -> Result<String> {
    match matches!(value, Value::String(_))
        || with_pushed(lua, value, |lua, at| lua.push_metafield(at, "__tostring"))?
    {
        true => Ok(cut(lua.display(value)?, LONGEST_TEXT)),
        false => source_text(lua, value),
    }
}

/// The host's name for a value's type, or else Lua's.
pub fn type_name(lua: &mut Lua, value: &Value) -> Result<String> {
    with_pushed(lua, value, |lua, at| Ok(lua.type_name_at(at)))
}

/// How many elements a table or one of the host's arrays has, or `None` for a value with no parts.
pub fn element_count(lua: &mut Lua, value: &Value) -> Result<Option<usize>> {
    with_pushed(lua, value, |lua, at| {
        Ok(match (value, outline_at(lua, at)?) {
            (Value::Table(_), _) => Some(lua.raw_len_at(at)),
            (_, Some(Outline::Array)) => {
                lua.push_length(at).and_then(|()| usize::from_slot(lua, lua.top())).ok()
            }
            (_, Some(_)) => Some(0),
            (Value::Userdata(_), None) => lua.push_metafield(at, "__pairs")?.then_some(0),
            _ => None,
        })
    })
}

pub fn element(lua: &mut Lua, container: &Value, position: usize) -> Result<Value> {
    match container {
        Value::Table(table) => table.raw_get(lua, position),
        _ => index(lua, container, Value::Integer(position as i64)),
    }
}

/// A part of a value other than its elements.
pub struct Part {
    pub name: String,
    /// `None` if it cannot be assigned.
    pub key: Option<Value>,
    pub value: Result<Value>,
}

/// The fields of a table, the properties of an object or a struct, or the entries of a map or a
/// set. There is one more than [`MOST_PARTS`] if some are left out.
pub fn named_parts(lua: &mut Lua, container: &Value) -> Result<Vec<Part>> {
    let outline = with_pushed(lua, container, outline_at)?;
    let entries = match (container, &outline) {
        (Value::Table(_), _) => with_pushed(lua, container, fields)?,
        (_, Some(Outline::Array | Outline::Properties(_))) => Vec::new(),
        _ => with_pushed(lua, container, pairs)?,
    };
    let mut parts = Vec::new();
    for (key, value) in entries {
        parts.push(Part { name: key_name(lua, &key)?, key: Some(key), value: Ok(value) });
    }
    parts.sort_by(|a, b| rank(a).total_cmp(&rank(b)).then_with(|| a.name.cmp(&b.name)));
    if let Some(Outline::Properties(properties)) = outline {
        for (name, is_read_only) in properties {
            let key = Value::String(lua.create_string(&name)?);
            if !parts.iter().any(|part| part.name == name) {
                let value = index(lua, container, key.clone());
                parts.push(Part { name, key: (!is_read_only).then_some(key), value });
            }
        }
        let module = with_pushed(lua, container, module_at)?;
        parts.extend(module.map(|it| Part {
            name: "(module)".into(),
            key: None,
            value: Ok(it.into()),
        }));
    } else if let Value::Table(_) = container {
        // The bridge hides its own metatables, in which a script could do harm.
        let visible = |lua: &mut Lua, at| match !lua.is_protected(at)? && lua.push_metatable(at)? {
            true => Value::from_slot(lua, lua.top()).map(Some),
            false => Ok(None),
        };
        let metatable = with_pushed(lua, container, visible)?;
        parts.extend(metatable.map(|it| Part {
            name: "(metatable)".into(),
            key: None,
            value: Ok(it),
        }));
    }
    Ok(parts)
}

/// Numbers come first, in their order. `total_cmp` puts a positive NaN last.
fn rank(part: &Part) -> f64 {
    match part.key {
        Some(Value::Integer(number)) => number as f64,
        Some(Value::Number(number)) => number,
        _ => f64::NAN.abs(),
    }
}

/// As in a table constructor: `name` or `[key]`.
fn key_name(lua: &mut Lua, key: &Value) -> Result<String> {
    let text = match key {
        Value::Table(_) | Value::Function(_) => with_pushed(lua, key, |lua, at| {
            Ok(format!("{}: {:#x}", lua.type_name_at(at), lua.address_at(at)))
        })?,
        _ => cut(source_text(lua, key)?, LONGEST_KEY),
    };
    let is_word = |word: &&str| {
        word.starts_with(|it: char| !it.is_ascii_digit())
            && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let word = text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).filter(is_word);
    Ok(word.map_or_else(|| format!("[{text}]"), str::to_owned))
}

/// The raw entries of a table, less its elements.
fn fields(lua: &mut Lua, table: StackIndex) -> Result<Vec<(Value, Value)>> {
    let (elements, mut all) = (1..=lua.raw_len_at(table) as i64, Vec::new());
    lua.each_pair(table, |lua, key, value| {
        if all.len() <= MOST_PARTS && !lua.integer_at(key).is_some_and(|it| elements.contains(&it))
        {
            all.push((Value::from_slot(lua, key)?, Value::from_slot(lua, value)?));
        }
        Ok(())
    })?;
    Ok(all)
}

/// What `pairs` gives for a userdata.
fn pairs(lua: &mut Lua, at: StackIndex) -> Result<Vec<(Value, Value)>> {
    let mut all = Vec::new();
    if !lua.push_metafield(at, "__pairs")? {
        return Ok(all);
    }
    let (start, container) = (Function::from_slot(lua, lua.top())?, Value::from_slot(lua, at)?);
    let (next, state, mut key): (Function, Value, Value) = start.call(lua, container)?;
    while all.len() <= MOST_PARTS {
        let entry: (Value, Value) = next.call(lua, (state.clone(), key))?;
        if entry.0 == Value::Nil {
            break;
        }
        key = entry.0.clone();
        all.push(entry);
    }
    Ok(all)
}
