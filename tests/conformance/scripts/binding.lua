-- Which module an object gets, and what its instance sees.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor, Pawn, module = Host.World, Host.Actor, Host.Pawn, check.module

module("Plain").label = "plain"
module("Other").label = "other"

case("a plain table is a module", function()
  package.preload.Bare = function() return { Describe = function() return "bare", 2 end } end
  equal(Bridge.Call(World.Spawn(Actor, "Bare"), "Describe"), "bare")
  package.preload.Number = function() return 5 end
  raises(function() World.Spawn(Actor, "Number") end, "Number")
  raises(function() Class("NoSuchParent") end, "NoSuchParent")
end)

case("modules and classes mix freely", function()
  local a, b, c = World.Spawn(Actor, "Plain"), World.Spawn(Pawn, "Plain"), World.Spawn(Pawn, "Other")
  equal(a.label .. b.label .. c.label, "plainplainother")
  equal(a.Speed, nil)
  equal(b.Speed, 1)
  a.Speed = "mine"
  equal(rawget(a, "Speed"), "mine")
  equal(type(a), "table")
  equal(type(rawget(a, "Object")), "userdata")
end)

case("an unbound instance keeps its fields, and passes as the object", function()
  local M, raw = module "Keeper", World.Spawn(Actor)
  function M:Initialize(init) self.note = init end
  function M:TakeDamage() return 0 end
  local old = Bridge.Bind(raw, "Keeper", "first")
  raises(function() Bridge.Bind(old, "Keeper") end, "already bound")
  Bridge.Unbind(old)
  equal(old.note, "first")
  equal(World.Spawn(Actor):Attack(old, 5), 5)
  local new = Bridge.Bind(old, "Keeper", "second")
  equal(new.note .. old.note, "secondfirst")
  assert(rawequal(new.Object, raw) and rawequal(World.Find(raw.Id), new))
end)

case("reads go from the instance through the modules to the class", function()
  local Parent, Child = module "Parent", module("Child", "Parent")
  local a = World.Spawn(Pawn, "Child")
  equal(a:Add(1, 2), 3)
  function Parent:Add() return "parent" end
  equal(a:Add(1, 2), "parent")
  function Child:Add() return "child" end
  equal(a:Add(1, 2), "child")
  function a:Add() return "instance" end
  equal(a:Add(1, 2), "instance")
  equal(a.Object:Add(1, 2), 3)
  a.Add, Child.Add, Parent.Add = nil, nil, nil
  equal(a:Add(1, 2), 3)
  Parent.flag, Child.flag = true, false
  equal(a.flag, false)
  equal(a.nothing, nil)
end)

case("writes go to a property, or else to the instance", function()
  local a, b = World.Spawn(Pawn, "Plain"), World.Spawn(Pawn, "Plain")
  a.Hp, a.Speed, a.label, a[1] = 1, 2, "mine", "one"
  equal(a.Object.Hp + a.Object.Speed, 3)
  equal(rawget(a, "label") .. rawget(a, 1) .. b.label, "mineoneplain")
  raises(function() a.Hp = "x" end, "Hp", "expected")
  raises(function() a.Id = 1 end, "read-only")
  equal(rawget(a, "Hp"), nil)
end)

case("a module field named like a property fails the binding", function()
  module("Clash").Speed = 3
  module("Heir", "Clash")
  equal(World.Spawn(Actor, "Clash").Speed, 3)
  local raw = World.Spawn(Pawn)
  raises(function() Bridge.Bind(raw, "Clash") end, "Clash", "Speed")
  raises(function() Bridge.Bind(raw, "Heir") end, "Speed")
  assert(rawequal(World.Find(raw.Id), raw))
end)

case("Super is the parent, which sees its own ancestors", function()
  local A, B, C = module "A", module("B", "A"), module("C", "B")
  function A:Who() return "a" end
  function B:Who() return "b" .. B.Super.Who(self) end
  function C:Who() return "c" .. C.Super.Who(self) end
  A.depth = 1
  equal(World.Spawn(Actor, "C"):Who(), "cba")
  equal(C.Super.depth, 1)
  equal(C.Super.Super, A)
  equal(A.Super, nil)
  raises(function() return World.Spawn(Actor, "A").Super end, "M.Super")
end)

case("Initialize sees a complete object", function()
  local M, seen = module "Early", nil
  function M:Initialize(init)
    seen = { self.Hp, self.Name, self.Speed, tostring(init), tostring(rawequal(World.Find(self.Id), self)) }
  end
  World.Spawn(Pawn, "Early")
  equal(table.concat(seen, " "), "100 actor 1.0 nil true")
  World.Spawn(Pawn, "Early", false)
  equal(seen[4], "false")
end)

case("Deinitialize runs once, while the object is valid", function()
  local M, log = module "Leaver", check.log()
  function M:Deinitialize() log(self:IsValid() and self.Hp) end
  local a = World.Spawn(Actor, "Leaver")
  Bridge.Unbind(a)
  Bridge.Unbind(a)
  World.Destroy(a)
  equal(log:take(), "100")
  World.Forget(World.Spawn(Actor, "Leaver"))
  World.CollectGarbage()
  equal(log:take(), "100")
  function M:Deinitialize() log("bye"); World.Destroy(self) end
  local count = World.Count()
  World.Destroy(World.Spawn(Actor, "Leaver"))
  equal(log:take(), "bye")
  equal(World.Count(), count)
end)

case("a failing Deinitialize does not stop the destruction", function()
  module("Clinger").Deinitialize = function() error("not yet") end
  local a = World.Spawn(Actor, "Clinger")
  World.Destroy(a)
  assert(not a:IsValid())
  check.reported("not yet")
end)

case("after a failed load or Initialize the object is unbound", function()
  local M, log, raw = module "Broken", check.log(), World.Spawn(Actor)
  function M:Initialize() error("no start") end
  function M:Deinitialize() log("end") end
  World.SetSource("Typo", "return {")
  local instances = Bridge.Stats().instances
  raises(function() Bridge.Bind(raw, "Broken") end, "no start")
  raises(function() Bridge.Bind(raw, "Typo") end, "Typo.lua:1")
  raises(function() World.Spawn(Actor, "Broken") end, "no start")
  equal(Bridge.Stats().instances, instances)
  assert(rawequal(World.Find(raw.Id), raw))
  equal(Bridge.Bind(raw, "Plain").label, "plain")
  equal(log:take(), "")
end)

case("a Lua-owned or shared object can be bound", function()
  check.apart(function()
    local widget = Bridge.Bind(Host.Widget(), "Plain")
    widget.cycle = widget
    check.collect()
    equal(widget.label .. widget.Position.X, "plain0.0")
  end)
  check.collect()
  equal(Host.Widget.Live(), 0)
  local item = Bridge.Bind(World.NewItem(), "Plain")
  item.Value = 3
  equal(item.Object.Value, 3)
end)
