//! Makes Lua values from the bytes of a save, which may be forged.
//!
//! It changes nothing that scripts can see, apart from loading modules. A list of open tables takes
//! the place of recursion, so any depth will do.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::format::{Content, Input, damaged, ends_early, tag};
use super::names::{Field, Finder, MAX_NAMES, Name};
use super::writer::Body;
use crate::error::{Error, ErrorKind, Result};
use crate::object::{
    HostType, Obj, check_savable_type, object_at, push_object, push_released, push_restored_struct,
    push_userdata,
};
use crate::script::events::proxy::push_cancelled_subscription;
use crate::script::modules::binding::push_new_instance;
use crate::script::modules::module::load_module;
use crate::script::tasks::task::finished_task;
use crate::value::{NULL, Push};
use crate::vm::{Lua, LuaType, StackIndex, make_room, set_metatable_at};

/// A value whose parts are being read.
#[derive(Clone, Copy)]
enum Open {
    Table { body: Body, listed: usize, done: usize, total: usize },
    Struct(HostType),
}

pub(super) struct Reader<'a> {
    pub input: Input<'a>,
    pub finder: Finder,
    /// The instances that objects are about to get, as the numbers of their items.
    pub instances: FxHashMap<Obj, usize>,
    content: Content,
    /// A table of the items, each under its number plus 1.
    items: StackIndex,
    item_count: usize,
    /// A table of the open values that the stack has no room for: see [`Reader::fill`].
    waiting: StackIndex,
    /// From each table to its metatable, which it gets last: a `__gc` must not see a failed save.
    metatables: StackIndex,
    /// How many values the open tables still expect. Each takes a byte, which bounds their sizes.
    expected: usize,
}

impl<'a> Reader<'a> {
    /// Stack: pushes 3, which must stay while the reader is in use.
    pub fn open(lua: &mut Lua, save: &'a [u8], content: Content) -> Result<Self> {
        Ok(Self {
            input: Input::open(save, content)?,
            finder: Finder::new(lua)?,
            instances: FxHashMap::default(),
            content,
            items: lua.push_table(0, 0)?,
            item_count: 0,
            waiting: lua.push_table(0, 0)?,
            metatables: lua.push_table(0, 0)?,
            expected: 0,
        })
    }

    /// Reads a value, and pushes it.
    pub fn read(&mut self, lua: &mut Lua) -> Result<StackIndex> {
        if let Some(open) = self.begin(lua)? {
            self.fill(lua, open)?;
        }
        Ok(lua.top())
    }

    /// Reads entries that have no tag before them, into the table on top.
    pub fn read_body(&mut self, lua: &mut Lua, body: Body) -> Result<()> {
        let (open, _) = self.read_sizes(body)?;
        self.fill(lua, open)
    }

    /// Makes the value on top the next item, and returns its number.
    pub fn add_item(&mut self, lua: &mut Lua) -> Result<usize> {
        self.item_count += 1;
        lua.push_copy(lua.top())?;
        lua.raw_set_index(self.items, self.item_count as i64).map(|()| self.item_count - 1)
    }

    pub fn push_item(&self, lua: &mut Lua, number: u64) -> Result<StackIndex> {
        if number >= self.item_count as u64 {
            return Err(damaged("it refers to a value that it does not have"));
        }
        lua.raw_get_index(self.items, number as i64 + 1).map(|_| lua.top())
    }

    /// Reads a value that has no parts, and pushes it.
    pub fn read_simple(&mut self, lua: &mut Lua) -> Result<StackIndex> {
        let tag = self.input.byte()?;
        if !self.push_simple(lua, tag)? {
            return Err(damaged("a name is missing"));
        }
        Ok(lua.top())
    }

    pub fn read_text(&mut self, lua: &mut Lua) -> Result<Rc<str>> {
        let lua = &mut *lua.guard();
        let at = self.read_simple(lua)?;
        text_at(lua, at)
    }

    pub fn read_field(&mut self, lua: &mut Lua) -> Result<Option<Field>> {
        let lua = &mut *lua.guard();
        let at = self.read_simple(lua)?;
        match Field::at(lua, at) {
            None if !lua.is_nil_at(at) => Err(damaged("a name is neither text nor an integer")),
            field => Ok(field),
        }
    }

    fn read_names(&mut self, lua: &mut Lua) -> Result<Vec<Name>> {
        let count = Some(self.input.count()?).filter(|count| (1..=MAX_NAMES).contains(count));
        (0..count.ok_or_else(|| damaged("a value has no name, or too many"))?)
            .map(|_| Ok(Name { module: self.read_text(lua)?, field: self.read_field(lua)? }))
            .collect()
    }

    /// Reads an id, and finds its object.
    pub fn read_object(&mut self, lua: &Lua) -> Result<Obj> {
        let id = self.input.unsigned()?;
        let message = || format!("the save names the object {id}, and no object has that id");
        lua.find_by_save_id(id).ok_or_else(|| Error::new(ErrorKind::Unknown, message()))
    }

    /// Pushes what scripts will know an object by.
    pub fn push_object(&self, lua: &mut Lua, object: Obj) -> Result<()> {
        match self.instances.get(&object) {
            Some(&number) => self.push_item(lua, number as u64).map(drop),
            None => push_object(lua, object),
        }
    }

    /// Gives the tables their metatables, once nothing else can fail.
    pub fn set_metatables(&self, lua: &mut Lua) -> Result<()> {
        lua.each_pair(self.metatables, |lua, table, _| {
            set_metatable_at(lua, table);
            Ok(())
        })
    }

    /// Pushes the value of a tag and returns true, unless it may have parts or run a script.
    #[inline]
    fn push_simple(&mut self, lua: &mut Lua, tag: u8) -> Result<bool> {
        match tag {
            tag::NIL => lua.push_nil(),
            tag::FALSE | tag::TRUE => lua.push_boolean(tag == tag::TRUE),
            tag::INTEGER => lua.push_integer(self.input.signed()?),
            tag::FLOAT => lua.push_float(self.input.float()?),
            tag::NULL => NULL.push_onto(lua),
            tag::AGAIN => self.input.unsigned().and_then(|it| self.push_item(lua, it)).map(drop),
            tag::STRING => {
                lua.push_bytes(self.input.bytes()?).and_then(|()| self.add_item(lua)).map(drop)
            }
            _ => return Ok(false),
        }?;
        Ok(true)
    }

    /// Pushes a value. If it has parts, this returns it as open, and a struct is nil so far.
    fn begin(&mut self, lua: &mut Lua) -> Result<Option<Open>> {
        lua.check_time()?;
        let (tag, is_game, mut open) = (self.input.byte()?, self.content == Content::Game, None);
        match tag {
            _ if self.push_simple(lua, tag)? => return Ok(None),
            tag::TABLE => {
                let (table, [listed, others]) = self.read_sizes(Body::Table)?;
                lua.push_table(listed, others)?;
                open = Some(table);
            }
            tag::NAMED => {
                self.read_names(lua).and_then(|names| self.finder.push_named(lua, &names))?
            }
            tag::TYPE => self.read_type(lua, false)?.push_onto(lua)?,
            tag::STRUCT => {
                let ty = self.read_type(lua, is_game)?;
                return lua.push_nil().map(|()| Some(Open::Struct(ty)));
            }
            tag::OBJECT => self.read_object(lua).and_then(|it| self.push_object(lua, it))?,
            tag::USERDATA | tag::RELEASED => self.push_userdata(lua, tag)?,
            tag::FORMER_INSTANCE => {
                self.push_former_instance(lua)?;
                open = Some(self.read_sizes(Body::Instance)?.0);
            }
            tag::TASK if is_game => finished_task(lua).push_onto(lua)?,
            tag::SUBSCRIPTION if is_game => push_cancelled_subscription(lua)?,
            _ => return Err(damaged(format_args!("it has a value of the unknown kind {tag}"))),
        }
        self.add_item(lua).map(|_| open)
    }

    fn read_type(&mut self, lua: &mut Lua, may_be_hidden: bool) -> Result<HostType> {
        let name = self.read_text(lua)?;
        let is_allowed = check_savable_type(lua, &name, may_be_hidden).is_ok();
        let message = || format!("the save names the type {name:.80}, which is gone");
        let found = if is_allowed { lua.find_type(&name)? } else { None };
        found.ok_or_else(|| Error::new(ErrorKind::Unknown, message()))
    }

    fn push_userdata(&mut self, lua: &mut Lua, tag: u8) -> Result<()> {
        match tag {
            tag::RELEASED => {
                let class = self.read_type(lua, self.content == Content::Game)?;
                push_released(lua, class).map_err(wrong_kind)
            }
            tag::USERDATA => {
                let object = self.read_object(lua)?;
                push_userdata(lua, object)?.then_some(()).ok_or_else(|| Error::released("object"))
            }
            _ => Err(damaged("an instance has no object")),
        }
    }

    fn push_former_instance(&mut self, lua: &mut Lua) -> Result<()> {
        let (module, tag) = (self.read_text(lua)?, self.input.byte()?);
        let userdata = lua.next_slot();
        self.push_userdata(lua, tag)?;
        self.add_item(lua)?;
        let module = self.read_module(lua, &module)?;
        let object = object_at(lua, userdata)?.ok_or_else(|| Error::released("object"))?;
        push_new_instance(lua, module, object, userdata, 1)?;
        lua.keep_top_at(userdata);
        Ok(())
    }

    /// The number of a module that instances may have.
    pub fn read_module(&mut self, lua: &mut Lua, name: &str) -> Result<u32> {
        self.finder.push_module(&mut lua.guard(), name)?;
        load_module(lua, name)
    }

    /// Reads how many values a table lists, and how many other entries it has.
    fn read_sizes(&mut self, body: Body) -> Result<(Open, [usize; 2])> {
        let (listed, others) = (self.input.count()?, self.input.count()?);
        let has_metatable = usize::from(body == Body::Table);
        let total =
            listed.saturating_add(others).saturating_add(others.saturating_add(has_metatable));
        self.expected = self.expected.saturating_add(total);
        if self.expected > self.input.len() {
            return Err(ends_early());
        }
        Ok((Open::Table { body, listed, done: 0, total }, [listed, others]))
    }

    /// Reads the parts of the value on top.
    ///
    /// An open value takes two slots: itself, and its key that waits for a value. From a certain
    /// depth on, the innermost takes the slots of the one before, which moves to `waiting`.
    fn fill(&mut self, lua: &mut Lua, mut current: Open) -> Result<()> {
        const ON_STACK: usize = 32;
        let (first, mut outer) = (lua.top(), Vec::<Open>::new());
        let slots = |depth: usize| [0, 1, 2].map(|n| first.plus(2 * depth.min(ON_STACK) + n));
        lua.push_nil()?;
        loop {
            let ([whole, key, _], depth) = (slots(outer.len()), outer.len());
            if !matches!(current, Open::Table { done, total, .. } if done == total) {
                self.expected -= usize::from(matches!(current, Open::Table { .. }));
                if let Some(inner) = self.begin(lua)? {
                    outer.push(std::mem::replace(&mut current, inner));
                    if depth < ON_STACK {
                        lua.push_nil()?;
                        continue;
                    }
                    make_room(lua, depth * size_of::<Open>())?;
                    for (at, offset) in [(whole, 1), (key, 2)] {
                        lua.push_copy(at)?;
                        lua.raw_set_index(self.waiting, 2 * (depth - ON_STACK) as i64 + offset)?;
                    }
                    lua.replace(whole);
                    continue;
                }
            } else if depth > ON_STACK {
                current = outer.remove(depth - 1);
                lua.push_copy(whole)?;
                for (at, offset) in [(whole, 1), (key, 2)] {
                    lua.raw_get_index(self.waiting, 2 * (outer.len() - ON_STACK) as i64 + offset)?;
                    lua.replace(at);
                }
            } else {
                lua.pop_from(key);
                let Some(next) = outer.pop() else { return Ok(()) };
                current = next;
            }
            current = self.store_part(lua, current, slots(outer.len()))?;
        }
    }

    /// Pops the next part into an open value, and returns what is then open of that.
    fn store_part(
        &mut self,
        lua: &mut Lua,
        open: Open,
        [whole, key, part]: [StackIndex; 3],
    ) -> Result<Open> {
        let Open::Table { body, listed, done, total } = open else {
            if let Open::Struct(ty) = open {
                push_restored_struct(lua, ty, part).map_err(wrong_kind)?;
            }
            self.add_item(lua)?;
            lua.replace(whole);
            lua.pop_from(part);
            return Ok(Open::Table { body: Body::Table, listed: 0, done: 0, total: 0 });
        };
        if done < listed {
            lua.raw_set_index(whole, done as i64 + 1)?;
        } else if body == Body::Table && done + 1 == total {
            match lua.type_at(part) {
                LuaType::Nil => {}
                LuaType::Table => lua.raw_put(self.metatables, whole, part)?,
                _ => return Err(damaged("a metatable is no table")),
            }
            lua.pop_from(part);
        } else if (done - listed) % 2 == 1 {
            lua.raw_set(whole)?;
            lua.push_nil()?;
        } else if lua.is_nil_at(part)
            || lua.float_at(part).is_some_and(f64::is_nan)
            || body == Body::Instance && lua.bytes_at(part) == Some(b"Object")
        {
            return Err(damaged("a table has a key that it cannot have"));
        } else {
            lua.replace(key);
        }
        Ok(Open::Table { body, listed, done: done + 1, total })
    }
}

/// The name in a slot.
pub(super) fn text_at(lua: &Lua, at: StackIndex) -> Result<Rc<str>> {
    /// In bytes. A save can repeat a long string at no cost.
    const LONGEST: usize = 1024;
    let bytes = lua.bytes_at(at).filter(|it| it.len() <= LONGEST);
    let text = bytes.and_then(|it| str::from_utf8(it).ok());
    text.map(Rc::from).ok_or_else(|| damaged("a name is no text, or is too long"))
}

fn wrong_kind(error: Error) -> Error {
    error.context("the save is damaged, or the host's types have changed")
}
