-- Random numbers that go on after a load: the host saves `seed`. No save holds `math.random`'s state.
local M = {}

local seed = 2026

---@param sides integer
---@return integer
function M.Roll(sides)
  seed = (seed * 48271) % 2147483647
  return seed % sides + 1
end

return M
