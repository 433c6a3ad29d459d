//! The functions that the sandbox replaces give the results and messages of Lua's own.

use std::cell::RefCell;

use lua_bridge::{Bytes, Env, Variadic};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// A plain `Env` and a sandbox.
struct Twins(RefCell<[Env; 2]>);

impl Twins {
    fn new() -> Self {
        let mut envs = [Env::new().unwrap(), crate::sandbox()];
        envs.iter_mut().for_each(|env| env.exec(include_str!("observe.lua")).unwrap());
        Self(RefCell::new(envs))
    }

    fn agree(&self, source: &str, arguments: &[&[u8]]) {
        let [plain, sandboxed] = self.0.borrow_mut().each_mut().map(|env| {
            let arguments = Variadic(arguments.iter().map(|text| Bytes(text.to_vec())).collect());
            let outcome: Bytes = env.call("observe", (source, arguments)).unwrap();
            outcome.0.escape_ascii().to_string()
        });
        assert_eq!(sandboxed, plain, "{source}");
    }
}

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(&Twins, S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let twins = Twins::new();
    let run = |value| {
        test(&twins, value);
        Ok(())
    };
    TestRunner::new_with_rng(config, rng).run(&strategy, run).unwrap();
}

/// Up to `most` of the words, joined. `Z` stands for a zero byte, and `~` for one beyond ASCII.
fn text(words: &'static str, most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(select(words.split('|').collect::<Vec<_>>()), 0..=most).prop_map(|words| {
        let unusual = |byte| match byte {
            b'Z' => 0,
            b'~' => 0xE9,
            _ => byte,
        };
        words.concat().bytes().map(unusual).collect()
    })
}

fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
    select(words.split('|').collect::<Vec<_>>())
}

const SUBJECT: &str = "a|a|a|b|b|ab|A|1| |(|)|]|-|%|^|Z|~";
const PATTERN: &str = "a|a|b|.|.|*|*|+|-|?|(|)|()|(a*)|(.)|(.-)|%1|%2|%0|^|$|%|%a|%A|%d|%s|%w|%p|%z|\
    %(|[ab]|[^a]|[a-b]|[%a-]|[]]|[^]|[|]|%b()|%baa|%b|%f[a]|%f[%W]|%f|Z|~";
const POSITION: &str = "nil|nil|1|2|3|0|-1|-3|9|99|-99|'2'|1.5|{}|math.mininteger|math.maxinteger";

#[test]
fn searches_agree() {
    let calls = "s:find(p, i)|s:find(p, i, true)|s:match(p, i)|\
        (function() for a, b in s:gmatch(p, i) do log = log .. describe(a, b) end end)()";
    check(8000, (text(SUBJECT, 10), text(PATTERN, 5), word(POSITION)), |twins, (s, p, i)| {
        for call in calls.split('|') {
            twins.agree(&format!("local i, s, p = {i}, ... return {call}"), &[&s, &p]);
        }
    });
}

#[test]
fn sets_and_classes_agree_on_every_byte() {
    let all = "local p, s = ..., '' for b = 0, 255 do s = s .. string.char(b) end \
        return s:gsub(p, '')";
    let twins = Twins::new();
    (0..=255).for_each(|letter| twins.agree(all, &[&[b'%', letter]]));
    check(1500, text("a|z|!|-|-|%|%|]|^|d|S|Z|~", 6), |twins, set| {
        twins.agree(all, &[&[b"[", &*set, b"]"].concat()]);
    });
}

#[test]
fn gsub_agrees() {
    let with = word("r|r|r|7|{a = 'x', b = false, [1] = 2.5, ab = {}}|describe|function() end|nil");
    let template = text("x|%0|%1|%2|%%|%|%a|Z", 3);
    let inputs = (text(SUBJECT, 10), text(PATTERN, 4), template, with, word(POSITION));
    check(8000, inputs, |twins, (s, p, r, with, most)| {
        twins
            .agree(&format!("local s, p, r = ... return s:gsub(p, {with}, {most})"), &[&s, &p, &r]);
    });
}

#[test]
fn table_functions_agree() {
    let list = vec(word("1|2|3|2.0|'a'|'b'|5|nil|{}"), 0..6).prop_map(|items| items.join(","));
    let small = || word("nil|1|1|2|3|4|0|-1|7|'2'|1.5|{}");
    let target = word("t|t|spy(t)|spy(t, 3)|spy(t, -1)|spy(t, 'x')|'text'|nil");
    check(1500, (list, target, small(), small(), small()), |twins, (list, t, i, j, k)| {
        for call in [
            format!("insert, {t}, {i}"),
            format!("insert, {t}, {i}, {j}"),
            format!("insert, {t}, {i}, {j}, {k}"),
            format!("remove, {t}, {i}"),
            format!("move, {t}, {i}, {j}, {k}"),
            format!("move, t, {i}, {j}, {k}, {t}"),
            format!("concat, {t}, {k}, {i}, {j}"),
            format!("unpack, {t}, {i}, {j}"),
            format!("sort, {t}, {i}"),
        ] {
            twins.agree(&format!("local t = {{{list}}} return t, pcall(table.{call})"), &[]);
        }
    });
}

#[test]
fn sort_agrees_on_ties_and_on_bad_orders() {
    let order = word(
        "nil|function(a, b) return a // 4 > b // 4 end|function(a, b) return a <= b end|\
        function(a, b) return (a + b) % 3 == 0 end|rawequal|math.ult",
    );
    check(500, (vec(0..40, 0..100), order), |twins, (list, order)| {
        let list = format!("{list:?}").replace(['[', ']'], "");
        twins.agree(
            &format!("local t = {{{list}}} return t, pcall(table.sort, spy(t), {order})"),
            &[],
        );
    });
}

#[test]
fn rep_agrees() {
    let times = word("0|1|2|3|17|-1|'2'|1.5|nil|1 << 31|math.maxinteger");
    check(400, (text(SUBJECT, 3), times, text(SUBJECT, 2)), |twins, (s, times, separator)| {
        // Lua's own would count all the way.
        if !s.is_empty() || !separator.is_empty() {
            twins.agree(
                &format!("local s, sep = ... return s:rep({times}, sep)"),
                &[&s, &separator],
            );
        }
    });
}

#[test]
fn load_agrees() {
    let source = text("return |x|1|,|+|'|\n|error('e')|--|\x1b| |Z", 5);
    let chunk =
        word("s|s|s:gmatch('..?')|(' '):rep(254) .. s|5|nil|function() return {} end|error");
    let rest = word("|, '=n'|, nil, 't'|, nil, 'b'|, 7, nil, {x = 3}|, nil, nil, nil|, {}");
    check(2000, (source, chunk, rest), |twins, (s, chunk, rest)| {
        let case = format!("local s = ... local f, e = load({chunk}{rest}) return e, f and f()");
        twins.agree(&case, &[&s]);
    });
}

#[test]
fn coroutines_agree() {
    let step = word(
        "note(coroutine.yield(1, nil))|error('boom')|error({})|do return 1, 2 end|\
         note(coroutine.resume(co))|note(pcall(coroutine.close, co))|note(pcall(wrapped))|\
         note(pcall(coroutine.wrap(function() coroutine.close(co) end)))|\
         local c <close> = setmetatable({}, {__close = function(_, e) note(e) end})|\
         local c <close> = setmetatable({}, {__close = function() error('late') end})",
    );
    let drive = word(
        "coroutine.resume(co, 'x', 2)|coroutine.resume(co)|coroutine.close(co)|\
         coroutine.status(co)|pcall(function() return (wrapped(3)) end)",
    );
    check(1500, (vec(step, 0..5), vec(drive, 1..6)), |twins, (steps, drives)| {
        let (steps, drives) = (steps.join("\n"), drives.join(") note("));
        let case = format!(
            "local function note(...) log = log .. describe(...) end
             local co, wrapped
             local function body(...) note(...) {steps} end
             co, wrapped = coroutine.create(body), coroutine.wrap(body)
             note({drives})"
        );
        twins.agree(&case, &[]);
    });
}

#[test]
fn extremes_and_misuse_agree() {
    let twins = Twins::new();
    for case in [
        "('a'):rep(300):find(('a?'):rep(199))",
        "('a'):rep(300):find(('a?'):rep(200))",
        "('a'):rep(40):match(('(a)'):rep(32))",
        "('a'):rep(40):match(('(a)'):rep(33))",
        "('(' .. ('(x)'):rep(300) .. ')'):find('%b()')",
        "('abc'):rep(3e5, '--'):gsub('abc%-%-', '')",
        "(''):rep(5), string.find(1234, 3), string.gsub(1234, 3, 5)",
        "table.move({}, 0, math.maxinteger, 1)",
        "table.move({}, -2, math.maxinteger, 1)",
        "table.move({}, 1, 3, math.maxinteger - 1)",
        "table.move(spy{}, math.maxinteger - 1, math.maxinteger, math.maxinteger - 1)",
        "table.unpack({}, math.mininteger, math.maxinteger)",
        "table.unpack({}, 1, 1e7)",
        "table.unpack({}, math.maxinteger, math.maxinteger)",
        "table.concat({[math.maxinteger] = 1}, '', math.maxinteger, math.maxinteger)",
        "table.insert(spy({}, math.maxinteger), 1, 1)",
        "table.remove(spy({}, math.maxinteger))",
        "table.sort(spy({}, 1 << 31))",
        "(function() local t = {} for i = 1, 5000 do t[i] = math.min(i, 5000 - i) end \
          table.sort(t) return table.concat(t) end)()",
        "(function() local function f() return coroutine.wrap(f)() end return f() end)()",
        "string.format('%s %d %q %5s %s', 1, 2, 3, 4, 5), math.max(1, 2, 3, 4, 5)",
        "string.unpack('i2z', string.pack('i2z', 1, 'x')), os.date('!%Y', 0), utf8.char(233)",
        "debug.traceback('m', 1):match('^.-\\n.-\\n.-\\n'), debug.traceback({})",
        "setmetatable(setmetatable({}, {__metatable = 1}), {})",
    ] {
        twins.agree(&format!("return {case}"), &[]);
    }
    let functions = "load setmetatable coroutine.close coroutine.resume coroutine.wrap math.max \
        string.char string.find string.format string.gmatch string.gsub string.match string.pack \
        string.rep table.concat table.insert table.move table.remove table.sort table.unpack";
    for function in functions.split_whitespace() {
        for arguments in ["", "nil", "{}", "true, {}", "'x'", "'x', {}", "'x', 'x', true"] {
            twins.agree(&format!("return {function}({arguments})"), &[]);
        }
        twins.agree(&format!("return pcall({function})"), &[]);
    }
}

#[test]
fn require_is_luas() {
    let twins = Twins::new();
    for searchers in [
        "nil",
        "{}",
        "{ 1 }",
        "{ function() end, function() return 7 end, function(n) return n, n end, type }",
        "{ function() error 'search' end }",
        "{ function() return error, 'origin' end }",
        "{ function() return function() end end }",
        "{ function() return function() return false end, 1, 2 end }",
        "{ function() return function(...) return select('#', ...) .. table.concat { ... } end, 5 end }",
        "{ function() return function(name) package.loaded[name] = 3 end, 5 end }",
    ] {
        for name in ["'m'", "4", "'m\\0z'", "", "'string'"] {
            twins.agree(
                &format!(
                    "package.searchers, package.loaded.m, package.loaded['4'] = {searchers}, nil, nil
                     local all = table.pack(require({name}))
                     return all.n, all[1] == string or all[1], all[2], package.loaded.m"
                ),
                &[],
            );
        }
    }
}
