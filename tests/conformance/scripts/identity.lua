-- Members, identity and lifetime of objects.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor, Pawn, Widget = Host.World, Host.Actor, Host.Pawn, Host.Widget
local Plain = check.module "Plain"
check.module "Guard"

case("members come from every ancestor, and from no other class", function()
  local guard, actor = World.Spawn(Host.Guard).Object, World.Spawn(Actor)
  guard.Speed, guard.Hp = 2, 3
  equal(guard:Add(guard.Speed, guard.Hp), 5)
  equal(actor.Speed, nil)
  equal(actor[1], nil)
  raises(function() actor.Speed = 1 end, "unknown", "Speed", "Actor")
  raises(function() actor.Add = print end, "Add")
  raises(function() guard.Id = 0 end, "read-only", "Id")
  assert(guard:IsA(Host.Guard) and guard:IsA(Pawn) and guard:IsA(Actor))
  assert(not actor:IsA(Pawn) and not guard:IsA(Host.Item))
  equal(guard:GetClass(), Host.Guard)
end)

case("the host hands out the instance while an object is bound", function()
  local raw, holder = World.Spawn(Pawn), World.Spawn(Actor)
  holder.Target = raw
  local names = { [raw] = "raw" }
  equal(names[holder.Target], "raw")
  local instance = Bridge.Bind(raw, "Plain")
  names[instance] = "instance"
  assert(instance ~= raw)
  equal(names[holder.Target], "instance")
  equal(names[holder.Target.Object], "raw")
  assert(instance:IsA(Actor) and instance:IsValid())
  equal(instance:GetClass(), Pawn)
  Bridge.Unbind(raw)
  equal(names[holder.Target], "raw")
end)

case("an instance lasts as long as its object, held or not", function()
  local id
  check.apart(function()
    local a = World.Spawn(Actor, "Plain")
    id, a.note = a.Id, "kept"
  end)
  check.collect()
  equal(World.Find(id).note, "kept")
end)

case("IsValid and tostring never raise", function()
  local others = table.pack(nil, false, 1, "x", {}, print, io.stdout, Actor, { Object = World.Spawn(Actor) })
  for i = 1, others.n do equal(Bridge.IsValid(others[i]), false) end
  equal(Bridge.IsValid(), false)
  for _, a in ipairs { World.Spawn(Pawn), World.Spawn(Pawn, "Plain") } do
    assert(a:IsValid() and Bridge.IsValid(a))
    check.mentions(tostring(a), "Pawn")
    assert(not tostring(a):find("released"))
    World.Destroy(a)
    equal(a:IsValid(), false)
    equal(Bridge.IsValid(a), false)
    check.mentions(tostring(a), "Pawn", "released")
  end
end)

case("all of a destroyed object is released, but its instance's fields", function()
  local a = World.Spawn(Pawn, "Plain")
  a.note, a.Path = "mine", { {} }
  local add, path, point, stats, tags = a.Add, a.Path, a.Path[1], a.Stats, a.Tags
  World.Destroy(a)
  for _, use in ipairs {
    function() return a.Speed end,
    function() a.Hp = 1 end,
    function() a.Object.Hp = 1 end,
    function() add(a, 1, 2) end,
    function() a:TakeDamage(1) end,
    function() return #path end,
    function() path[1] = {} end,
    function() return point.X end,
    function() return point:Copy() end,
    function() return stats.armor end,
    function() for _ in pairs(tags) do end end,
    function() Bridge.ToTable(path) end,
    function() Bridge.Ref(a) end,
    function() Bridge.Bind(a, "Plain") end,
    function() World.Destroy(a) end,
  } do
    raises(use, "Pawn", "released")
  end
  equal(a.note, "mine")
end)

case("holding a host-owned object, bound or not, does not keep it", function()
  local raw, bound, holder = World.Spawn(Actor), World.Spawn(Actor, "Plain"), World.Spawn(Actor)
  holder.Target = raw
  World.Forget(raw)
  World.Forget(bound)
  World.CollectGarbage()
  assert(not raw:IsValid() and not bound:IsValid())
  equal(holder.Target, nil)
end)

case("holding a shared or Lua-owned object keeps it", function()
  local item, widget = World.NewItem(), Widget()
  item.Value, widget.Position.X = 3, 4
  check.collect()
  equal(item.Value + widget.Position.X, 7)
  equal(Widget.Live(), 1)
end)

case("a pin lasts as long as its token", function()
  local a, before = World.Spawn(Actor, "Plain"), Bridge.Stats().pins
  World.Forget(a)
  do
    local token <close> = Bridge.Ref(a)
    local other = Bridge.Ref(a.Object)
    equal(Bridge.Stats().pins, before + 2)
    Bridge.Unref(other)
    Bridge.Unref(other)
    check.collect()
    assert(a:IsValid())
    Bridge.Unref(token)
  end
  equal(Bridge.Stats().pins, before)
  World.CollectGarbage()
  assert(not a:IsValid())
  raises(function() Bridge.Ref(1) end, "expected")
  raises(function() Bridge.Unref({}) end, "expected")
end)

case("a pin does not stop Destroy, nor pass to the next object", function()
  local a = World.Spawn(Actor)
  local token = Bridge.Ref(a)
  World.Destroy(a)
  local b = World.Spawn(Actor)
  local _ <close> = Bridge.Ref(b)
  World.Forget(b)
  Bridge.Unref(token)
  check.collect()
  assert(b:IsValid() and not a:IsValid())
end)

case("only types with a constructor can be called", function()
  equal(Host.Vec3(nil, 2).Y, 2)
  equal(Widget():GetClass(), Widget)
  for _, name in ipairs { "Actor", "Item", "Team", "MathLib" } do
    raises(function() Host[name]() end, name)
  end
end)

case("Stats counts, and the counts come back", function()
  function Plain:Heard() end
  check.collect()
  local before = Bridge.Stats()
  equal(math.type(before.refs), "integer")
  local function cycle()
    local a = World.Spawn(Actor, "Plain")
    local _ <close> = Bridge.Ref(a)
    a.OnDamaged:Add(a, "Heard")
    Bridge.Task(a, World.Delay, 1)
    local during = Bridge.Stats()
    for _, name in ipairs { "instances", "listeners", "tasks", "pins" } do
      equal(name .. during[name], name .. before[name] + 1)
    end
    World.Destroy(a)
  end
  local function refs_after(count)
    for _ = 1, count do cycle() end
    World.Tick(2)
    check.collect()
    return Bridge.Stats().refs
  end
  local settled = refs_after(50)
  equal(refs_after(50), settled)
end)
