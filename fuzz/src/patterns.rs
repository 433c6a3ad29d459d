//! The sandbox's pattern matcher gives the results and messages of Lua's own.

use std::cell::RefCell;

use lua_bridge::{Bytes, Env};

use super::input::Input;

const OBSERVE: &str = r#"
    local function all(s, p, at)
      local found = {}
      for a, b in s:gmatch(p, at) do found[#found + 1] = ("%q %q"):format(a, b) end
      return table.concat(found, ",")
    end
    local calls = {
      function(s, p, r, n) return s:find(p, n) end,
      function(s, p, r, n) return s:find(p, n, true) end,
      function(s, p, r, n) return s:match(p, n) end,
      function(s, p, r, n) return all(s, p, n) end,
      function(s, p, r, n) return s:gsub(p, r) end,
      function(s, p, r, n) return s:gsub(p, { a = r, b = false, c = {}, 7 }, n) end,
      function(s, p, r, n) return s:gsub(p, function(a, b) return b end) end,
    }
    function observe(...)
      local seen = {}
      for _, call in ipairs(calls) do
        local results = table.pack(pcall(call, ...))
        for i = 1, results.n do seen[#seen + 1] = ("%q"):format(results[i]) end
      end
      return table.concat(seen, " ")
    end"#;

thread_local! {
    static TWINS: RefCell<[Env; 2]> = RefCell::new([open(false), open(true)]);
}

fn open(has_clock: bool) -> Env {
    // The clock brings the replacements in. With no limit, a slow machine changes no result.
    let builder = if has_clock { Env::builder().cancellable() } else { Env::builder() };
    let mut env = builder.build().unwrap();
    env.exec(OBSERVE).unwrap();
    env
}

/// Compares every search on one subject and pattern.
pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let number = i64::from(input.byte().cast_signed()) / 4;
    // Both are short, since Lua's matcher takes exponential time and cannot be stopped.
    let (pattern, subject, replacement) = (input.bytes(20), input.bytes(14), input.bytes(6));
    let [plain, sandboxed] = TWINS.with_borrow_mut(|twins| {
        twins.each_mut().map(|env| {
            let [s, p, r] = [subject, pattern, replacement].map(|text| Bytes(text.to_vec()));
            env.call::<Bytes>("observe", (s, p, r, number)).unwrap().escape_ascii().to_string()
        })
    });
    assert_eq!(sandboxed, plain, "{} in {}", pattern.escape_ascii(), subject.escape_ascii());
}
