-- Closing the state ends objects as dropping an Env does, and frees everything.
local edges

-- Older than the module, so it is finalized after that is gone.
Older = setmetatable({}, { __gc = function(self)
  print("older:", pcall(self.call, print))
  print("older:", pcall(function() return self.object.name end))
  print("older:", self.hooked())
end })

edges = require "edges"
local Bridge = edges.Bridge
Older.call, Older.object = edges.call, edges.Noisy "kept"
Older.hooked = coroutine.wrap(function()
  edges.hook_lines()
  coroutine.yield()
  return "no hook"
end)
Older.hooked()

local M = Bridge.Class()
package.preload.Mourner = function() return M end
function M:Deinitialize() print("deinitialize", self:shout(), self.friend:shout()) end

Bound = Bridge.Bind(edges.Noisy "bound", "Mourner")
-- These are newer than the object, so Lua would finalize them first.
Bound.friend = edges.Noisy "friend"
Bound:shout()

Bridge.Task(function()
  local _ <close> = setmetatable({}, { __close = function() print "task closed" end })
  edges.wait()
end)
edges.keep {}

local versions = require "versions"
Package = versions.Package(versions.Version "1.0.0-alpha")
Package.on_release:Add(function() return Package, Bound end)
print "end of script"
