-- Scripts that never end by themselves. The tests and the benchmark both run them.
-- Each is a name, a script, and optionally a script that prepares for it under no time limit.
local spin = "local function spin() while true do end end "
local closer = spin .. "local function closer(f) return setmetatable({}, {__close = f or spin}) end "
local huge = "a = ('x'):rep(8e6); b = ('x'):rep(8e6)"
local own_call = "local t = {}; setmetatable(t, {__call = t}) "
local long_index = [[
  t = setmetatable({}, {__index = rawlen})
  for _ = 1, 1900 do t = setmetatable({}, {__index = t}) end]]
local endless = "local t = setmetatable({}, {__len = function() return 1 << 62 end}) "

local many = "s = (' '):rep(1e6) .. '1'; t = {} for i = 1, 1e5 do t[i] = s end"
local trees = "f = Forest(16, 0)"
local entries = "f = Forest(0, 1e5)"
local words = "f = Forest(0, 0); t = {} for i = 1, 2e5 do t[i] = 'word' end"
local listeners = [[
  f, owners = Forest(0, 0), {}
  for i = 1, 5e4 do owners[i] = {}; f.on_fall:Add(owners[i], rawlen) end]]

return {
  {"loop", "while true do end"},
  {"tail calls", "local function f() return f() end f()"},
  {"pcall", spin .. "while true do pcall(spin) end"},
  {"pcall as a tail call", spin .. "return pcall(spin)"},
  {"nested pcall", "local function f() while true do pcall(f) end end f()"},
  {"pcall from gsub", spin .. "local t = setmetatable({}, {__call = spin}) "
    .. "getmetatable('').__call = spin; ('x'):rep(1e6):gsub('.', pcall)"},
  {"deep pcall in a coroutine", "deep()", [[
    local function dive(n)
      coroutine.yield()
      while n == 0 do end
      while true do pcall(dive, n - 1) end
    end
    deep = coroutine.wrap(dive)
    for _ = 0, 30000 do deep(30000) end]]},
  {"nested wrap", "local function f() while true do pcall(coroutine.wrap(f)) end end f()"},
  {"resume", spin .. "while true do coroutine.resume(coroutine.create(spin)) end"},
  {"load reader", spin .. "while true do load(spin) end"},
  {"load reader in C", "while true do load(os.time) end"},
  {"sort comparator", spin .. "while true do pcall(table.sort, {1, 2, 3}, spin) end"},
  {"xpcall handler", spin .. "while true do xpcall(spin, spin) end"},
  {"xpcall handler of an error", spin .. "while true do xpcall(error, spin) end"},
  {"close", closer .. "local x <close> = closer(); spin()"},
  {"close in wrap", closer .. "coroutine.wrap(function() local x <close> = closer(); spin() end)()"},
  {"close by coroutine.close", closer .. [[
    local co = coroutine.create(function() local x <close> = closer(); coroutine.yield() end)
    coroutine.resume(co); coroutine.close(co)]]},
  {"many closes", closer .. [[
    local c = closer()
    local function f(n) local x <close> = c; if n > 0 then f(n - 1) end spin() end f(20000)]]},
  {"closes in C", [[
    local function f(n) local x <close> = a; if n > 0 then f(n - 1) end error() end f(20000)]],
    huge .. "; getmetatable('').__close = utf8.len"},
  {"many small closes in C", [[
    local function f(n) local x <close> = a; if n > 0 then f(n - 1) end error() end f(50000)]],
    "a = ('x'):rep(3e4); getmetatable('').__close = utf8.len"},
  {"tree of coroutines", [[
    local function f(n) if n > 0 then coroutine.wrap(f)(n - 1); coroutine.wrap(f)(n - 1) end end
    f(60)]]},
  {"error's __tostring", spin .. "error(setmetatable({}, {__tostring = spin}))"},
  {"rep of nothing", "while true do string.rep('', 1 << 62, '') end"},
  {"rep of much", "while true do local s = ('x'):rep(1e7) end"},
  {"backtracking find", "('a'):rep(40):find(('a*'):rep(20) .. 'b')"},
  {"backtracking match", "('a'):rep(40):match(('a-'):rep(20) .. 'b')"},
  {"backtracking gmatch", "for _ in ('a'):rep(90):gmatch(('a?'):rep(90) .. 'b') do end"},
  {"backtracking gsub", "('a'):rep(40):gsub(('(a*)'):rep(20) .. 'b', '')"},
  {"long set", "('a'):rep(1e6):find('[' .. ('b'):rep(1e6) .. 'a]*c')"},
  {"balance", "('('):rep(4e6):find('%b()')"},
  {"back reference", "('a'):rep(4e6):find('(.*)%1b')"},
  {"plain find", "('a'):rep(8e6):find(('a'):rep(4e6) .. 'b', 1, true)"},
  {"empty replacements", "('a'):rep(1e6):gsub('', ('%0'):rep(1e6))"},
  {"move", "table.move({}, 1, 1 << 62, 2)"},
  {"insert", endless .. "table.insert(t, 1, 0)"},
  {"remove", endless .. "table.remove(t, 1)"},
  {"concat", "table.concat(setmetatable({}, {__index = table.concat}), '', 1, 1 << 62)"},
  {"sort", [[
    local function len() return (1 << 31) - 2 end
    table.sort(setmetatable({}, {__len = len, __index = rawlen, __newindex = rawequal}))]]},
  {"sort of huge strings", "local t = {} for i = 1, 1e5 do t[i] = a end table.sort(t)", huge},
  {"unpack through __index", "while true do table.unpack(t, 1, 9e5) end", long_index},
  {"__index chain", "while true do local _ = t.x end", long_index},
  {"own __call", own_call .. "t()"},
  {"own __call under pcall", own_call .. "while true do pcall(t) end"},
  {"__call chain", "while true do t() end",
    "t = type; for _ = 1, 2e5 do t = setmetatable({}, {__call = t}) end"},
  {"equal huge strings", "while a == b do end", huge},
  {"ordered huge strings", "while a <= b do end", "a = ('\\0'):rep(1e6); b = ('\\0'):rep(1e6)"},
  {"joined huge strings", "while true do local _ = a .. b end", huge},
  {"huge key", "local t = {[a] = 1} while t[b] do end", huge},
  {"huge number", "while true do local _ = a + 1 end", "a = (' '):rep(8e6) .. '1'"},
  {"utf8.len", "while true do utf8.len(a) end", huge},
  {"upper", "while true do a:upper() end", huge},
  {"quoting", "while true do string.format('%q', a) end", "a = ('\\1'):rep(2e5)"},
  {"date", "local f = ('%c'):rep(3e4) while true do os.date(f) end"},
  {"quadratic compile", "load('return ' .. ('a or '):rep(1e6) .. 'a')"},
  {"next over holes", "while true do next(t) end",
    "t = {} for i = 1, 1e6 do t[i] = 1 end for i = 1, 1e6 do t[i] = nil end"},
  {"varargs", "local function f(...) while true do select('#', ...) end end f(('x'):rep(4e5):byte(1, -1))"},
  {"collections", "while true do collectgarbage() end", "t = {} for i = 1, 1e5 do t[i] = {} end"},
  {"collections as searchers", "require 'collect'",
    "t = {} for i = 1, 1e5 do t[i] = {}; package.searchers[i] = collectgarbage end"},
  {"many searchers", "require(a)",
    "a = ('x'):rep(3e4); for i = 1, 1e6 do package.searchers[i] = utf8.len end"},
  {"allocation", "while true do local _ = {{}, {}} end"},
  {"failing allocation", "while true do pcall(string.rep, 'x', 1e9) end",
    "t = {} for i = 1, 1e5 do t[i] = {} end"},
  {"stack overflow", "local function f() f() end while true do pcall(f) end"},
  {"traceback", "while true do debug.traceback() end"},
  {"deep traceback", "local function f() f() end while true do xpcall(f, debug.traceback) end"},
  {"traceback of another thread", [[
    local main = coroutine.running()
    co = coroutine.create(function() while true do debug.traceback(main) end end)
    local function deep(n) if n == 0 then coroutine.resume(co) else deep(n - 1) end return 1 end
    deep(5e4)]]},
  {"own __call on a grown stack",
    own_call .. "collectgarbage('stop'); select('#', table.unpack({}, 1, 9e5)); t()"},
  {"huge keys with no loop", "f(t, b)", huge .. [[
    t, f = {[a] = 1}, load("local t, k, v = ... " .. ("v = t[k] "):rep(1e5))]]},
  {"a traceback through huge functions", "f(50)", [[
    f = load("local n, x = ... " .. ("x = 1 "):rep(1e6) .. "while n == 0 do end f(n - 1)")]]},
  {"many gotos", "while true do load(code) end", "code = ('goto a '):rep(3e4) .. '::a::'"},
  {"naming a function", "while true do debug.traceback() end",
    "for i = 1, 1e3 do local t = {} for j = 1, 300 do t['k' .. j] = j end package.loaded['m' .. i] = t end"},
  {"max of huge strings", "while true do math.max(table.unpack(t)) end", many},
  {"char of huge strings", "while true do string.char(table.unpack(t)) end", many},
  {"utf8.char of huge strings", "while true do utf8.char(table.unpack(t)) end", many},
  {"format of huge strings", "while true do string.format(('%d'):rep(1e5), table.unpack(t)) end", many},
  {"pack of huge strings", "while true do string.pack(('b'):rep(1e5), table.unpack(t)) end", many},
  {"warn of huge strings", "while true do warn(table.unpack(t)) end", many},
  {"print of huge strings", "while true do pcall(print, table.unpack(t)) end", many},
  {"huge pack format", "while true do string.packsize(s) end", "s = (' '):rep(2e7)"},

  -- The bridge's own work. The host's side is in runaways.rs.
  {"comparing structs", "while f.a == f.b do end", trees},
  {"copying structs", "while true do f.a:Copy() end", trees},
  {"assigning structs", "while true do f.a = f.b end", trees},
  {"structs as tables", "while true do pcall(Bridge.ToTable, f.a) end", trees},
  {"showing structs", "while true do pcall(tostring, f.a) end", trees},
  {"starting pairs", "while true do local step = pairs(f.names); step(); step() end", entries},
  {"maps as tables", "while true do Bridge.ToTable(f.counts) end", entries},
  {"assigning sets", "while true do f.names = f.names; g.names = f.names end", entries .. "; g = Forest(0, 0)"},
  {"converting lists", "while true do Echo(t) end", words},
  {"converting arguments", "while true do Count(table.unpack(t)) end", words},
  {"converting with serde", "while true do Json(t) end", words},
  {"storing with serde", "while true do f.data = t end", words},
  {"counting listeners", "while #f.on_fall > 0 do end", listeners},
  {"counting everything", "while true do Bridge.Stats() end", listeners},
  {"broadcasting to C", "while true do f.on_fall:Broadcast() end", listeners},
  {"showing a huge string", "while true do tostring(f.a) end", "f = Forest(0, 0); f.a.note = ('\\1'):rep(8e6)"},
  {"undoing a reload", "Bridge.Reload 'M'", [[
    for i = 1, 2e5 do _G['g' .. i] = i end
    package.preload.M = function() while loaded do end loaded = true return {} end
    require 'M']]},
  {"reloading listeners", "while true do Bridge.Reload 'M' end", listeners .. [[
    package.preload.M = function() return {hear = function() end} end
    f.on_fall:Clear()
    for i = 1, #owners do f.on_fall:Add(owners[i], require('M').hear) end]]},
  {"reloading", "while true do Bridge.Reload 'M' end",
    "package.preload.M = function() local M = {} for i = 1, 3e4 do M[i] = {} end return M end"},
}
