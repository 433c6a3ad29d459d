-- Runs a case, and describes all that came of it with functions that the sandbox leaves alone.
local function show(value, depth)
  local kind = math.type(value) or type(value)
  if kind == "table" and depth > 0 then
    local text = "{"
    for index = -3, 130 do
      local element = rawget(value, index)
      if element ~= nil then text = text .. index .. "=" .. show(element, depth - 1) .. "," end
    end
    return text .. "}"
  elseif kind == "table" or kind == "function" or kind == "thread" then
    return kind
  end
  return kind .. " " .. string.format("%q", value)
end

function describe(...)
  local text, values = "", {...}
  for index = 1, select("#", ...) do text = text .. show(values[index], 1) .. "; " end
  return text
end

-- A stand-in for a list, which logs every access.
function spy(list, length)
  return setmetatable({}, {
    __index = function(_, key) log = log .. " get " .. key; return list[key] end,
    __newindex = function(_, key, value) log = log .. " set " .. key; list[key] = value end,
    __len = function() log = log .. " len"; return length or #list end,
  })
end

function observe(source, ...)
  log = ""
  local outcome = describe(pcall(assert(load(source, "=case")), ...))
  return outcome .. log
end
