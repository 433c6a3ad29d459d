-- Multicast and single delegates.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor = Host.World, Host.Actor

case("listeners come in three forms, and Remove takes each", function()
  local a, log, owner = World.Spawn(Actor), check.log(), { tag = "o" }
  local d = a.OnDamaged
  local function free(amount, by) log("free" .. amount .. (by and by.Name or "")) end
  local function owned(self, amount) log(self.tag .. amount) end
  function owner:Named(amount) log("named" .. self.tag .. amount) end
  equal(d:IsBound(), false)
  for _ = 1, 2 do
    d:Add(free)
    d:Add(owner, owned)
    d:Add(owner, "Named")
  end
  equal(#d, 3)
  equal(d:IsBound(), true)
  a:Attack(a, 1)
  equal(log:take(), "free1actor o1 namedo1")
  d:Remove(owned)
  d:Remove({}, "Named")
  equal(#d, 3)
  d:Remove(owner, owned)
  d:Broadcast(2)
  equal(log:take(), "free2 namedo2")
  d:Remove(free)
  d:Remove(owner, "Named")
  equal(#d, 0)
  equal(d:IsBound(), false)
end)

case("one function listens once for each owner and delegate", function()
  local a, b, log = World.Spawn(Actor), World.Spawn(Actor), check.log()
  local x, y = { tag = "x" }, { tag = "y" }
  local function heard(self) log(self.tag) end
  a.OnDamaged:Add(x, heard)
  a.OnDamaged:Add(y, heard)
  b.OnDamaged:Add(x, heard)
  a:TakeDamage(1)
  equal(log:take(), "x y")
  a.OnDamaged:Clear()
  a:TakeDamage(1)
  b:TakeDamage(1)
  equal(log:take(), "x")
end)

case("wrong listeners and arguments are refused", function()
  local a, log = World.Spawn(Actor), check.log()
  raises(function() a.OnDamaged:Add(1) end, "expected")
  raises(function() a.OnDamaged:Add(1, print) end, "expected")
  raises(function() a.OnDamaged.Add(print) end, "self")
  raises(function() a.OnDamaged = print end, "OnDamaged")
  a.OnDamaged:Add(function() log("called") end)
  raises(function() a.OnDamaged:Broadcast("x") end, "expected", "amount")
  raises(function() a.OnDamaged:Broadcast(1, {}) end, "expected")
  raises(function() a.CanBeHit:Execute(0.5) end, "fraction")
  equal(log:take(), "")
  equal(#a.OnDamaged, 1)
end)

case("a subscription ends by Cancel or close, not by being dropped", function()
  local d = World.Spawn(Actor).OnDamaged
  check.apart(function() d:Add(function() end) end)
  check.collect()
  equal(#d, 1)
  do
    local _ <close> = d:Add(print)
    equal(#d, 2)
  end
  equal(#d, 1)
  local old = d:Add(print)
  old:Cancel()
  d:Add(type)
  old:Cancel()
  equal(#d, 2)
end)

case("a single delegate has one listener, in any form", function()
  local a, owner = World.Spawn(Actor), { limit = 3 }
  local d = a.CanBeHit
  equal(d:IsBound(), false)
  d:Bind(function(amount) return amount == 1 end)
  equal(d:IsBound(), true)
  equal(d:Execute(1), true)
  equal(d:Execute(2), false)
  d:Bind(owner, function(self, amount) return amount < self.limit end)
  equal(d:Execute(2), true)
  equal(a:TakeDamage(3), 0)
  d:Unbind()
  d:Unbind()
  equal(d:IsBound(), false)
  equal(a:TakeDamage(3), 3)
end)

case("a single delegate's errors go to its caller", function()
  local a, thrown = World.Spawn(Actor), {}
  a.CanBeHit:Bind(function() error(thrown) end)
  equal(select(2, pcall(a.TakeDamage, a, 1)), thrown)
  equal(select(2, pcall(a.CanBeHit.Execute, a.CanBeHit, 1)), thrown)
  a.CanBeHit:Bind(function() end)
  raises(function() a:TakeDamage(1) end, "CanBeHit", "expected")
  raises(function() a.CanBeHit:Execute(1) end, "CanBeHit", "expected")
  a.CanBeHit:Bind(function() return "yes" end)
  raises(function() a:TakeDamage(1) end, "CanBeHit", "expected")
  equal(a.Hp, 100)
end)

case("a host owner outlives its userdata", function()
  local source, log, id = World.Spawn(Actor), check.log(), nil
  check.apart(function()
    local owner = World.Spawn(Actor)
    id = owner.Id
    source.OnDamaged:Add(owner, function(self) log(self.Id == id) end)
    source.CanBeHit:Bind(owner, function() log("asked"); return true end)
  end)
  check.collect()
  source:TakeDamage(1)
  equal(log:take(), "asked true")
  World.Destroy(World.Find(id))
  assert(not source.OnDamaged:IsBound() and not source.CanBeHit:IsBound())
  equal(source:TakeDamage(1), 1)
  equal(log:take(), "")
end)

case("an instance owns listeners, which find methods by name", function()
  local M, log = check.module "Ears", check.log()
  function M:Heard(amount) log(self.tag .. amount) end
  local source, owner = World.Spawn(Actor), World.Spawn(Actor, "Ears")
  owner.tag = "i"
  source.OnDamaged:Add(owner, "Heard")
  source:TakeDamage(1)
  function M:Heard() log("newer") end
  source:TakeDamage(2)
  World.Forget(owner)
  World.CollectGarbage()
  source:TakeDamage(3)
  equal(log:take(), "i1 newer")
end)

case("a listener never keeps its owner, and is freed with it", function()
  local source, weak = World.Spawn(Actor), setmetatable({}, { __mode = "k" })
  check.collect()
  local listeners, count = Bridge.Stats().listeners, World.Count()
  check.apart(function()
    local actor = World.Spawn(Actor)
    for _, owner in ipairs { {}, Host.Widget(), actor } do
      local function listener() return owner end
      weak[listener] = true
      source.OnDamaged:Add(owner, listener)
    end
    source.OnDamaged:Add(World.NewItem(), print)
    local rules = {}
    source.CanBeHit:Bind(rules, function() return not rules end)
    World.Forget(actor)
  end)
  check.collect()
  equal(#source.OnDamaged, 0)
  equal(source.CanBeHit:IsBound(), false)
  equal(Host.Widget.Live(), 0)
  equal(World.Count(), count)
  equal(Bridge.Stats().listeners, listeners)
  equal(next(weak), nil)
end)

case("a listener with no owner lasts as long as the delegate's object", function()
  local log, weak, id = check.log(), setmetatable({}, { __mode = "k" }), nil
  check.apart(function()
    local source = World.Spawn(Actor)
    local function listener() log("heard") end
    id, weak[listener] = source.Id, true
    source.OnDamaged:Add(listener)
  end)
  check.collect()
  World.Find(id):TakeDamage(1)
  equal(log:take(), "heard")
  local d = World.Find(id).OnDamaged
  World.Destroy(World.Find(id))
  check.collect()
  equal(next(weak), nil)
  raises(function() d:Add(print) end, "Actor", "released")
  raises(function() d:Broadcast(1) end, "released")
end)

case("a Lua-owned object keeps its listeners", function()
  local widget, log = Host.Widget(), check.log()
  check.apart(function() widget.OnClick:Add(function(...) log(select("#", ...)) end) end)
  check.collect()
  widget.OnClick:Broadcast()
  equal(log:take(), "0")
end)

case("broadcasts nest, and see Clear at once", function()
  local a, log = World.Spawn(Actor), check.log()
  a.OnDamaged:Add(function(n)
    log("a" .. n)
    if n == 2 then a.OnDamaged:Broadcast(1) elseif n == 9 then a.OnDamaged:Clear() end
  end)
  a.OnDamaged:Add(function(n) log("b" .. n) end)
  a:TakeDamage(2)
  a:TakeDamage(9)
  equal(log:take(), "a2 a1 b1 b2 a9")
end)

case("a listener's error is reported with its traceback", function()
  local a, log = World.Spawn(Actor), check.log()
  a.OnDamaged:Add(function() error("boom") end)
  a.OnDamaged:Add(function() log("next") end)
  equal(a:TakeDamage(1), 1)
  equal(log:take(), "next")
  check.reported("delegates.lua:", "boom", "traceback")
end)

case("a callback may destroy the delegate's object, or a later owner", function()
  local a, b, owner, log = World.Spawn(Actor), World.Spawn(Actor), World.Spawn(Actor), check.log()
  a.OnDamaged:Add(function() World.Destroy(owner) end)
  a.OnDamaged:Add(owner, function() log("dead owner") end)
  a.OnDamaged:Add(function() World.Destroy(a) end)
  equal(a:TakeDamage(3), 3)
  b.CanBeHit:Bind(function() World.Destroy(b); return true end)
  b.OnDamaged:Add(function() log("dead source") end)
  equal(b:TakeDamage(4), 4)
  equal(log:take(), "")
end)
