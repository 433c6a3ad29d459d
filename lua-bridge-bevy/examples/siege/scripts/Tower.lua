-- Shoots at one raider until that falls or passes.
local Dice = require "Dice"

---@class Tower : Host.Entity.Instance
---@field title string
local M = Class()

M.reload = 0.5 -- seconds

function M:Initialize()
  self.felled, self.cooling = 0, 0
end

---@param raider Host.Entity?
---@return boolean
function M:Reaches(raider)
  if not raider or not raider:IsValid() then return false end
  return self.Transform.translation:distance(raider.Transform.translation) <= self.Tower.reach
end

---@param dt number
function M:Update(dt)
  self.cooling = self.cooling - dt
  if self.cooling > 0 then return end
  if not self:Reaches(self.Tower.target) then
    self.Tower.target = nil
    for _, raider in ipairs(World:Query("Raider")) do
      if self:Reaches(raider) then
        self.Tower.target = raider
        break
      end
    end
  end
  if self.Tower.target then
    self.cooling = self.reload
    World:Trigger("Hit", { entity = self.Tower.target, by = self, damage = 2 + Dice.Roll(6) })
  end
end

return M
