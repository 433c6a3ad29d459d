-- Uses whichever of the descriptor target's types were accepted, with values of every shape.
local members = { "f", "g" }
local samples = { 1, 300, 0.5, true, "a", {}, { 1, 2 }, { a = 1 }, { { "a" } }, { [1] = true } }

local function poke(value)
  if type(value) ~= "userdata" then return end
  pcall(tostring, value)
  for _, key in ipairs { "a", "b", "c", 1 } do
    local _, view = pcall(function() return value[key] end)
    for _, sample in ipairs(samples) do pcall(function() value[key] = sample end) end
    pcall(function() value[key] = view end)
    pcall(Bridge.ToTable, view)
  end
  pcall(function() return value:Copy() == value end)
  pcall(function() return value + value end)
  pcall(function() return value:f(value, value) end)
  pcall(Bridge.ToTable, value)
end

local function call(callee, ...)
  local ok, first, second = pcall(callee, ...)
  if ok then poke(first); poke(second) end
end

local function call_with_each(callee, ...)
  call(callee, ...)
  for _, sample in ipairs(samples) do
    if ... then call(callee, ..., sample, sample, sample) else call(callee, sample, sample, sample) end
  end
end

local function echo(...) return ... end
local function echo_method(_, ...) return ... end
package.preload.Echo = function() return { f = echo_method, g = echo_method } end

-- Calls an object's methods, and listens to its delegates and fires them.
local function use_members(object)
  for _, name in ipairs(members) do
    local member = object[name]
    if type(member) == "function" then
      call_with_each(member, object)
      call(Bridge.Call, object, name, 1, 1, 1)
    elseif member then
      pcall(function() member:Add(echo); call_with_each(member.Broadcast, member) end)
      pcall(function() member:Bind(echo); call_with_each(member.Execute, member) end)
    end
  end
end

for _, name in ipairs { "A", "B", "C" } do
  local found, described = pcall(function() return Host[name] end)
  if found and described then
    call(described)
    for _, member in ipairs(members) do
      local ok, callee = pcall(function() return described[member] end)
      if ok and type(callee) == "function" then call_with_each(callee) end
    end
  end
  local object = _G["object" .. name]
  if object then
    poke(object)
    use_members(object)
    if pcall(Bridge.Bind, object, "Echo") then use_members(object) end
  end
end
