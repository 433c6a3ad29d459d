-- Finalizers ask for the module while it is opening.
local answers, is_open = {}, false
local metatable = {}
function metatable.__gc()
  answers[#answers + 1] = select(2, pcall(require, "edges"))
  if not is_open then setmetatable({}, metatable) end
end
collectgarbage("incremental", 1, 1000, 20)
collectgarbage()
setmetatable({}, metatable)
local edges = require "edges"
is_open = true

local seen = {}
for _, answer in ipairs(answers) do
  if type(answer) == "string" and not seen[answer] then print(answer) end
  seen[answer] = true
end
print(edges.Noisy(""):shout() == "")
