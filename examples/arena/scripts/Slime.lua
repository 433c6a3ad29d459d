-- Bursts into droplets when it falls.
local Arena = Host.Arena

---@class Slime : Fighter
local M = Class("Fighter")

M.name = "slime"
M.look = "S"
M.health = 24
M.speed = 17
M.damage = 8
M.droplets = 3

function M:Initialize()
  M.Super.Initialize(self)
  self.OnFallen:Add(self, "Burst")
end

function M:Burst()
  print(("The slime bursts into %d droplets."):format(self.droplets))
  for _ = 1, self.droplets do
    local aside = { X = math.random(0, 59), Y = math.random(-30, 40) }
    Arena.Spawn("Droplet", self.Team, self.Position:Toward(aside, 4))
  end
end

return M
