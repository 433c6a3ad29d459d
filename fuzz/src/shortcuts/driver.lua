-- A step is a call or an edit. After an edit the latest calls run again, at the same sites.
-- Both prefer the subjects and names of those calls, so that an edit hits what a site has seen.
local Rig, Leaves, V2 = Host.Rig, Host.Leaves, Host.V2
local function pick(list, n) return list[n % (list.n or #list) + 1] end

local names = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64", "bool", "id",
  "hp", "hp", "x", "x", "pos", "pos", "body", "frozen", "path", "spare", "target", "name", "half",
  "mana", "rage", "a_name_that_is_too_long_for_lua_to_intern_it", "own", "Object", "Super",
  "Overridden", "get", "add", "spend", "steal", "shift", "hit", "dyn_add", "think", "IsValid", "Copy" }
local methods = { "get", "add", "spend", "steal", "shift", "hit", "dyn_add", "think", "IsValid", "Copy" }
local leaves = { "nothing", "sum", "narrow", "scale", "divide", "wide", "trim", "greet", "point",
  "copy", "same", "many", "echo", "dyn_divide", "dyn_measure" }
local modules = { "Base", "Mid", "Top", "Bare" }

-- An edit that waits for the next chance to run in the middle of an operation.
local pending
function Meddle()
  local edit = pending
  pending = nil
  if edit then edit() end
end

local function source(module, n)
  if module == "Bare" then return ("return { own = %d }"):format(n) end
  local parent = ({ Mid = "'Base'", Top = "'Mid'" })[module]
  return ("local M = Class(%s)\n%s\nreturn M"):format(parent or "", pick({
    [[function M:Initialize() self.own = self.hp end
      function M:Deinitialize() print("ends", pcall(function() return self.hp end)) end
      function M:think(dt) self.pos = self.pos + self.pos * dt; Meddle(); return self:get(), self.hp end]],
    "function M:hit(n) Meddle(); return self.Overridden.hit(self, n + 1) end",
    "function M:dyn_add(n) self.hp = n; return self:add(n) end",
    "function M:get() return self.Object:get() end M.own = " .. n,
    "function M:hit(n) return M.Super.hit(self, n) end",
    "",
  }, n))
end

for n, module in ipairs(modules) do Rig.set_source(module, source(module, n - 1)) end

-- `things` are objects and instances, then views, structs and whatever else calls have returned.
local OBJECTS, THINGS = 8, 14
local things, objects, serial = { n = THINGS }, {}, 0
-- Keeps each object until the next full collection, so that no other one can end it.
local kept = {}

local function spawn(at, kind, module)
  serial = serial + 1
  local object = Rig.spawn(kind, serial)
  things[at], objects[at], kept[object] = object, object, true
  if module then things[at] = Bridge.Bind(object, module) end
end

for at = 1, OBJECTS do spawn(at, at - 1, ({ "Base", "Top", nil, nil, nil, "Mid", nil, "Top" })[at]) end
table.move({ things[1].pos, things[3].body, things[3].body.pos, things[2].frozen, things[7].pos, V2() },
  1, 6, OBJECTS + 1, things)

local functions = { Leaves.echo, Leaves.nothing, Host.Unit.add, Host.Unit.get,
  function(_, n) Meddle(); return n end, function() error("from a script") end }
local constants = table.pack(nil, true, false, 0, -1, 7, 127, 128, -128, -129, 255, 256, 32767, 32768,
  -32769, 65535, 65536, (1 << 31) - 1, 1 << 31, -(1 << 31) - 1, (1 << 32) - 1, 1 << 32, (1 << 53) + 1,
  (1 << 60) + (1 << 36) + 1, math.maxinteger, math.mininteger, 0.1, -0.0, 2.0, -1.0, 256.0, 2.0 ^ 63,
  -2.0 ^ 63, 1e39, math.huge, 0 / 0, "", "12", " text ", "\xff", ("long"):rep(12), { x = 5 },
  { { x = 1 }, { x = 2 } }, io.stdout, table.unpack(functions))

local function value(n)
  if n < 112 then return n % 6 end
  if n < 208 then return pick(constants, n) end
  if n < 236 then return pick(things, n) end
  return V2(n)
end

-- The call sites. Each is compiled once for a name, which takes the place of `@`.
-- `usual` has the places of the things that suit a family.
local units, instances = { 1, 2, 3, 5, 6, 7, 8 }, { 1, 2, 6, 8 }
local families = {
  { words = names, usual = { 1, 2, 3, 5, 6, 7, 8, 10, 12 },
    "return x.@", "return x.@", "x = x.@; return x", "x.@ = a; return x.@", "x.@ = a", "x.@ = x",
    "x.@ = 3; return x.@", "x.@ = 2.5", "x.@ = true", "x.@ = nil", "x.@ = x.@ + 1; return x.@",
    "return x[k]", "k = x[k]; return k", "x[k] = a; return x[k]", "x[k] = 1", "x.@, a.@ = a.@, x.@",
    "return x.body.@, x.frozen.@", "x.body.@ = a", "x.frozen.@ = a", "x = x.body.pos; return x.x, x.@",
    "x.@.x = a; return x.@.x", "x.frozen.pos.x = a", "return x.path[1]", "x.path[1].x = a",
    "local old = x.@; x.@ = a; return old, old.x", "x.path[#x.path] = nil", "return x.Object.@",
    "local _ENV = x; return (function() @ = a; return @ end)()", "return x:@(a, b)",
    "local r = x.@\nMeddle()\nreturn r,\nx.@", "x.@ = a\nMeddle()\nx.@ = b",
    "local all = {}; for i, it in ipairs { x, a, x, b } do all[i] = it.@ end; return table.unpack(all, 1, 4)",
    "x = setmetatable({}, { __index = x, __newindex = x }); x.@ = a; return x.@",
    "return Rig.get(x, k)", "Rig.set(x, k, a)", "Rig.hook(2, Meddle)\nx.@ = a\nreturn x.@",
  },
  { words = methods, usual = units,
    "return x:@()", "return x:@(a)", "x = x:@(a); return x", "x:@(a, b, 3)", "return x:@(...)",
    "return (x:@(x))", "return 1, x:@(a)", "return x.@(a, b)", "return x.Object:@(a)",
    "return x.Overridden.@(x, a)", "return x.pos:@(a)", "return Host.Unit.@(x, a)",
    "local r = x\n:@(\na\n)\nreturn r", "return x:@(a, Meddle())", "for _ = 1, 3 do b = x:@(a) end; return b",
    "return Rig.call_method(x, k, a)", "return Bridge.Call(x, k, a)", "return Rig.hit(x, a)",
  },
  { words = leaves, usual = { 1, 3, 9, 14 },
    "return f()", "return f(a)", "return f(a, b)", "return f(x, a)", "f(a, b)", "return f(...)",
    "return (f(a, b, x, 4, 5))", "f = f(a, b); return f", "local p, q, r, s = f(a, b); return p, q, r, s",
    "return 0, f(a, ...)", "return f(f(a, b))", "return f(Leaves.many(a))", "return #{ f(a, b) }",
    "local r = Leaves.@(\na,\nb)\nreturn r", "return pcall(f, a, b)", "return Rig.call(f, a, b)",
    "for p, q in f, a, b do return p, q end", "return setmetatable({}, { __call = f })(a)",
    "return setmetatable({}, { __index = f })[a]", "return count(a), count()", "return count(...)",
    "local function g(...) return f(...) end; local p, q = g(a, b); return p, q",
    "local function g() return f(a, b) end; g(); return (g())",
    "local _ <close> = nil; return f(a, b)", "k = function() return a end; return f(k())",
    "Rig.hook(2, Meddle)\nlocal r = f(a, b)\nreturn f(r)",
  },
  { words = { "+", "+", "*", "*", "*", "-", "/", "%", "<", "==" }, usual = { 2, 9, 11, 13, 14 },
    "return x @ a", "return x.pos @ a", "x = x @ x; return x", "return x @ 2", "return 2 @ x",
    "return x @ 0.5", "return 0.5 @ x", "return x @ 1000", "return V2(3) @ 0", "return V2(a) @ x",
    "a = V2() @ a; return a", "return -x", "x = -x.pos; return x", "return x\n@\na",
    "x.pos = x.pos + x.body.pos * a; return x.pos", "return x + V2(1, 2) * a",
    "return V2(a, b)", "return Host.V2(...)", "a = Host.V2(a); return a", "return Host.Unit(a)",
  },
}
families[5] = families[1]

local sites = {}
local function site(template, word)
  local body = template:gsub("@", { ["@"] = word })
  sites[body] = sites[body] or assert(load(
    "local Rig, Leaves, V2 = ...; return function(x, k, f, a, b, ...)\n" .. body .. "\nend", "=site"
  ))(Rig, Leaves, V2)
  return sites[body], body
end

local ids, last_id = setmetatable({}, { __mode = "k" }), 0
local function show(it)
  local kind = math.type(it) or type(it)
  if kind == "float" then return it ~= it and "nan" or ("float %.17g"):format(it) end
  if kind == "userdata" then
    local at = 1
    while at <= THINGS and not rawequal(things[at], it) do at = at + 1 end
    return at .. "=" .. select(2, pcall(tostring, it)):gsub("%-nan", "nan")
  elseif kind == "table" or kind == "function" then
    if not ids[it] then last_id = last_id + 1; ids[it] = last_id end
    return kind .. " " .. ids[it]
  end
  return kind == "string" and it or kind .. " " .. tostring(it)
end

local function report(...)
  local all, count = { ... }, select("#", ...)
  for i = 1, math.min(count, 6) do all[i] = show(all[i]) end
  print(count, table.concat(all, ", ", 1, math.min(count, 6)), count > 6 and show(all[count]) or "")
  return ...
end

local function traceback(message) return debug.traceback(show(message)) end

local function debug_hook(event, line)
  local callee, caller = debug.getinfo(2, "nSt"), debug.getinfo(3, "S")
  -- `portable` makes calls of its own from one C function to another.
  if callee.what ~= "C" or caller and caller.what ~= "C" then
    print("debug", event, line, callee.name, callee.istailcall)
  end
end

-- The ways to run a site.
local worker
local ways = {
  pcall, pcall, pcall,
  function(f, ...) return xpcall(f, traceback, ...) end,
  function(f, ...) return xpcall(f, traceback, ...) end,
  function(f, ...)
    local thread = coroutine.create(f)
    local results = table.pack(coroutine.resume(thread, ...))
    if not results[1] then print(debug.traceback(thread)) end
    return table.unpack(results, 1, results.n)
  end,
  function(...)
    if not worker or coroutine.status(worker) == "dead" then
      worker = coroutine.create(function(...)
        local function serve(...) return serve(coroutine.yield(pcall(...))) end
        return serve(...)
      end)
    end
    return select(2, coroutine.resume(worker, ...))
  end,
  function(...) return pcall(Rig.call, ...) end,
  function(...) Rig.hook(serial, Meddle); return pcall(...) end,
  function(...)
    if debug.sethook then debug.sethook(debug_hook, "crl", serial % 3) end
    return pcall(...)
  end,
}

local function unhook(...)
  Rig.unhook()
  if debug.sethook then debug.sethook() end
  return ...
end

local function run(call)
  local word, a, b = call.word, value(call.a), value(call.b)
  print(call.body, call.at)
  local ok, result = report(unhook(call.way(call.site, things[call.at], word, Leaves[word], a, b, a, b)))
  if ok and (type(result) == "userdata" or type(result) == "table") then
    if Bridge.IsValid(result) then kept[result] = true end
    return result
  end
end

local recent, calls = {}, 0
local function subject(n, usual)
  local at = n < 96 and #recent > 0 and pick(recent, n).at
  if at and at <= OBJECTS and usual[#usual] < THINGS then return at end
  return n < 228 and pick(usual, n) or n % THINGS + 1
end
local function name(n) return n < 128 and #recent > 0 and pick(recent, n).name or pick(names, n) end
local function module(n) return require(pick(modules, n)) end
local function new_object(n) return n < 192 and objects[n % OBJECTS + 1] or value(n * 37 % 256) end

local function dump(at) print(at, pcall(Rig.state, objects[at])) end

-- Each takes the place of a thing, a name and two bytes.
local edits = {
  function(_, k, m, n) module(m)[k] = pick(constants, n) end,
  function(_, k, m, n) rawset(module(m), k, pick(functions, n)) end,
  function(_, k, m) module(m)[k] = nil end,
  function(_, k, m, n) Rig.set(module(m), k, n % 2 == 0 and n or nil) end,
  function(_, k, m, n)
    local function fallback(_, key) Meddle(); return key == k and n or nil end
    local index = pick(table.pack(nil, module(n // 6), module(m), { [k] = n }, fallback, 5), n)
    local metatable = m & 4 == 0 and getmetatable(module(m)) or {}
    metatable.__index = index
    if m & 4 ~= 0 or not getmetatable(module(m)) then setmetatable(module(m), metatable) end
  end,
  function(_, _, m) setmetatable(module(m), nil) end,
  function(_, _, m, n)
    for i = 1, 20 do rawset(module(m), "filler" .. i, n % 2 == 0 and i or nil) end
  end,
  function(_, _, m, n)
    Rig.set_source(pick(modules, m), source(pick(modules, m), n))
    Bridge.Reload(pick(modules, m))
  end,

  function(at, _, _, n) things[at].Object = new_object(n) end,
  function(at, _, _, n) local k = "Object"; things[at][k] = new_object(n) end,
  function(at, _, m, n) pick({ rawset, Rig.set, Rig.raw_set }, m)(things[at], "Object", new_object(n)) end,
  function(at, _, m) pick({ rawset, Rig.set, Rig.raw_set }, m)(things[at], "Object", nil) end,
  function(at) things[at].Object = nil end,
  function(at) rawset(things[at], "Object", objects[at]) end,
  function(at, _, m)
    local x, y = things[at], things[m % OBJECTS + 1]
    x.Object, y.Object = y.Object, x.Object
  end,
  function(at, k, _, n) rawset(things[at], k, value(n)) end,
  function(at, k) rawset(things[at], k, nil) end,
  function(at, _, m, n) for i = 1, n % 24 do rawset(things[at], m & 1 == 0 and i or "filler" .. i, i) end end,
  function(at, _, m)
    for k in next, things[at] do
      if k ~= "Object" or m % 4 == 0 then things[at][k] = nil end
    end
  end,
  function(at, _, m) Rig.copy_metatable(things[at], m < 64 and {} or things[m % OBJECTS + 1]) end,
  function(at, _, _, n)
    local plain = { Object = new_object(n) }
    Rig.copy_metatable(plain, things[at])
    things[at] = plain
  end,

  function(at, _, m, n)
    local instance = Bridge.Bind(things[at], pick(modules, m))
    if n % 2 == 0 then things[at] = instance end
  end,
  function(at) Bridge.Unbind(things[at]) end,
  function(at, _, m, n)
    Bridge.Unbind(objects[at])
    things[n % 2 == 0 and at or THINGS] = Bridge.Bind(objects[at], pick(modules, m))
  end,
  function(at, _, m, n)
    at = (at - 1) % OBJECTS + 1
    dump(at)
    spawn(at, n, modules[m % 6])
  end,
  -- The new object takes the slot of the old one, whose thing stays.
  function(at, _, m, n)
    dump(at)
    Rig.destroy(objects[at])
    spawn((at + m % 3) % OBJECTS + 1, n, modules[m % 6])
  end,
  function(_, _, m) if m < 64 then Rig.sink() else Rig.spawn(6, -m) end end,
  function(at, k, _, n) things[at][pick({ "pos", "body", "spare", "path" }, n)] = n < 192 and {} or nil end,
  function(_, k, m, n) Rig.extend(pick({ "Unit", "Hero", "Boss", "Ship", "V2" }, m), k, n) end,
  function() collectgarbage("step") end,
}

local function step(what, which, at, word, a, b)
  unhook()
  if what < 160 then
    local family = pick(families, what)
    local call = { at = subject(at, family.usual), a = a, b = b, way = pick(ways, what // #families) }
    call.word = family.words == names and name(word) or pick(family.words, word)
    call.name = (family.words == names or family.words == methods) and call.word or "pos"
    call.site, call.body = site(pick(family, which), call.word)
    if family.words ~= leaves then recent[calls % 3 + 1], calls = call, calls + 1 end
    run(call)
    local result = run(call)
    if result and b % 4 == 0 then things[OBJECTS + 1 + b // 4 % (THINGS - OBJECTS)] = result end
    return
  end
  local function edit()
    print("edit", which % #edits + 1, pcall(pick(edits, which), subject(at, instances), name(word), a, b))
  end
  if what < 236 then
    edit()
  elseif what < 250 then
    pending = edit
  else
    kept, worker = {}, nil
    collectgarbage()
    for i = 1, THINGS do
      if Bridge.IsValid(things[i]) then kept[things[i]] = true end
    end
  end
  for _, call in ipairs(recent) do run(call) end
end

return step, function()
  unhook()
  for at = 1, OBJECTS do dump(at) end
  print(count())
end
