//! Which errors pause the host.

use std::cell::RefCell;

use super::wire::{Fields, Json, json};
use crate::error::{Error, Result};
use crate::script::is_task;
use crate::vm::tools::{Calls, Origin, active_threads, origin_at};
use crate::vm::{Lua, LuaType};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorFilter {
    #[default]
    None,
    Uncaught,
    All,
}

impl ErrorFilter {
    pub fn choices() -> Json {
        json!([
            { "filter": "uncaught", "label": "Errors that no script catches", "default": true },
            { "filter": "all", "label": "All errors", "default": false },
        ])
    }

    pub fn parse(arguments: &Json) -> Result<Self> {
        arguments.required("filters", Json::as_array)?.iter().try_fold(
            Self::None,
            |widest, filter| match filter.as_str() {
                Some("uncaught") => Ok(widest.max(Self::Uncaught)),
                Some("all") => Ok(Self::All),
                _ => Err(Error::usage(format!(
                    "the filters are \"uncaught\" and \"all\", not {filter}"
                ))),
            },
        )
    }
}

pub struct Errors {
    /// The code of the functions with which scripts catch errors, and of those that raise new ones.
    catchers: Vec<usize>,
    raisers: Vec<usize>,
    /// The last error that was raised, and how deep in calls.
    last: RefCell<(String, i64)>,
}

/// The code of some of Lua's own functions, by library and name.
fn codes_of(lua: &mut Lua, functions: &[(&str, &str)]) -> Result<Vec<usize>> {
    let (mut codes, lua) = (Vec::new(), &mut *lua.guard());
    let loaded = lua.push_registry_table(c"_LOADED")?;
    for (library, name) in functions {
        if lua.raw_get_field(loaded, library)? == LuaType::Table {
            lua.raw_get_field(lua.top(), name)?;
            if let Some(Origin::Native(code)) = origin_at(lua, lua.top())? {
                codes.push(code);
            }
        }
    }
    Ok(codes)
}

impl Errors {
    pub fn new(lua: &mut Lua) -> Result<Self> {
        let catchers = [
            ("_G", "pcall"),
            ("_G", "xpcall"),
            ("_G", "load"),
            ("coroutine", "resume"),
            ("coroutine", "close"),
        ];
        let raisers = codes_of(lua, &[("_G", "error"), ("_G", "assert")])?;
        Ok(Self { catchers: codes_of(lua, &catchers)?, raisers, last: RefCell::default() })
    }

    /// Whether the filter takes the error that is being raised. One with no script under way is the
    /// host's own affair. A task's goes to the error handler, whoever has resumed it.
    pub fn is_wanted(&self, lua: &Lua, filter: ErrorFilter) -> bool {
        let (mut is_in_script, mut is_raiser) = (false, true);
        for calls in active_threads(lua).take_while(|_| filter != ErrorFilter::None) {
            for code in calls.native_codes() {
                // A function does not catch what it raises itself, such as for a wrong argument.
                let may_catch = !std::mem::take(&mut is_raiser) && filter == ErrorFilter::Uncaught;
                match code {
                    None if filter == ErrorFilter::All => return true,
                    None => is_in_script = true,
                    Some(code) if may_catch && self.catchers.contains(&code) => return false,
                    Some(_) => {}
                }
            }
            if is_task(lua, calls.address()) {
                break;
            }
        }
        is_in_script
    }

    /// Whether an error is new. Each host function and `coroutine.wrap` that one passes through
    /// raises it again, further out and perhaps with more words in front.
    pub fn is_new(&self, lua: &Lua, text: &str) -> bool {
        let depth = active_threads(lua).map(|calls| i64::from(calls.depth())).sum();
        let (last, last_depth) = self.last.replace((text.into(), depth));
        // The debugger's own call is the innermost.
        let raiser = Calls::running(lua).native_codes().nth(1).flatten();
        raiser.is_none_or(|code| self.raisers.contains(&code))
            || depth >= last_depth
            || !text.ends_with(&last)
    }
}
