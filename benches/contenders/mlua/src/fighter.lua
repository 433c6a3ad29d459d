-- The prelude of natural_frame.lua: defines Class, and returns the maker of instances.
-- An instance is a table, so the script's own fields cost no crossing. The host's fields are in
-- its Object, a userdata whose methods are looked up once.
local sample = ...
local getters = { x = sample.x, y = sample.y, hp = sample.hp }
local setters = { x = sample.set_x, y = sample.set_y, hp = sample.set_hp }
local listen, damage, rawset = sample.listen, sample.damage, rawset

function Class()
  return { damage = function(self, amount) return damage(self.Object, amount) end }
end

local Delegate = {}
Delegate.__index = Delegate
function Delegate:Add(owner, listener) listen(self.Object, owner, listener) end
function getters.damaged(object) return setmetatable({ Object = object }, Delegate) end

return function(module)
  local metatable = {}

  function metatable:__index(key)
    local get = getters[key]
    if get then return get(self.Object) end
    return module[key]
  end

  function metatable:__newindex(key, value)
    local set = setters[key]
    if set then set(self.Object, value) else rawset(self, key, value) end
  end

  return function(object) return setmetatable({ Object = object }, metatable) end
end
