//! Which errors pause the host.

use std::cell::RefCell;

use super::wire::{Fields, Json, json};
use crate::error::{Error, Result};
use crate::script::is_task;
use crate::vm::tools::{Origin, active_threads, origin_at};
use crate::vm::{Lua, LuaType};

/// How many of a coroutine's innermost calls are searched for a `pcall`.
const SEARCHED: usize = 1000;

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
    /// The code of `pcall`, `xpcall` and `coroutine.resume`.
    catchers: Vec<usize>,
    /// The last error that was raised, and how deep in calls.
    last: RefCell<(String, i64)>,
}

impl Errors {
    pub fn new(lua: &mut Lua) -> Result<Self> {
        let (mut catchers, lua) = (Vec::new(), &mut *lua.guard());
        let loaded = lua.push_registry_table(c"_LOADED")?;
        for (library, name) in [("_G", "pcall"), ("_G", "xpcall"), ("coroutine", "resume")] {
            if lua.raw_get_field(loaded, library)? == LuaType::Table {
                lua.raw_get_field(lua.top(), name)?;
                if let Some(Origin::Native(code)) = origin_at(lua, lua.top())? {
                    catchers.push(code);
                }
            }
        }
        Ok(Self { catchers, last: RefCell::default() })
    }

    /// Whether the filter takes the error that is being raised. One with no script under way is the
    /// host's own affair. A task's goes to the error handler, whoever has resumed it.
    pub fn is_wanted(&self, lua: &Lua, filter: ErrorFilter) -> bool {
        let mut is_in_script = false;
        for calls in active_threads(lua).take_while(|_| filter != ErrorFilter::None) {
            for code in calls.iter().take(SEARCHED).map(|call| call.native_code()) {
                match code {
                    None if filter == ErrorFilter::All => return true,
                    None => is_in_script = true,
                    Some(code)
                        if filter == ErrorFilter::Uncaught && self.catchers.contains(&code) =>
                    {
                        return false;
                    }
                    Some(_) => {}
                }
            }
            if is_task(lua, calls.address()) {
                break;
            }
        }
        is_in_script
    }

    /// Whether an error is new. Each host function and `coroutine.wrap` that one passes through raises
    /// it again, further out and perhaps with more words in front.
    pub fn is_new(&self, lua: &Lua, text: &str) -> bool {
        let depth = active_threads(lua).map(|calls| i64::from(calls.depth())).sum();
        let (last, last_depth) = self.last.replace((text.into(), depth));
        depth >= last_depth || !text.ends_with(&last)
    }
}
