-- What a reload replaces, and what it keeps.
local check = require "check"
local case, equal, raises = check.strict, check.equal, check.raises
local World, Actor = Host.World, Host.Actor

-- Loads a module, and returns it with a function that reloads it with some text replaced.
local function start(name, source)
  World.SetSource(name, source)
  return require(name), function(...)
    local edits = { ... }
    for i = 1, #edits, 2 do
      local from, to = assert(source:find(edits[i], 1, true))
      source = source:sub(1, from - 1) .. edits[i + 1] .. source:sub(to + 1)
    end
    World.SetSource(name, source)
    Bridge.Reload(name)
  end
end

case("a failed reload restores the module, its locals, package.loaded and the globals", function()
  local M, edit = start("Solid", [[
    local M, count = { limit = 1 }, 0
    function M.Next() count = count + 1; return count end
    --EDIT
    return M]])
  M.Next()
  setting, Outside = "old", {}
  raises(function() edit("--EDIT", [[
    local running = package.loaded.Solid
    if type(running) == "table" then running.limit = 9; running.Next() end
    setting, added, Outside.touched, package.loaded.Solid = "new", true, true, "junk"
    error("half-way")]]) end, "half-way")
  equal(package.loaded.Solid, M)
  equal(table.concat({ M.limit, M.Next(), setting, tostring(added) }, " "), "1 2 old nil")
  equal(Outside.touched, true)
  raises(function() edit('error("half-way")', "if") end, "Solid.lua:")
  equal(M.Next(), 3)
  raises(function() Bridge.Reload("Nowhere") end, "Nowhere")
end)

case("functions are replaced, added and removed, for children too", function()
  local Base, edit = start("Base", [[
    local M = Class()
    local function factor() return 1 end
    function M:TakeDamage(n) return n * factor() end
    function M:Old() end
    return M]])
  local Derived, edit_derived = start("Derived", [[
    local M = Class("Base")
    function M:Hit() return M.Super.TakeDamage(self, 10) end
    return M]])
  local a = World.Spawn(Actor, "Derived")
  a.note = "kept"
  edit("return 1", "return 2", "M:Old()", "M:New()")
  equal(a:Attack(a, 3), 6)
  equal(a:Hit(), 20)
  assert(a.New and not a.Old and a.note == "kept")
  edit_derived("10", "30")
  equal(a:Hit(), 60)
  equal(Derived.Super, Base)
  edit("M:TakeDamage", "M:Unused")
  equal(a:Attack(a, 3), 3)
end)

case("named listeners get the new code, and Remove takes either version", function()
  local M, edit = start("Hearer", [[
    local M = {}
    function M.Field() M.log("field1") end
    local function private() M.log("local1") end
    function M.Listen(d) d:Add(M.Field); d:Add(private); d:Add(function() M.log("anonymous1") end) end
    function M.Stop(d) d:Remove(private) end
    function M.Allow() return false end
    return M]])
  local a, old = World.Spawn(Actor), M.Field
  M.log = check.log()
  M.Listen(a.OnDamaged)
  a.CanBeHit:Bind(M.Allow)
  edit("field1", "field2", "local1", "local2", "anonymous1", "anonymous2", "return false", "return true")
  a:TakeDamage(1)
  equal(M.log:take(), "field2 local2 anonymous1")
  edit("field2", "field3")
  a.OnDamaged:Add(M.Field)
  a:TakeDamage(1)
  equal(M.log:take(), "field3 local2 anonymous1")
  a.OnDamaged:Remove(old)
  M.Stop(a.OnDamaged)
  equal(#a.OnDamaged, 1)
end)

case("an edited value wins, and any other keeps running", function()
  local M, edit = start("Data", [[
    local M = { edited = 1, running = 1, dropped = 1, cleared = 1 }
    local edited, running = 10, 10
    function M.Bump() edited, running = edited + 1, running + 1; return edited .. " " .. running end
    return M]])
  M.edited, M.running, M.dropped, M.cleared, M.extra = 2, 2, 2, nil, 2
  M.Bump()
  edit("edited = 1", "edited = 5", "dropped = 1", "fresh = 7", "10, 10", "50, 10")
  equal(table.concat({ M.edited, M.running, M.fresh, M.extra, M.Bump() }, " "), "5 2 7 2 51 12")
  equal(M.dropped, nil)
  equal(M.cleared, nil)
  M.edited = 6
  edit()
  equal(M.edited .. " " .. M.Bump(), "6 52 13")
end)

case("the module's tables keep their identity and merge", function()
  local M, edit = start("Nested", [[
    local M = { limits = { speed = 1, inner = { depth = 1, used = 0 } } }
    local seen = { total = 0, cap = 1 }
    M.limits.owner = M
    function M.Parts() return seen, M end
    return M]])
  local limits, inner, seen = M.limits, M.limits.inner, M.Parts()
  inner.used, seen.total = 3, 4
  edit("speed = 1", "speed = 2", "depth = 1", "depth = 5", "cap = 1", "cap = 6")
  assert(M.limits == limits and limits.inner == inner and limits.owner == M)
  assert(M.Parts() == seen and select(2, M.Parts()) == M)
  equal(table.concat({ limits.speed, inner.used, seen.total, inner.depth, seen.cap }, " "), "2 3 4 5 6")
end)

case("locals match by name, wherever they move", function()
  local M, edit = start("Moved", [[
    local a, b = 0, 0
    return { Old = function() a, b = a + 1, b + 10; return a, b end }]])
  M.Old()
  edit("a, b = 0, 0", "c, b, a = 5, 0, 0", "Old = function() a, b = a + 1, b + 10;", "New = function() b = b + c;")
  equal(table.concat({ M.New() }, " "), "1 15")
end)

case("structs compare by value; other userdata and coroutines stay", function()
  local M, edit = start("Things", [[
    return { same = Host.Vec3(1), edited = Host.Vec3(2), widget = Host.Widget(), co = coroutine.create(print) }]])
  local widget, co = M.widget, M.co
  M.same.X, M.edited.X = 8, 9
  edit("Vec3(2)", "Vec3(3)")
  equal(M.same, Host.Vec3(8))
  equal(M.edited, Host.Vec3(3))
  assert(rawequal(M.widget, widget) and M.co == co)
end)

case("running and saved functions keep their code, and share their data", function()
  local M, edit = start("Shared", [[
    local M, count, STEP = {}, 0, 1
    function M.Count() count = count + STEP; return "old" .. count end
    function M.Wait(log) Host.World.Delay(1); count = count + STEP; log("before" .. count) end
    return M]])
  local saved, log = M.Count, check.log()
  Bridge.Task(M.Wait, log)
  edit("0, 1", "0, 10", '"old"', '"new"', '"before"', '"after"')
  log(saved())
  log(M.Count())
  World.Tick(1)
  log(M.Count())
  equal(log:take(), "old10 new20 before30 new40")
end)
