//! Turns Lua values into the bytes of a save.
//!
//! A list of open tables takes the place of recursion, so any depth will do. A table's entries are
//! copied before any is written, so a finalizer that changes it meanwhile does no harm.

use std::cmp::Ordering;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::format::{Content, Output, tag};
use super::names::{Field, Names};
use crate::error::{Error, Result};
use crate::object::{
    Obj, check_savable_type, class_name, is_known_dead, is_read_only_at, object_at, push_object,
    push_saved_form, type_name_of_table,
};
use crate::script::events::proxy::subscription_at;
use crate::script::events::store::listeners::Subscription;
use crate::script::modules::state::module_of_instance;
use crate::script::tasks::bindings::is_task_at;
use crate::value::{NULL, Push, blame_key, is_null_at};
use crate::vm::{Lua, LuaType, StackIndex, make_room, read_pairs};

/// Lua interns strings up to this length. A longer one is recognised by its address first.
const SHORT_STRING: usize = 40;

/// How many steps at each end of a long path an error shows.
const SHOWN_STEPS: usize = 12;

/// A copy of a Lua value.
#[derive(Clone, Copy)]
pub(super) enum Copied {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// An index into `Writer::strings`.
    String(usize),
    Null,
    /// An index into `Writer::numbers`, and one less than that into the table of anchors.
    Held(usize),
}

/// Sorts keys by their kind, and then by their value or, for strings, their first bytes.
type Order = (u8, u64);

fn order_of_integer(integer: i64) -> Order {
    (1, (integer ^ i64::MIN) as u64)
}

/// What a value is to the table or struct that has it.
#[derive(Clone, Copy)]
enum Role {
    Key,
    Value(Copied),
    Metatable,
    /// The table of a struct's fields.
    Fields,
}

/// A table or struct that is being written. Its values are in `Writer::parts`, from `first` on.
struct Open {
    first: usize,
    next: usize,
    /// The struct, which cannot be a part of itself.
    structure: Option<usize>,
}

struct Text {
    bytes: Rc<[u8]>,
    /// The first eight bytes, as a number that sorts as they do.
    start: u64,
    /// Its item's, once it is written.
    number: Option<usize>,
}

/// Which entries of a table are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Body {
    Table,
    /// All but `Object`, and no metatable.
    Instance,
}

pub(super) struct Writer {
    pub out: Output,
    pub names: Names,
    /// The handles of subscriptions that were written, with their items' numbers.
    pub subscriptions: Vec<(Subscription, usize)>,
    content: Content,
    /// A table that keeps each value that is known by its address alive.
    anchors: StackIndex,
    by_address: FxHashMap<usize, Copied>,
    by_text: FxHashMap<Rc<[u8]>, usize>,
    strings: Vec<Text>,
    string_bytes: usize,
    numbers: Vec<Option<usize>>,
    item_count: usize,
    open: Vec<Open>,
    parts: Vec<(Role, Copied)>,
    /// Keeps its memory from one table to the next.
    entries: Vec<(Order, Copied, Copied)>,
}

/// Stands in `Writer::numbers` for a struct whose fields are being written.
const UNFINISHED: usize = usize::MAX;

impl Writer {
    /// Stack: pushes 1, which must stay while the writer is in use.
    pub fn new(lua: &mut Lua, content: Content, expected_tables: usize) -> Result<Self> {
        Ok(Self {
            out: Output::new(content),
            names: Names::collect(lua)?,
            subscriptions: Vec::new(),
            content,
            anchors: lua.push_table(expected_tables, 0)?,
            by_address: FxHashMap::with_capacity_and_hasher(expected_tables, FxBuildHasher),
            by_text: FxHashMap::default(),
            strings: Vec::new(),
            string_bytes: 0,
            numbers: Vec::new(),
            item_count: 0,
            open: Vec::new(),
            parts: Vec::new(),
            entries: Vec::new(),
        })
    }

    /// Writes the value in a slot, with all that it holds.
    pub fn write(&mut self, lua: &mut Lua, at: StackIndex) -> Result<()> {
        let value = self.copy(lua, at)?;
        self.begin(lua, value)?;
        self.finish_open(lua)
    }

    /// Makes the table in a slot the next item, for one that the reader makes by itself.
    pub fn declare(&mut self, lua: &mut Lua, table: StackIndex) -> Result<Copied> {
        let copy = self.copy(lua, table)?;
        if let Copied::Held(index) = copy {
            self.numbers[index] = Some(self.next_item());
        }
        Ok(copy)
    }

    /// Writes the entries of such a table, with no tag before them.
    pub fn write_body(&mut self, lua: &mut Lua, table: Copied, body: Body) -> Result<()> {
        let lua = &mut *lua.guard();
        self.push(lua, table).and_then(|table| self.open_table(lua, table, body))?;
        self.finish_open(lua)
    }

    /// Whether the table in a slot is an item already.
    pub fn has_written(&self, lua: &Lua, table: StackIndex) -> bool {
        matches!(self.by_address.get(&lua.address_at(table)),
            Some(&Copied::Held(index)) if self.numbers[index].is_some())
    }

    pub fn write_text(&mut self, text: impl AsRef<[u8]>) {
        let index = self.intern(text.as_ref());
        self.write_string(index);
    }

    pub fn write_field(&mut self, field: Option<&Field>) {
        match field {
            None => self.out.byte(tag::NIL),
            Some(Field::Index(index)) => self.write_integer(*index),
            Some(Field::Text(text)) => self.write_text(text),
        }
    }

    fn next_item(&mut self) -> usize {
        self.item_count += 1;
        self.item_count - 1
    }

    fn intern(&mut self, text: &[u8]) -> usize {
        if let Some(&index) = self.by_text.get(text) {
            return index;
        }
        let text = Rc::<[u8]>::from(text);
        self.string_bytes += text.len();
        self.by_text.insert(text.clone(), self.strings.len());
        let start = u64::from_be_bytes(std::array::from_fn(|n| *text.get(n).unwrap_or(&0)));
        self.strings.push(Text { bytes: text, start, number: None });
        self.strings.len() - 1
    }

    #[cfg_attr(optimized, inline(always))]
    fn copy(&mut self, lua: &mut Lua, at: StackIndex) -> Result<Copied> {
        Ok(match lua.type_at(at) {
            LuaType::None | LuaType::Nil => Copied::Nil,
            LuaType::Boolean => Copied::Boolean(lua.boolean_at(at) == Some(true)),
            LuaType::Number => match lua.integer_at(at) {
                Some(integer) => Copied::Integer(integer),
                None => Copied::Float(lua.float_at(at).unwrap_or_default()),
            },
            LuaType::LightUserdata if is_null_at(lua, at) => Copied::Null,
            // Its address could be that of anything else.
            LuaType::LightUserdata => Copied::Held(self.anchor(lua, at)?),
            _ => match lua.bytes_at(at) {
                Some(text) if text.len() <= SHORT_STRING => Copied::String(self.intern(text)),
                _ => self.copy_by_address(lua, at)?,
            },
        })
    }

    #[inline]
    fn copy_by_address(&mut self, lua: &mut Lua, at: StackIndex) -> Result<Copied> {
        match self.by_address.get(&lua.address_at(at)) {
            Some(&known) => Ok(known),
            None => self.copy_new(lua, at),
        }
    }

    #[inline(never)]
    fn copy_new(&mut self, lua: &mut Lua, at: StackIndex) -> Result<Copied> {
        let held = Copied::Held(self.anchor(lua, at)?);
        let copy = lua.bytes_at(at).map_or(held, |text| Copied::String(self.intern(text)));
        self.by_address.insert(lua.address_at(at), copy);
        Ok(copy)
    }

    fn anchor(&mut self, lua: &mut Lua, at: StackIndex) -> Result<usize> {
        self.numbers.push(None);
        lua.push_copy(at)?;
        lua.raw_set_index(self.anchors, self.numbers.len() as i64).map(|()| self.numbers.len() - 1)
    }

    fn push(&self, lua: &mut Lua, value: Copied) -> Result<StackIndex> {
        match value {
            Copied::Nil => lua.push_nil(),
            Copied::Boolean(it) => lua.push_boolean(it),
            Copied::Integer(it) => lua.push_integer(it),
            Copied::Float(it) => lua.push_float(it),
            Copied::String(index) => lua.push_bytes(&self.strings[index].bytes),
            Copied::Null => NULL.push_onto(lua),
            Copied::Held(index) => lua.raw_get_index(self.anchors, index as i64 + 1).map(drop),
        }?;
        Ok(lua.top())
    }

    /// Writes the values of the open tables, until none is open.
    fn finish_open(&mut self, lua: &mut Lua) -> Result<()> {
        while let Some(open) = self.open.last_mut() {
            if let Some(&(_, value)) = self.parts.get(open.next) {
                open.next += 1;
                self.begin(lua, value).map_err(|error| self.add_path(lua, error))?;
            } else {
                self.parts.truncate(open.first);
                if let Some(index) = self.open.pop().and_then(|it| it.structure) {
                    self.numbers[index] = Some(self.next_item());
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn add_path(&self, lua: &mut Lua, mut error: Error) -> Error {
        let hidden = SHOWN_STEPS..self.open.len().saturating_sub(SHOWN_STEPS);
        for (level, open) in self.open.iter().enumerate().rev() {
            error = match self.parts[open.next - 1].0 {
                _ if hidden.contains(&level) && level == hidden.start => error.in_element("..."),
                _ if hidden.contains(&level) => error,
                Role::Key => error.in_field("(key)"),
                Role::Metatable => error.in_field("(metatable)"),
                Role::Fields => error,
                Role::Value(key) => {
                    let mut lua = lua.guard();
                    match self.push(&mut lua, key) {
                        Ok(key) => blame_key(&lua, error, key),
                        Err(_) => return error,
                    }
                }
            };
        }
        error
    }

    fn write_integer(&mut self, integer: i64) {
        self.out.byte(tag::INTEGER);
        self.out.signed(integer);
    }

    fn write_again(&mut self, number: usize) {
        self.out.byte(tag::AGAIN);
        self.out.count(number);
    }

    fn write_string(&mut self, index: usize) {
        if let Some(number) = self.strings[index].number {
            return self.write_again(number);
        }
        self.strings[index].number = Some(self.next_item());
        self.out.byte(tag::STRING);
        self.out.bytes(&self.strings[index].bytes);
    }

    /// Writes a value, or its start if it has parts. It then stays open.
    #[inline]
    fn begin(&mut self, lua: &mut Lua, value: Copied) -> Result<()> {
        match value {
            Copied::Nil => self.out.byte(tag::NIL),
            Copied::Boolean(it) => self.out.byte(if it { tag::TRUE } else { tag::FALSE }),
            Copied::Integer(it) => self.write_integer(it),
            Copied::Float(it) => {
                self.out.byte(tag::FLOAT);
                self.out.float(it);
            }
            Copied::String(index) => self.write_string(index),
            Copied::Null => self.out.byte(tag::NULL),
            Copied::Held(index) => match self.numbers[index] {
                Some(UNFINISHED) => return Err(refusal("a struct that holds itself")),
                Some(number) => self.write_again(number),
                None => {
                    let lua = &mut *lua.guard();
                    let at = self.push(lua, value)?;
                    self.begin_item(lua, at, index)?;
                }
            },
        }
        Ok(())
    }

    /// Writes the tag of the value that is held under `index`. Its strings are numbered first.
    #[inline(never)]
    fn begin_item(&mut self, lua: &mut Lua, at: StackIndex, index: usize) -> Result<()> {
        let (kind, is_game) = (lua.type_at(at), self.content == Content::Game);
        let mut body = None;
        if let Some(object) = object_at(lua, at)? {
            body = self.write_object(lua, at, object)?;
        } else if let Some(name) = type_name_of_table(lua, at) {
            check_savable_type(lua, &name, false)?;
            self.out.byte(tag::TYPE);
            self.write_text(name);
        } else if let names @ [_, ..] = self.names.of(lua, at)? {
            self.out.byte(tag::NAMED);
            self.out.count(names.len());
            for name in Vec::from(names) {
                self.write_text(&*name.module);
                self.write_field(name.field.as_ref());
            }
        } else if kind == LuaType::Table {
            self.out.byte(tag::TABLE);
            body = Some((at, Body::Table));
        } else if let Some(form) = push_saved_form(lua, at)? {
            match form {
                Some(name) => return self.open_struct(lua, &name, index),
                None => self.out.byte(tag::TABLE),
            }
            body = Some((lua.top(), Body::Table));
        } else if is_game && is_task_at(lua, at) {
            self.out.byte(tag::TASK);
        } else if is_game && let Some(subscription) = subscription_at(lua, at)? {
            self.out.byte(tag::SUBSCRIPTION);
            self.subscriptions.push((subscription, self.item_count));
        } else {
            return Err(match kind {
                LuaType::Function => refusal("a function that no module holds as a field"),
                LuaType::Thread => refusal("a coroutine"),
                _ => refusal(format_args!("a {}", lua.type_name_at(at))),
            });
        }
        self.numbers[index] = Some(self.next_item());
        body.map_or(Ok(()), |(table, body)| self.open_table(lua, table, body))
    }

    /// Writes an object's userdata or instance, and returns a table whose entries must follow.
    fn write_object(
        &mut self,
        lua: &mut Lua,
        at: StackIndex,
        object: Obj,
    ) -> Result<Option<(StackIndex, Body)>> {
        let is_dead = is_known_dead(lua, object);
        let mut tag = tag::USERDATA;
        if lua.type_at(at) == LuaType::Table {
            push_object(lua, object)?;
            if is_dead || !lua.raw_equal_at(at, lua.top()) {
                let module = module_of_instance(lua, at)?;
                self.out.byte(tag::FORMER_INSTANCE);
                self.write_text(&*module.ok_or_else(|| refusal("a copy of an instance"))?);
                self.write_userdata(lua, object, tag, is_dead)?;
                self.next_item();
                return Ok(Some((at, Body::Instance)));
            }
            tag = tag::OBJECT;
        } else if is_read_only_at(lua, at) {
            return Err(refusal(format_args!("a read-only {}", class_name(lua, object))));
        }
        self.write_userdata(lua, object, tag, is_dead).map(|()| None)
    }

    fn write_userdata(&mut self, lua: &Lua, object: Obj, tag: u8, is_dead: bool) -> Result<()> {
        let class = class_name(lua, object);
        if is_dead {
            check_savable_type(lua, class, self.content == Content::Game)?;
            self.out.byte(tag::RELEASED);
            self.write_text(class);
        } else {
            let no_id = || refusal(format_args!("a {class} to which the host has given no id"));
            self.out.byte(tag);
            self.out.unsigned(lua.save_id_of(object).ok_or_else(no_id)?);
        }
        Ok(())
    }

    /// The table of the struct's fields is on top.
    fn open_struct(&mut self, lua: &mut Lua, name: &str, index: usize) -> Result<()> {
        check_savable_type(lua, name, self.content == Content::Game)?;
        self.out.byte(tag::STRUCT);
        self.write_text(name);
        self.numbers[index] = Some(UNFINISHED);
        let (first, fields) = (self.parts.len(), self.copy(lua, lua.top())?);
        self.parts.push((Role::Fields, fields));
        self.open.push(Open { first, next: first, structure: Some(index) });
        Ok(())
    }

    fn open_table(&mut self, lua: &mut Lua, table: StackIndex, body: Body) -> Result<()> {
        let lua = &mut *lua.guard();
        let metatable = match body == Body::Table && lua.push_metatable(table)? {
            true => self.copy_metatable(lua, table)?,
            false => Copied::Nil,
        };
        let mut entries = std::mem::take(&mut self.entries);
        read_pairs(lua, table, |lua, key, value| {
            if body == Body::Table || lua.bytes_at(key) != Some(b"Object") {
                // The same keys come again and again, and an address is quicker to look up.
                let key = match lua.type_at(key) {
                    LuaType::String => self.copy_by_address(lua, key)?,
                    _ => self.copy(lua, key)?,
                };
                entries.push((self.order_of(key), key, self.copy(lua, value)?));
            }
            Ok(())
        })?;
        entries.sort_unstable_by(|a, b| match (a.0.cmp(&b.0), a.1, b.1) {
            (Ordering::Equal, Copied::String(a), Copied::String(b)) => {
                self.strings[a].bytes.cmp(&self.strings[b].bytes)
            }
            (order, ..) => order,
        });
        let start = entries.partition_point(|it| it.0 < order_of_integer(1));
        let rest = entries[start..].iter().zip(1..);
        let listed = rest.take_while(|(it, n)| it.0 == order_of_integer(*n)).count();
        self.out.count(listed);
        self.out.count(entries.len() - listed);
        let first = self.parts.len();
        for &(_, key, value) in &entries[start..start + listed] {
            self.parts.push((Role::Value(key), value));
        }
        for &(_, key, value) in entries[..start].iter().chain(&entries[start + listed..]) {
            self.parts.push((Role::Key, key));
            self.parts.push((Role::Value(key), value));
        }
        entries.clear();
        self.parts.extend((body == Body::Table).then_some((Role::Metatable, metatable)));
        self.entries = entries;
        make_room(lua, self.size())?;
        self.open.push(Open { first, next: first, structure: None });
        Ok(())
    }

    /// Copies the metatable on top. A script must not get a copy of one that it cannot see.
    fn copy_metatable(&mut self, lua: &mut Lua, table: StackIndex) -> Result<Copied> {
        let metatable = lua.top();
        if lua.is_protected(table)? && self.names.of(lua, metatable)?.is_empty() {
            return Err(refusal("a table with a protected metatable that no module holds"));
        }
        self.copy(lua, metatable)
    }

    fn order_of(&self, key: Copied) -> Order {
        match key {
            Copied::Boolean(it) => (0, it.into()),
            Copied::Integer(it) => order_of_integer(it),
            Copied::Float(it) if it < 0.0 => (2, !it.to_bits()),
            Copied::Float(it) => (3, it.to_bits()),
            Copied::String(index) => (4, self.strings[index].start),
            Copied::Nil | Copied::Null | Copied::Held(_) => (5, 0),
        }
    }

    /// About how many bytes this takes, which must fit the memory limit.
    fn size(&self) -> usize {
        const PER_ITEM: usize = 48;
        let items = self.strings.len() + self.numbers.len() + self.parts.len();
        self.out.len() + self.string_bytes + items * PER_ITEM
    }
}

#[cold]
pub(super) fn refusal(what: impl std::fmt::Display) -> Error {
    Error::conversion(format!("{what} cannot be saved"))
}
