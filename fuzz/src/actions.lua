-- What the API target has a script do. Each action takes two values and a small integer.
local World = Host.World
local actions, actors, fuel = {}, {}, 200
local classes = { Host.Actor, Host.Pawn, Host.Turret, Host.Item }
local fields = { "Hp", "Name", "Team", "Location", "Target", "Path", "Stats", "Tags", "OnDamaged",
  "CanBeHit", "Object", "X", "Position", "OnClick", "TakeDamage", "Overridden", 1, 2, 3 }

local function pick(list, n) return list[n % #list + 1] end
local function actor(n) return actors[n % 3] end

-- A key that is an address would give a table another order in the twin process.
local scalars = { boolean = true, number = true, string = true }
local function scalar(key) return scalars[type(key)] and key end

-- The fuel ends callbacks that call each other.
function act(which, a, b, n)
  fuel = fuel - 1
  if fuel > 0 then return pick(actions, which)(a, b, n) end
end

local function later(a, b, n) return function() return act(n, a, b, n // 5) end end

local function source(n)
  return ([[
    local M = Class()
    local count, data = 0, { %d }
    function M:%s(a, b) count = count + 1; act(%d, self, b, count); return data[1] end
    return M]]):format(n, pick({ "Initialize", "Deinitialize", "Tick", "TakeDamage", "BeginPlay" }, n), n)
end

World.SetSource("Mod", source(3))
World.SetSource("Rules.Turret", source(2))
for i = 0, 2 do actors[i] = World.Spawn(classes[i + 1]) end

actions = {
  function(a, b, n) return actor(n) end,
  function(a, b, n) actors[n % 3] = World.Spawn(pick(classes, n), "Mod", a) end,
  function(a, b, n) World.Destroy(actor(n)) end,
  function(a, b, n) World.Destroy(a) end,
  function(a, b, n) World.Forget(actor(n)); World.CollectGarbage(); return World.Count() end,
  function(a, b, n) return actor(n)[pick(fields, n)] end,
  function(a, b, n) actor(n)[pick(fields, n)] = a end,
  function(a, b, n) return a[pick(fields, n)] end,
  function(a, b, n) a[pick(fields, n)] = b end,
  function(a, b, n) return a[b] end,
  function(a, b, n) a[scalar(b)] = n end,
  function(a, b, n) return #a end,
  function(a, b, n) return a + b, a * n end,
  function(a, b, n) return Host.Vec3(n) end,
  function(a, b, n) return Host.Widget() end,
  function(a, b, n) return World.NewItem() end,
  function(a, b, n) local path = actor(n).Path; path[#path + 1] = { X = n }; return path[1] end,
  function(a, b, n) return table.remove(actor(n).Path, 1) end,
  function(a, b, n) actor(n):ClearPath() end,
  function(a, b, n) return actor(n):Trace(n, a) end,
  function(a, b, n) return actor(n):Attack(actor(n // 3), n) end,
  function(a, b, n) return actor(n):Describe() end,
  function(a, b, n) return actor(n).OnDamaged:Add(later(a, b, n)) end,
  function(a, b, n) return actor(n).OnDamaged:Add(a, b) end,
  function(a, b, n) actor(n).OnDamaged:Broadcast(n, a) end,
  function(a, b, n) actor(n).OnDamaged:Clear() end,
  function(a, b, n) actor(n).CanBeHit:Bind(later(a, b, n)) end,
  function(a, b, n) a:Cancel() end,
  function(a, b, n) return Bridge.Task(actor(n), function() World.Delay(1); later(a, b, n)() end) end,
  function(a, b, n)
    return Bridge.Task(function()
      local _ <close> = setmetatable({}, { __close = later(a, b, n) })
      World.Delay(n % 3)
    end)
  end,
  function(a, b, n) return World.Delay(n % 3) end,
  function(a, b, n) World.Tick(1) end,
  function(a, b, n) World.SetSource("Mod", source(n)); Bridge.Reload("Mod") end,
  function(a, b, n) return Bridge.Bind(actor(n), "Mod", a) end,
  function(a, b, n) Bridge.Unbind(actor(n)) end,
  function(a, b, n) return Bridge.Ref(a) end,
  function(a, b, n) return Bridge.ToTable(a) end,
  function(a, b, n) return Host.MathLib[pick({ "Add", "Clamp", "DivMod", "Greet", "Sum" }, n)](a, b) end,
  function(a, b, n) return Host.DynMath[pick({ "Add", "Clamp", "DivMod", "Greet", "Sum" }, n)](a, b) end,
  function(a, b, n) return later(a, b, n) end,
  function(a, b, n) return reenter(later(a, b, n)) end,
  function(a, b, n) local hook = later(a, b, n); return setmetatable({}, { __index = hook, __newindex = hook }) end,
  function(a, b, n) return coroutine.yield(a, b) end,
  function(a, b, n) error(a) end,
  function(a, b, n) return setmetatable({ a }, { __gc = later(a, b, n) }) end,
  function(a, b, n) collectgarbage() end,
  function(a, b, n) return pcall(later(a, b, n)) end,
  function(a, b, n) return coroutine.create(later(a, b, n)) end,
  function(a, b, n) return (coroutine.running()) end,
  function(a, b, n) return select(2, coroutine.resume(a, b)) end,
  function(a, b, n) return coroutine.close(a) end,
  function(a, b, n) local path = actor(n).Path; path[1], path[2] = path[2], path[1] end,
  function(a, b, n) actor(n).Path = { a, { Y = n }, b } end,
  function(a, b, n) table.sort(actor(n).Path, function(p, q) later(p, q, n)(); return p.X < q.X end) end,
  function(a, b, n) for _, point in pairs(actor(n).Path) do later(point, b, n)() end end,
  function(a, b, n) actor(n).Stats[pick(fields, n)] = a; actor(n).Tags[pick(fields, n)] = b end,
  function(a, b, n) return a:Add(b, later(a, b, n)) end,
  function(a, b, n) return a:Remove(b) end,
  function(a, b, n) return a:Broadcast(n) end,
  function(a, b, n) return actor(n).CanBeHit:Execute(n) end,
  function(a, b, n) return Bridge.Task(a, later(a, b, n)) end,
  function(a, b, n) local _ <close> = a; return later(b, a, n)() end,
  function(a, b, n) return Bridge.Call(a, pick({ "Tick", "TakeDamage", "Describe", "Trace" }, n), n, b) end,
  function(a, b, n) return a.Overridden.TakeDamage(a, n, b) end,
  function(a, b, n) return tostring(a), Bridge.IsValid(a) end,
  function(a, b, n) return a:Copy() end,
  function(a, b, n) local stats = Bridge.Stats(); return stats.instances + 100 * stats.tasks end,
}
