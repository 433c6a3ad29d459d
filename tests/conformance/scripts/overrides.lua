-- What happens when the host dispatches an overridable function.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor, module = Host.World, Host.Actor, check.module

case("an override gets self and the parameters, with outs as nil", function()
  local M, seen = module "Witness", nil
  function M.TakeDamage(...) seen = table.pack(...); return 7 end
  function M.Describe(...) seen = table.pack(...); return "x" end
  local a, b = World.Spawn(Actor, "Witness"), World.Spawn(Actor, "Witness")
  equal(a:Attack(b, 3), 7)
  assert(rawequal(seen[1], b) and seen[2] == 3 and rawequal(seen[3], a))
  Bridge.Call(b, "TakeDamage", 4)
  equal(seen[3], nil)
  Bridge.Call(b, "Describe")
  assert(rawequal(seen[1], b) and seen[2] == nil)
  equal(b.Hp, 100)
end)

case("outs that are left off keep their values", function()
  module("Terse").Describe = function() return "terse" end
  local name, level = World.Spawn(Actor, "Terse").Object:Describe()
  equal(name, "terse")
  equal(level, 0)
end)

case("a wrong or missing result names the function", function()
  local M = module "Sloppy"
  local a = World.Spawn(Actor, "Sloppy").Object
  function M:TakeDamage() return "lots" end
  raises(function() a:TakeDamage(1) end, "TakeDamage", "expected")
  function M:TakeDamage() return 0.5 end
  raises(function() a:TakeDamage(1) end, "TakeDamage", "fraction")
  function M:Describe() end
  raises(function() a:Describe() end, "Describe", "expected")
  function M:Describe() return "ok", "high" end
  raises(function() a:Describe() end, "Describe", "expected")
  function M:Tick() return "ignored" end
  equal(select("#", a:Tick(1)), 0)
  equal(a.Hp + a.Ticks, 100)
end)

case("an override may be added and removed at any time", function()
  local Parent = module "Late"
  module("LateChild", "Late")
  local attacker, a = World.Spawn(Actor), World.Spawn(Actor, "LateChild")
  equal(attacker:Attack(a, 1), 1)
  function Parent:TakeDamage() return 0 end
  equal(attacker:Attack(a, 1), 0)
  Parent.TakeDamage = nil
  equal(attacker:Attack(a, 1), 1)
  equal(a.Hp, 98)
end)

case("Overridden runs the native body always, and Object dispatches", function()
  local M, log = module "Both", check.log()
  function M:Describe() return "script", 2 end
  function M:TakeDamage(amount)
    log(amount)
    return amount > 0 and self.Object:TakeDamage(amount - 1) or self.Overridden.TakeDamage(self, 10)
  end
  local a = World.Spawn(Host.Pawn, "Both")
  equal(table.concat({ a.Overridden.Describe(a) }, " "), "actor 1")
  equal(table.concat({ a.Object:Describe() }, " "), "script 2")
  equal(a.Object:TakeDamage(2), 10)
  equal(log:take(), "2 1 0")
  equal(a.Hp, 90)
  a.Overridden.Tick(a, 1)
  equal(a.Ticks, 1)
end)

case("an override may destroy or unbind its own object", function()
  local M = module "Fragile"
  function M:TakeDamage(amount)
    if amount > 1 then World.Destroy(self) else Bridge.Unbind(self) end
    return amount
  end
  local attacker, a, b = World.Spawn(Actor), World.Spawn(Actor, "Fragile"), World.Spawn(Actor, "Fragile")
  equal(attacker:Attack(a, 2) + attacker:Attack(b, 1) + attacker:Attack(b, 5), 8)
  assert(not a:IsValid())
  equal(b.Hp, 95)
  equal(attacker.Hits, 3)
end)

case("an override cannot yield across the host's call", function()
  module("Yielder").TakeDamage = function() coroutine.yield(); return 1 end
  local a = World.Spawn(Actor, "Yielder")
  raises(coroutine.wrap(function() a:Attack(a, 1) end), "yield")
end)
