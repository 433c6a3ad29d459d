-- An archer who also listens for wounded allies.
local Arena = Host.Arena

---@class Cleric : Archer
---@field is_praying boolean?
local M = Class("Archer")

M.name = "cleric"
M.look = "C"
M.reach = 14
M.damage = 2
M.healing = 15

function M:BeginPlay()
  self.is_praying = false -- After a load, no task is there to end the prayer.
  for _, ally in ipairs(Arena.Fighters()) do
    -- `self` owns the listener, so it goes when the cleric does. Nothing needs to remove it.
    if ally.Team == self.Team then
      ally.OnHurt:Add(self, function() self:Tend(ally) end)
    end
  end
  M.Super.BeginPlay(self)
end

---@param ally Host.Fighter
function M:Tend(ally)
  if self.is_praying or ally.Hp <= 0 or ally.Hp > 35 then return end
  self.is_praying = true
  ally.Hp = ally.Hp + self.healing
  Arena.Spark({ X = ally.Position.X, Y = ally.Position.Y - 1 }, "+", 0.4)
  print("The cleric heals a friend.")
  Bridge.Task(self, function()
    Arena.Wait(1)
    self.is_praying = false
  end)
end

return M
