-- Shoots from afar. Each arrow is a task, which flies a little and then waits for the next frame.
local Arena = Host.Arena

---@class Archer : Fighter
local M = Class("Fighter")

M.name = "archer"
M.look = "A"
M.reach = 30
M.damage = 6
M.cooldown = 0.25

---@param enemy Host.Fighter
function M:Attack(enemy)
  Bridge.Task(self, function()
    local arrow = self.Position:Copy()
    while enemy:IsValid() do
      if arrow:DistanceTo(enemy.Position) < 1 then return enemy:TakeDamage(self.damage) end
      arrow = arrow:Toward(enemy.Position, 2)
      Arena.Spark(arrow, "-", 0.05)
      Arena.Wait(0)
    end
  end)
end

return M
