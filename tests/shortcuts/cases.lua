-- Each case runs with and without a hook, which turns the shortcuts off, and the logs must agree.
local log, cases = {}, {}

local function show(value)
  if math.type(value) then return math.type(value) .. " " .. value end
  return (tostring(value):gsub("0x%x+", "ADDRESS"))
end

local function note(...)
  local shown = table.pack(...)
  for i = 1, shown.n do shown[i] = show(shown[i]) end
  log[#log + 1] = table.concat(shown, ", ")
  return ...
end

-- Only a member that has been used has a shortcut, so everything runs three times.
local function try(body, ...)
  for _ = 1, 2 do note(xpcall(body, debug.traceback, ...)) end
  return note(xpcall(body, debug.traceback, ...))
end

local function gives(wanted, body, ...)
  local ok, got = try(body, ...)
  assert(ok and got == wanted and math.type(got) == math.type(wanted), got)
end

local function fails(words, body, ...)
  local ok, message = try(body, ...)
  assert(not ok and message:find(words, 1, true), message)
end

local function bound(kind, module)
  module = module or Class()
  local name = "Module" .. #log
  note(name)
  package.loaded[name] = module
  return Bridge.Bind(spawn(kind), name), module
end

local function units() return { spawn(), spawn "guard", (bound()), (bound "guard"), (bound "shared") } end
local function health(unit) return unit.i32 end
local function set_health(unit, value) unit.i32 = value end
local Vec2 = Host.Vec2

function cases.every_scalar_takes_just_the_values_that_fit()
  local values = { 0.0, -1, 1.5, 3.0, 1e40, 0 / 0, "1", true, false, {}, math.mininteger, math.maxinteger }
  for _, bits in ipairs { 7, 8, 15, 16, 24, 31, 32 } do
    for _, n in ipairs { (1 << bits) - 1, (1 << bits) + 1, 1 << bits, -(1 << bits), -(1 << bits) - 1 } do
      values[#values + 1] = n
    end
  end
  for name in ("i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 bool level"):gmatch "%w+" do
    local assign = load(("local unit, value = ... unit.%s = value"):format(name), "=assign")
    local read = load(("local unit = ... unit = unit.%s return unit"):format(name), "=read")
    for _, unit in ipairs { spawn "guard", (bound()) } do
      for i = 1, #values + 1 do
        note(pcall(assign, unit, values[i]))
        note(read(unit), pcall(function() unit[name] = values[i] return unit[name] end))
      end
    end
  end
end

function cases.a_failed_write_changes_nothing()
  for _, unit in ipairs(units()) do
    gives(nil, set_health, unit, 5)
    fails("out of range", set_health, unit, 1 << 31)
    fails("expected i32", set_health, unit, "6")
    fails("read-only", function() unit.level = 1 end)
    fails("read-only", function() unit.home.x = 1 end)
    fails("read-only", function() unit.home:grow(1) end)
    gives(5, health, unit)
  end
end

function cases.a_released_object_is_not_its_slots_next_one()
  for _, unit in ipairs(units()) do
    local low = unit.bounds.low
    gives(0.0, function() unit:heal(1) return low.x end)
    destroy(unit)
    spawn().i32 = 99
    fails("released", health, unit)
    fails("released", set_health, unit, 1)
    fails("released", function() return unit.bounds end)
    fails("released", function() return unit:heal(1) end)
    fails("released", function() return unit:widen(1) end)
    fails("released", function() low.x = 1 end)
    fails("released", function() return low + low end)
  end
end

function cases.an_instance_follows_its_object_field_however_that_is_written()
  local key = "Object"
  local ways = {
    function(t, v) t.Object = v end,
    function(t, v) t[key] = v end,
    function(t, v) rawset(t, "Object", v) end,
    function(t, v) host_set(t, "Object", v) end,
    function(t, v) load("Object = ...", "=env", "t", t)(v) end,
    function(t, v) setmetatable({}, { __newindex = t }).Object = v end,
  }
  for _, write in ipairs(ways) do
    for _, junk in ipairs { false, Vec2(1, 2), spawn "guard", io.stdout } do
      local instance, other = bound(), spawn()
      instance.i32, other.i32 = 1, 2
      gives(1, health, instance)
      write(instance, other)
      gives(2, health, instance)
      gives(2, function() return instance:heal(0) end)
      write(instance, junk)
      fails("expected the object of this instance", health, instance)
      try(function() return instance:heal(0) end)
    end
  end
end

function cases.module_reads_stay_live()
  local parent = Class()
  local instance, module = bound("guard", Class(parent))
  gives(0, health, instance)
  parent.i32 = "parent"
  gives("parent", health, instance)
  module.i32 = "module"
  gives("module", health, instance)
  module.i32, parent.i32 = nil, nil
  gives(0, health, instance)
  setmetatable(parent, { __index = function(_, name) return name end })
  gives("i32", health, instance)
  getmetatable(parent).__index = module
  fails("loop", health, instance)
  getmetatable(parent).__index = nil
  gives(0, health, instance)
  getmetatable(module).__index = { i32 = "another parent" }
  gives("another parent", health, instance)
  rawset(instance, "i32", "own")
  gives("own", health, instance)
  fails("M.Super", function() return instance.Super end)
  gives(3, function() instance.Object.i32 = 0 instance.Overridden.tick(instance, 3) return instance.Object.i32 end)
end

function cases.the_host_may_edit_or_move_an_instances_metatable()
  local instance, guard = bound(), bound "guard"
  local own, guards = real_metatable(instance), real_metatable(guard)
  gives(0, health, instance)
  set_real_metatable(instance, guards)
  fails("expected the object of this instance", function() return instance.shifts end)
  set_real_metatable(instance, own)
  gives(0, health, instance)
  set_real_metatable(guards, own)
  fails("expected the object of this instance", health, guards)
  gives(0, health, guard)
  own.__index = function() return "edited" end
  gives("edited", health, instance)
end

function cases.an_extension_replaces_a_warm_member()
  for _, guard in ipairs { spawn "guard", (bound "guard") } do gives(0, function() return guard.i8 end) end
  extend()
  for _, guard in ipairs { spawn "guard", (bound "guard") } do
    gives("a function", function() return guard.i8() end)
    gives(0, health, guard)
  end
end

function cases.views_write_through_and_detach()
  for _, unit in ipairs(units()) do
    local bounds = unit.bounds
    local high = bounds.high
    gives(4.0, function() unit.bounds.high.y = 4 return high.y end)
    gives(3.0, function() return unit.bounds.high:grow(1) end)
    fails("cannot shrink", function() high:grow(-1) end)
    gives(3.0, function() return unit.bounds.high.x end)
    unit.bounds = {}
    gives(9.0, function() high.x = 9 return bounds.high.x + unit.bounds.high.x end)
  end
end

function cases.leaves_take_and_give_any_number_of_values()
  try(function() local a, b, c, d, e = three(1) return a, b, c, d, e end)
  try(function() local a, b = three(1, 2, true, "extra") return a, b end)
  try(function() return three(three(1, 2.5)) end)
  try(function(...) return 0, three(...) end, 3.0, nil, false)
  try(function() local a = nothing() return a, select("#", nothing()), #{ nine() } end)
  try(function() return count(2), count(3.0), flip(1), flip("Right"), #list(3) end)
  gives("a", function() return (cut("abc")) end)
  gives(("ab"):rep(30), function() return cut(("ab"):rep(40), 60) end)
  fails("argument #1: expected i64, got no value", function() three() end)
  fails("argument #3: expected bool", function() return three(1, 2, 3) end)
  fails("UTF-8", function() cut("\255") end)
  fails("unknown", function() flip(3) end)
end

function cases.a_leaf_that_fails_has_run_once()
  for _, unit in ipairs(units()) do
    fails("Unit.overflow: 18446744073709551615 is out of range", function() unit:overflow() end)
    gives(3, health, unit)
    fails("out of range", function() return unit.u64 end)
    fails("passed twice", function() unit:drain(unit) end)
    fails("call methods with ':'", function() unit.heal(1) end)
    gives(unit, function() return same(unit) end)
  end
end

function cases.operators_and_constructors()
  local v = Vec2(1, 2)
  gives(Vec2(2.5, 5), function() return v + v * 1.5 end)
  gives(Vec2(2, 4), function() local p, k = v, 2 p = p * k return p end)
  gives(Vec2(9, 8), function() return 10 - v end)
  gives(Vec2(2, 9), function() return v + { x = 1, y = 7 } end)
  gives(7.0, function() local p = Vec2(1) return p.y + Vec2(1, nil).y - 7 end)
  fails("Vec2.__div: no direction", function() return v / 0 end)
  fails("argument #2 (y): expected f64", function() local p = Vec2(1, "2") return p end)
  fails("expected", function() return 2 * v end)
  fails("attempt to perform arithmetic", function() return v % 2 end)
  local p = v
  for _ = 1, 20000 do p = p + v * 0.5 end
  assert(p == Vec2(10001, 20002))
end

function cases.dynamic_functions_may_reenter_and_move_the_stack()
  local function deep(n) return n == 0 and 0 or 1 + deep(n - 1) end
  function reenter(n) assert(deep(n) > 0, "too shallow") end
  gives(5, function() return Host.sum(2, 3) end)
  gives(4999, function() local a, b = Host.sum(-1, 5000) return b or a end)
  fails("too shallow", function() Host.sum(-1, 0) end)
  fails("argument #2 (b)", function() Host.sum(1) end)
  for _, unit in ipairs(units()) do
    unit.i32 = 1
    gives(12, function() return unit:widen(3) + unit:widen() end)
    fails("out of range", function() unit:widen(63) end)
    fails("self", function() unit.widen(Vec2(1, 2), 1) end)
  end
end

function cases.too_many_nested_calls_fail_at_the_same_line()
  local unit, v = bound(), Vec2(1, 2)
  local function nest()
    local x = unit.i32
    x = v * 2
    error(select(2, pcall(nest)), 0)
  end
  fails("stack overflow", nest)
end

return cases, function() return log end
