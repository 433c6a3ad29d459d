-- What errors say, and how they travel.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor = Host.World, Host.Actor

local function failure(source, ...)
  return select(2, pcall(assert(load(source, "@Guard.lua")), ...))
end

case("an error names the position, the member and the cause", function()
  local a = World.Spawn(Actor)
  equal(
    failure("local a = ...\n\na:Attack(a, 'x')", a),
    "Guard.lua:3: Actor.Attack: argument #2 (amount): expected i32, got string"
  )
  check.mentions(failure("local a = ...\na.Hp = 'x'", a), "Guard.lua:2:", "Actor.Hp", "expected i32, got string")
  check.mentions(failure("local a = ...\na.Location.X = {}", a), "Guard.lua:2:", "Vec3.X", "expected")
  check.mentions(failure("local a = ...\na.Path[2] = {}", a), "Guard.lua:2:", "out of range")
  check.mentions(failure("\nHost.MathLib.DivMod(1, 0)"), "Guard.lua:2:", "MathLib.DivMod", "division by zero")
  check.mentions(failure("\nHost.Vec3(1, 'y')"), "Guard.lua:2:", "Vec3", "#2", "expected")
end)

case("a wrong or missing self suggests a colon", function()
  local a = World.Spawn(Actor)
  local function suggests(fn)
    raises(fn, "Actor.Add", "self")
    assert(select(2, pcall(fn)):find("['`\"]:['`\"]"))
  end
  suggests(function() a.Add() end)
  suggests(function() a.Add(1, 2) end)
  for _, wrong in ipairs { io.stdout, Host.Vec3(), Host.Widget(), { Object = a } } do
    suggests(function() a.Add(wrong, 1, 2) end)
  end
end)

case("a wrong left operand does not suggest a colon", function()
  equal(failure("return 2 * Host.Vec3()"), "Guard.lua:1: Vec3.__mul: self: expected Vec3, got number")
end)

case("values that do not convert change nothing", function()
  local a, b = World.Spawn(Actor), World.Spawn(Actor)
  a.Path = { { X = 1 } }
  local path, first = a.Path, a.Path[1]
  raises(function() a:Attack(b, 0.5) end, "fraction")
  raises(function() a.Name = "\255" end, "UTF-8")
  raises(function() a.Path = { {}, {}, false } end, "[3]")
  raises(function() a.Path[1] = { X = 2, Y = false } end, "Y")
  raises(function() a.Path[2] = "x" end, "expected")
  raises(function() a.Stats.luck = "x" end, "expected")
  equal(table.concat({ a.Hits, b.Hp, a.Name, #a.Path, #a.Stats, a.Path[1].X }, " "), "0 100 actor 1 0 1.0")
  assert(rawequal(a.Path, path) and rawequal(a.Path[1], first))
end)

case("a script's error passes through host calls unchanged", function()
  local M, thrown = check.module "Thrower", nil
  function M:TakeDamage() error(thrown, 0) end
  local a, victim = World.Spawn(Actor), World.Spawn(Actor, "Thrower")
  local hostile = setmetatable({}, { __tostring = function() error("again") end })
  local values = table.pack("plain", "a\0b\255", { code = 1 }, 42, false, hostile, a, nil)
  for i = 1, values.n do
    thrown = values[i]
    local ok, caught = pcall(a.Attack, a, victim, 1)
    assert(not ok)
    assert(rawequal(caught, thrown), i)
  end
  equal(a.Hits, 0)
  equal(victim.Hp, 100)
end)

case("endless recursion through the host overflows", function()
  local M = check.module "Mirror"
  function M:TakeDamage(amount) return (self:Attack(self, amount)) end
  local a = World.Spawn(Actor, "Mirror")
  raises(function() a:TakeDamage(1) end, "overflow")
  raises(coroutine.wrap(function() a:TakeDamage(1) end), "overflow")
  local b = World.Spawn(Actor)
  b.CanBeHit:Bind(function(amount) return b:TakeDamage(amount) > 0 end)
  raises(function() b:TakeDamage(1) end, "overflow")
  equal(a:Add(1, 2), 3)
end)
