//! The scripts of `runaways.lua`, and the host that they run in. The benchmark includes this too.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use lua_bridge::{Chunk, Class, Env, Function, Multicast, Result, Serde, Struct, Variadic};

#[derive(Struct, Clone, Default)]
struct Tree {
    note: String,
    branches: Vec<Tree>,
}

impl Tree {
    fn new(depth: u32) -> Self {
        let branches = if depth == 0 { Vec::new() } else { vec![Self::new(depth - 1); 2] };
        Self { note: String::new(), branches }
    }
}

#[derive(Class, Default)]
struct Forest {
    a: Tree,
    b: Tree,
    names: HashSet<String>,
    counts: HashMap<i64, i64>,
    data: Serde<Vec<String>>,
    on_fall: Multicast<()>,
}

pub struct Runaway {
    pub name: String,
    script: String,
    preparation: String,
}

impl Runaway {
    pub fn all() -> Result<Vec<Self>> {
        let list: Vec<Vec<String>> = Env::new()?.eval(include_str!("runaways.lua"))?;
        let read = |entry: Vec<String>| {
            let [name, script, preparation] =
                [0, 1, 2].map(|at| entry.get(at).cloned().unwrap_or_default());
            Self { name, script, preparation }
        };
        Ok(list.into_iter().map(read).collect())
    }

    /// Gives a sandbox with no time limit yet, and the script to run in it.
    pub fn prepare(&self) -> Result<(Env, Function)> {
        let builder = Env::builder().sandbox().hot_reload().time_limit(Duration::MAX);
        let mut env = builder.on_print(|_| {}).on_warn(|_| {}).on_error(|_| {}).build()?;
        env.register("Forest", |depth: u32, count: i64| Forest {
            a: Tree::new(depth),
            b: Tree::new(depth),
            names: (0..count).map(|number| number.to_string()).collect(),
            counts: (0..count).zip(0..).collect(),
            ..Forest::default()
        })?;
        env.register("Echo", |list: Vec<String>| list)?;
        env.register("Count", |all: Variadic<String>| all.len())?;
        env.register("Json", |value: Serde<serde_json::Value>| value)?;
        env.exec(&self.preparation)?;
        let script = env.load(Chunk::new(&self.script).name("mod.lua"))?;
        Ok((env, script))
    }
}
