-- The operations of growth.rs. Each is a name, its N, and a function that prepares for a count and
-- returns the work to time. Work that makes garbage has an N that spans several collections.

---@alias Work fun()

---Makes the preparation of work that only repeats a step.
---@param step fun(i: integer)
---@return fun(n: integer): Work
local function repeated(step)
  return function(n)
    return function()
      for i = 1, n do step(i) end
    end
  end
end

---@param field string
---@param key fun(i: integer): any
---@return fun(n: integer): Work
local function walk(field, key)
  return function(n)
    local map, views = Spawn()[field], {}
    for i = 1, n do map[key(i)] = {} end
    return function()
      for _, view in pairs(map) do views[#views + 1] = view end
      assert(#views == n)
    end
  end
end

---@param n integer
---@param version integer
local function write_modules(n, version)
  for i = 1, n do
    SetSource("M" .. i, ([[
      local M, STEP = {}, %d
      function M.Step() return STEP end
      function Global%d() return STEP end
      Hub.on_event:Add(M.Step)
      return M]]):format(version, i))
  end
end

---@param n integer
local function load_modules(n)
  Hub = Spawn()
  write_modules(n, 1)
  for i = 1, n do Bridge.Bind(Spawn(), "M" .. i) end
end

return {
  { "pairs: a map with object keys", 1000, walk("by_object", function() return Spawn() end) },
  { "pairs: a map with struct keys", 1000, walk("by_cell", function(i) return { x = i } end) },
  { "pairs: a sorted map with struct keys", 1000, walk("sorted", function(i) return { x = i } end) },
  { "pairs: a set of 1,000, again and again", 1000, function(n)
    local set = Spawn().numbers
    for i = 1, 1000 do set[i] = true end
    return repeated(function() for _ in pairs(set) do end end)(n)
  end },
  { "pairs: draining a set", 1000, function(n)
    local set = Spawn().numbers
    for i = 1, n do set[i] = true end
    return repeated(function() for key in pairs(set) do set[key] = nil break end end)(n)
  end },
  { "pairs: draining 40 sets in turn, two keys a walk", 100, function(n)
    local sets = {}
    for s = 1, 40 do
      sets[s] = Spawn().numbers
      for i = 1, 2 * n do sets[s][i] = true end
    end
    return repeated(function()
      for _, set in ipairs(sets) do
        local step = pairs(set)
        set[step()], set[step()] = nil, nil
      end
    end)(n)
  end },
  { "arrays: filling, viewing and emptying", 2000, function(n)
    local cells, views = Spawn().cells, {}
    return function()
      for i = 1, n do cells[i] = { x = i }; views[i] = cells[i] end
      for i = n, 1, -1 do cells[i] = nil end
    end
  end },
  { "garbage: copies of a 10 kB struct", 10000, function(n)
    local cell = Spawn().cell
    cell.note = ("x"):rep(10000)
    return repeated(function() cell:Copy() end)(n)
  end },
  { "garbage: Lua-owned objects", 100000, repeated(function() New() end) },
  { "garbage: tasks of dead tables", 100000, repeated(function() Bridge.Task({}, coroutine.yield) end) },
  { "objects: spawning and destroying", 3000, function(n)
    local all = {}
    return function()
      for i = 1, n do all[i] = Spawn(); all[-i] = Bridge.Ref(all[i]) end
      for i = 1, n do Destroy(all[i]) end
    end
  end },
  { "objects: binding N to a module of N fields", 1000, function(n)
    package.loaded.M = {}
    for i = 1, n do package.loaded.M["field" .. i] = i end
    return repeated(function() Bridge.Bind(Spawn(), "M") end)(n)
  end },
  { "objects: binding to a module that lists them", 1000, function(n)
    local module = {}
    package.loaded.M = module
    return repeated(function(i) module[i] = Bridge.Bind(Spawn(), "M") end)(n)
  end },
  { "listeners: adding and counting", 2000, function(n)
    local event, owners = Spawn().on_event, {}
    return repeated(function(i) owners[i] = {}; event:Add(owners[i], rawlen); assert(#event == i) end)(n)
  end },
  { "listeners: adding and removing", 2000, function(n)
    local event, owners = Spawn().on_event, {}
    for i = 1, n do owners[i] = {} end
    return function()
      for i = 1, n do event:Add(owners[i], rawlen) end
      event:Broadcast()
      for i = 1, n do event:Remove(owners[i], rawlen) end
    end
  end },
  { "listeners: destroying their owners", 2000, function(n)
    local event, owners = Spawn().on_event, {}
    for i = 1, n do owners[i] = Spawn(); event:Add(owners[i], type) end
    return repeated(function(i) Destroy(owners[i]) end)(n)
  end },
  { "tasks: waiting and waking", 500, function(n)
    return function()
      for _ = 1, n do Bridge.Task(Wait) end
      WakeAll()
    end
  end },
  { "tasks: destroying their owners", 1000, function(n)
    local owners = {}
    for i = 1, n do owners[i] = Spawn(); Bridge.Task(owners[i], Wait) end
    return repeated(function(i) Destroy(owners[i]) end)(n)
  end },
  { "tasks: collecting with a chain alive", 2000, function(n)
    Head = {}
    local owner = Head
    for _ = 1, n do
      local following = {}
      Bridge.Task(owner, function() coroutine.yield(); return following end)
      owner = following
    end
    return function() collectgarbage() end
  end },
  { "errors: keeping those with tables", 5000, function(n)
    return function() assert(KeepErrors(n, function() error({}) end) == n) end
  end },
  { "modules: requiring", 300, function(n)
    Hub = Spawn()
    write_modules(n, 1)
    return repeated(function(i) require("M" .. i) end)(n)
  end },
  { "modules: reloading each", 300, function(n)
    load_modules(n)
    write_modules(n, 2)
    return repeated(function(i) Bridge.Reload("M" .. i) end)(n)
  end },
  { "modules: reloading what changed", 300, function(n)
    load_modules(n)
    write_modules(n, 2)
    return function() assert(ReloadChanged() == n) end
  end },
  { "modules: reloading one, again and again", 300, function(n)
    load_modules(1)
    First = require("M1").Step
    return repeated(function() Bridge.Reload("M1"); Hub.on_event:Add(First) end)(n)
  end },
}
