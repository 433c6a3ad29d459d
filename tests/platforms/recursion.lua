-- Endless recursion is an error, by whichever way it uses the native stack.
local function fails(name, again)
  local ok, message = pcall(again)
  assert(not ok and (message:find "overflow" or message:find "too complex"), name .. ": " .. tostring(message))
  print("ok " .. name)
end

local function gsub() return (("x"):gsub(".", gsub)) end
fails("gsub", gsub)

local function sort() table.sort({ 1, 2 }, sort) end
fails("sort", sort)

local function wrap() coroutine.wrap(wrap)() end
fails("coroutines", wrap)

local function format() return ("%s"):format(setmetatable({}, { __tostring = format })) end
fails("format", format)

fails("the parser", function() assert(load("return " .. ("{"):rep(1000))) end)
fails("patterns", function() ("a"):rep(300):find(("a?"):rep(300)) end)

local M = Class()
package.preload.Endless = function() return M end
function M:TakeDamage() return self:Attack(self, 1) end
local actor = Host.World.Spawn(Host.Actor, "Endless")
fails("overrides", function() actor:Attack(actor, 1) end)

local function task() assert(Bridge.Task(task):IsDone()) end
task()
assert(Host.World.TakeErrors()[1]:find "overflow")
print "ok tasks"
