//! Measures how soon runaway scripts stop, and what the sandbox costs beside a plain `Env`.

use std::time::{Duration, Instant};

use lua_bridge::{BACK_END, Env, ErrorKind, Result};

const LIMIT: Duration = Duration::from_millis(200);
const ROUNDS: usize = 25;

const DATA: &str = r#"
    text = ("The quick (brown) fox, 42 times, jumps over the_lazy dog. "):rep(500)
    code = ("do local x = math.floor(1.5) + 2 end\n"):rep(500)
    numbers, words = {}, {}
    for i = 1, 5000 do numbers[i] = i * 7919 % 5003; words[i] = tostring(numbers[i]) end
    function sum(_) local n = 0 for i = 1, 100000 do n = n + i % 7 end end
    function copy(list) return table.pack(table.unpack(list)) end
"#;

/// A name, an expression, and how often to evaluate it in a round.
const WORK: &[(&str, &str, usize)] = &[
    ("find, short", "string.find('hello world', 'wor')", 20_000),
    ("find, plain", "text:find('the_lazy cat', 1, true)", 50),
    ("find, pattern", "text:find('%d%d%d')", 5),
    ("find, backtracking", "('a'):rep(16):find('a*a*a*a*a-b')", 10),
    ("match, short", "string.match('key = 42', '^(%w+)%s*=%s*(%d+)$')", 10_000),
    ("match, set", "text:match('^[%w%s%p]*$')", 5),
    ("gmatch", "(function() for _ in text:gmatch('%a+') do end end)()", 2),
    ("gsub, string", "text:gsub('(%w+) (%w+)', '%2 %1')", 2),
    ("gsub, function", "text:gsub('%w+', string.len)", 2),
    ("gsub, balance", "text:gsub('%b()', '')", 3),
    ("rep, short", "string.rep('ab', 4)", 20_000),
    ("rep, long", "string.rep('ab', 1e4, ',')", 50),
    ("format", "string.format('%d %s %d %s', 1, 'a', 2, 'b')", 10_000),
    ("insert, remove at the end", "table.insert(numbers, 1), table.remove(numbers)", 20_000),
    ("insert, remove in front", "table.insert(numbers, 1, 1), table.remove(numbers, 1)", 20),
    ("move", "table.move(numbers, 1, 5000, 1)", 50),
    ("concat", "table.concat(words, ',')", 20),
    ("unpack", "table.unpack(numbers, 1, 200)", 2000),
    ("sort", "table.sort(copy(numbers))", 2),
    ("sort, strings", "table.sort(copy(words))", 1),
    ("sort, order in C", "table.sort(copy(numbers), math.ult)", 1),
    ("load", "load(code)", 5),
    ("setmetatable", "setmetatable(numbers, words), setmetatable(numbers, nil)", 20_000),
    ("wrap", "coroutine.wrap(type)(1)", 5000),
    ("resume, close", "coroutine.resume(co), coroutine.close(coroutine.create(type))", 5000),
    ("Lua code", "sum()", 3),
    ("Lua code, a 100 kB string alive", "sum(text:rep(4))", 3),
    ("Lua code, a 10 MB string alive", "sum(rawset(_G, 'big', big or text:rep(350)))", 3),
];

fn sandbox() -> Result<Env> {
    Env::builder().sandbox().time_limit(Duration::from_secs(60)).build()
}

/// Lua's own library under a count hook that never fires. Any count hook slows every instruction,
/// so this tells the cost of a replaced function from that of the loop around it.
fn hooked() -> Result<Env> {
    // SAFETY: the scripts use `debug` only to set this hook.
    let mut env = unsafe { Env::builder().allow_debug_library() }.build()?;
    env.exec("debug.sethook(type, '', 1 << 30)")?;
    Ok(env)
}

fn stop_delays() -> Result<()> {
    println!("{:32} {:>20}", "Runaway script", "ms after the limit");
    let mut lister = Env::new()?;
    let list = lister.load(include_str!("../tests/sandbox/runaways.lua"))?;
    for entry in list.call::<Vec<Vec<String>>>(&mut lister, BACK_END)? {
        let mut env = sandbox()?;
        env.exec(entry.get(2).map_or("", String::as_str))?;
        let script = env.load(&entry[1])?;
        env.set_time_limit(Some(LIMIT))?;
        let start = Instant::now();
        let outcome = script.run(&mut env, ());
        let delay = (start.elapsed().as_secs_f64() - LIMIT.as_secs_f64()) * 1e3;
        assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::TimeLimit));
        println!("{:32} {delay:20.1}", entry[0]);
    }
    Ok(())
}

fn costs() -> Result<()> {
    println!("{:32} {:>12} {:>10} {:>10}", "Work", "sandbox ns", "/ plain", "/ hooked");
    for &(name, expression, times) in WORK {
        let source = format!(
            "local co = coroutine.create(function() while true do coroutine.yield() end end)
             for _ = 1, {times} do local _ = {expression} end"
        );
        let mut contenders = Vec::new();
        for mut env in [Env::new()?, hooked()?, sandbox()?] {
            env.exec(DATA)?;
            contenders.push((env.load(&source)?, env, f64::INFINITY));
        }
        for _ in 0..ROUNDS {
            for (work, env, best) in &mut contenders {
                let start = Instant::now();
                work.run(env, ())?;
                *best = best.min(start.elapsed().as_secs_f64() * 1e9 / times as f64);
            }
        }
        let [plain, hooked, ours] = [0, 1, 2].map(|index| contenders[index].2);
        println!("{name:32} {ours:12.0} {:10.2} {:10.2}", ours / plain, ours / hooked);
    }
    Ok(())
}

fn main() -> Result<()> {
    println!("Back end: {BACK_END}\n");
    costs()?;
    println!();
    stop_delays()
}
