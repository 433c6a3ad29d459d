-- Wears armour.

---@class Knight : Fighter
local M = Class("Fighter")

M.name = "knight"
M.look = "K"
M.health = 70
M.damage = 9
M.armour = 2

--- Overrides the host's `TakeDamage`, and then runs its Rust body.
---@param amount integer
function M:TakeDamage(amount)
  self.Overridden.TakeDamage(self, math.max(1, amount - self.armour))
end

return M
