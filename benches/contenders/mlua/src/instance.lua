-- Makes the instance of a bound object: reads look at the instance, the module, then the host
-- class, and writes go to a host property if there is one.
local object, module = ...

local properties = { hp = true }
local heal = object.heal
local methods = { heal = function(self, amount) return heal(self.Object, amount) end }

local metatable = {}

function metatable:__index(key)
  local found = module[key]
  if found ~= nil then return found end
  found = methods[key]
  if found then return found end
  if properties[key] then return self.Object[key] end
end

function metatable:__newindex(key, value)
  if properties[key] then self.Object[key] = value else rawset(self, key, value) end
end

return setmetatable({ Object = object }, metatable)
