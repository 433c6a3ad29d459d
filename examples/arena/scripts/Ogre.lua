-- Slow, until it gets angry.

---@class Ogre : Fighter
---@field is_angry boolean?
local M = Class("Fighter")

M.name = "ogre"
M.look = "O"
M.health = 130
M.speed = 11
M.damage = 24
M.cooldown = 0.35

function M:Initialize()
  M.Super.Initialize(self)
  self.OnHurt:Add(self, "Rage")
end

function M:Rage()
  if self.is_angry or self.Hp > self.health / 2 then return end
  -- These go to this ogre's instance, and hide the module's values.
  self.is_angry, self.look, self.speed, self.cooldown = true, "Ö", 22, 0.15
  print("The ogre flies into a rage!")
end

return M
