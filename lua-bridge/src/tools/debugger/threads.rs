//! The coroutines as the client's threads, and their calls as its stack frames.

use std::ffi::c_int;

use super::frames::Frame;
use super::link::Link;
use super::wire::{Client, Json, json};
use crate::error::Result;
use crate::object::{Obj, class_name};
use crate::script::{find_chunk, is_task, known_coroutines};
use crate::tools::names::{ModuleNames, chunk_of, name_at_call, origin_of, stand_in_name};
use crate::value::{FromLua, Push, Thread, with_pushed};
use crate::vm::tools::debugging::{calls_at, push_active_threads};
use crate::vm::tools::{Origin, Record, Text, main_thread};
use crate::vm::{Lua, has_yielded_at};

pub const MAIN_THREAD: u64 = 1;

/// How many of a coroutine's innermost calls are shown.
const DEEPEST: usize = 1000;

pub struct Coroutine {
    pub thread: Thread,
    pub address: usize,
    owner: Option<Obj>,
}

/// The main thread, the tasks and the other coroutines that wait, and those that are running.
pub fn list_coroutines(lua: &mut Lua) -> Result<Vec<Coroutine>> {
    let known = known_coroutines(lua)?;
    let lua = &mut *lua.guard();
    let first = lua.next_slot();
    push_active_threads(lua)?;
    let slots = (0..=lua.top().get() - first.get()).rev();
    let mut active = slots
        .map(|at| Ok((Thread::from_slot(lua, first.plus(at))?, None)))
        .collect::<Result<Vec<_>>>()?
        .into_iter();
    let (mut all, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
    for (thread, owner) in active.next().into_iter().chain(known).chain(active) {
        let address = lua.address_at(lua.own(&thread.0)?);
        all.extend(seen.insert(address).then_some(Coroutine { thread, address, owner }));
    }
    Ok(all)
}

fn function_name(lua: &Lua, call: &mut Record, names: &ModuleNames) -> Option<String> {
    let origin = origin_of(call);
    let in_module = names.get(&origin).map(str::to_owned);
    match origin {
        Origin::Native(_) => call.host_name(lua).or(in_module).or_else(|| name_at_call(call)),
        Origin::Script(_, 0) => Some(stand_in_name(0)),
        Origin::Script(_, line) => name_at_call(call).or(in_module).or(Some(stand_in_name(line))),
    }
}

/// One call, as the client sees it.
pub struct Call {
    name: String,
    /// For a Lua function: its frame, its source as Lua has it, its chunk and its line.
    pub script: Option<(Frame, String, String, u32)>,
}

impl Coroutine {
    /// Such as `task Guard.BeginPlay of Guard: waits for World.Delay`.
    pub fn name(&self, lua: &mut Lua, names: &ModuleNames) -> Result<String> {
        if self.address == main_thread(lua) {
            return Ok("main".into());
        }
        let lua = &mut *lua.guard();
        (&self.thread).push_onto(lua)?;
        let calls = calls_at(lua, lua.top());
        let mut name = String::from(if is_task(lua, self.address) { "task" } else { "coroutine" });
        let outermost_first = (0..calls.depth()).rev().map_while(|level| calls.get(level));
        if let Some(mut body) =
            outermost_first.take(DEEPEST).find(|call| call.native_code().is_none())
        {
            name += &match names.get(&origin_of(&mut body)) {
                Some(function) => format!(" {function}"),
                None => format!(
                    " {}:{}",
                    chunk_of(&body).rsplit(['/', '\\']).next().unwrap_or_default(),
                    body.linedefined
                ),
            };
        }
        name.extend(self.owner.map(|owner| format!(" of {}", class_name(lua, owner))));
        let waits_in = calls.get(0).filter(|_| has_yielded_at(lua, lua.top()));
        name += &match waits_in.map(|mut call| function_name(lua, &mut call, names)) {
            Some(function) => {
                format!(": waits for {}", function.as_deref().unwrap_or("a host function"))
            }
            None => ": running".into(),
        };
        Ok(name)
    }

    /// The innermost call of a Lua function, if there is one.
    pub fn innermost_frame(&self, lua: &mut Lua) -> Result<Option<Frame>> {
        with_pushed(lua, &self.thread, |lua, thread| {
            let calls = calls_at(lua, thread);
            let level = calls.native_codes().position(|code| code.is_none());
            Ok(level.map(|it| Frame {
                thread: self.thread.clone(),
                depth: calls.depth() - it as c_int,
            }))
        })
    }

    /// From the innermost Lua function outwards. The bridge's own C functions have no name, and are
    /// left out.
    pub fn calls(&self, lua: &mut Lua, names: &ModuleNames) -> Result<Vec<Call>> {
        let lua = &mut *lua.guard();
        (&self.thread).push_onto(lua)?;
        let calls = calls_at(lua, lua.top());
        let (depth, mut all) = (calls.depth(), Vec::new());
        let numbered = (0..)
            .zip(calls.walk())
            .skip_while(|(_, call): &(c_int, _)| call.native_code().is_some());
        for (level, mut call) in numbered.take(DEEPEST) {
            let Some(name) = function_name(lua, &mut call, names) else { continue };
            let script = call.native_code().is_none().then(|| {
                let (frame, call) =
                    (Frame { thread: self.thread.clone(), depth: depth - level }, call.fill(c"Sl"));
                (
                    frame,
                    call.text(Text::Source).into_owned(),
                    chunk_of(call),
                    call.currentline.max(0) as u32,
                )
            });
            all.push(Call { name, script });
        }
        let left_out = depth as usize - all.len();
        if left_out > 0 && depth as usize > DEEPEST + 2 {
            all.push(Call { name: format!("(about {left_out} more calls)"), script: None });
        }
        Ok(all)
    }
}

impl Call {
    /// The protocol's `StackFrame`.
    pub fn describe(&self, lua: &mut Lua, id: u64, link: &Link, client: &Client) -> Result<Json> {
        let Some((frame, source, chunk, line)) = &self.script else {
            return Ok(
                json!({ "id": id, "name": self.name, "line": 0, "column": 0, "presentationHint": "subtle" }),
            );
        };
        if link.lock().scripts.add(source).lacks_text()
            && let Some(text) = find_text(lua, frame, source, chunk)?
        {
            link.lock().note_text(source, &text);
        }
        let (source, line) =
            (link.lock().describe_source(source, chunk), line.saturating_sub(client.line_offset()));
        Ok(json!({ "id": id, "name": self.name, "source": source, "line": line, "column": 1 }))
    }
}

/// The text of a module that was loaded before the debugger started, or of what `load` was given.
fn find_text(lua: &mut Lua, frame: &Frame, source: &str, chunk: &str) -> Result<Option<Vec<u8>>> {
    if source.starts_with(['@', '=']) {
        return Ok(find_chunk(lua, chunk).map(|it| it.source.into_owned()));
    }
    with_pushed(lua, &frame.thread, |lua, thread| {
        let calls = calls_at(lua, thread);
        Ok(calls.get(calls.depth() - frame.depth).map(|call| call.with(c"S").whole_source()))
    })
}
