-- The fixture itself, so that its two versions agree.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor = Host.World, Host.Actor

case("objects start with their defaults", function()
  local a = World.Spawn(Host.Pawn)
  equal(table.concat({ a.Name, a.Hp, a.Ticks, a.Hits, a.Team, a.Speed }, " "), "actor 100 0 0 0 1.0")
  assert(a.Location == Host.Vec3() and a.Target == nil and #a.Path + #a.Stats + #a.Tags == 0)
  equal(World.NewItem().Value, 0)
  raises(function() World.Spawn(Host.Item) end)
  raises(function() World.Spawn("Actor") end, "expected")
end)

case("ids are never reused", function()
  local a = World.Spawn(Actor)
  local id, count = a.Id, World.Count()
  World.Destroy(a)
  equal(World.Count(), count - 1)
  assert(World.Spawn(Actor).Id ~= id)
  equal(World.Find(id), nil)
end)

case("sums wrap", function()
  local a = World.Spawn(Actor)
  equal(a:Add(0x7fffffff, 1), -0x80000000)
  a.Hp = -0x80000000
  a:TakeDamage(1)
  equal(a.Hp, 0x7fffffff)
end)

case("an actor that its script destroys is returned released", function()
  local count = World.Count()
  for _, hook in ipairs { "Initialize", "BeginPlay" } do
    check.module(hook)[hook] = function(self) World.Destroy(self) end
    equal(World.Spawn(Actor, hook):IsValid(), false)
  end
  equal(World.Count(), count)
end)

case("Tick visits the rooted actors in spawn order, then the delays", function()
  local M, log, all = check.module "Ticker", check.log(), {}
  function M:Tick(dt)
    log(self.Name .. dt)
    if self.Name == "a" then World.Destroy(all.c) end
  end
  for name in ("abcd"):gmatch(".") do
    all[name] = World.Spawn(Actor, "Ticker")
    all[name].Name = name
  end
  World.Forget(all.b)
  for _, seconds in ipairs { 0.5, 0.25, 0.75 } do
    Bridge.Task(function() log(World.Delay(seconds)) end)
  end
  World.Tick(0.5)
  equal(log:take(), "a0.5 d0.5 0.25 0.5")
end)
