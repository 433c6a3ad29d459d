//! Many kinds of work, for the benchmarks that compare two ways to run each.

use lua_bridge::{Class, Env, EnvBuilder, Result, Struct, export};

#[derive(Struct, Clone, Copy, Default)]
struct Point {
    x: f64,
}

#[derive(Class, Default)]
struct Unit {
    hp: i64,
    name: String,
}

#[export]
impl Unit {
    fn heal(&mut self, amount: i64) {
        self.hp += amount;
    }
}

const DATA: &str = r#"
    text = ("The quick (brown) fox, 42 times, jumps over the_lazy dog. "):rep(500)
    code = ("do local x = math.floor(1.5) + 2 end\n"):rep(500)
    numbers, words = {}, {}
    for i = 1, 5000 do numbers[i] = i * 7919 % 5003; words[i] = tostring(numbers[i]) end
    function sum() local n = 0 for i = 1, 100000 do n = n + i % 7 end end
    function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
    function copy(list) return table.pack(table.unpack(list)) end
    co = coroutine.create(function() while true do coroutine.yield() end end)
"#;

/// A name, a statement, and how often to run it in a round.
pub const WORK: &[(&str, &str, usize)] = &[
    ("a loop", "sum()", 3),
    ("calls of Lua functions", "fib(20)", 2),
    ("new tables", "local _ = {i, i}", 20_000),
    ("a host function", "Add(i, 1)", 50_000),
    ("a host method", "unit:heal(1)", 50_000),
    ("a number property", "unit.hp = unit.hp + 1", 50_000),
    ("a new struct", "Point(i)", 20_000),
    ("pcall", "pcall(type, 1)", 20_000),
    ("resume", "coroutine.resume(co)", 10_000),
    ("find", "text:find('the_lazy cat', 1, true)", 50),
    ("match", "string.match('key = 42', '^(%w+)%s*=%s*(%d+)$')", 5000),
    ("gsub", "text:gsub('(%w+) (%w+)', '%2 %1')", 2),
    ("format", "string.format('%d %s %d %s', 1, 'a', 2, 'b')", 5000),
    ("concat", "table.concat(words, ',')", 10),
    ("sort", "table.sort(copy(numbers))", 1),
    ("load", "load(code)", 3),
    ("setmetatable", "setmetatable(numbers, words); setmetatable(numbers, nil)", 20_000),
];

/// An `Env` that can do all of [`WORK`].
pub fn open(builder: EnvBuilder) -> Result<Env> {
    let mut env = builder.build()?;
    env.register("Add", |a: i64, b: i64| a + b)?;
    env.register("Point", |x: f64| Point { x })?;
    let unit = env.spawn(Unit::default())?;
    env.set_global("unit", unit)?;
    env.exec(DATA).map(|()| env)
}

/// Prints a row, and returns whether its last figure is within the bound.
pub fn report(name: &str, figures: &[f64], bound: f64) -> bool {
    let is_within = figures[figures.len() - 1] <= bound;
    let figures: String = figures.iter().map(|figure| format!("{figure:12.2}")).collect();
    println!("{name:36}{figures}{}", if is_within { "" } else { "  FAILED" });
    is_within
}
