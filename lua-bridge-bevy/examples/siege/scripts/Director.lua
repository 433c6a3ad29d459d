-- Builds the towers, sends the waves, and says how the siege ends.
local Dice = require "Dice"

---@class Director : Host.Entity.Instance
local M = Class()

M.waves = { 3, 4, 6, 8 } -- raiders in each
M.pause = 6 -- seconds

function M:Initialize()
  self.wave, self.next_wave, self.towers = 0, World.Siege.clock + 1, {}
  for i, name in ipairs { "North", "South" } do
    self.towers[i] = World:Spawn {
      Script = "Tower",
      Transform = { translation = { x = 4, y = 9 - 6 * i } },
      Tower = { reach = 12 },
    }
    self.towers[i].title = name
  end
  self:__restored()
end

--- A save holds no tasks, so this starts the waves again from what the instance knows.
function M:__restored()
  Bridge.Task(self, self.SendWaves, self)
end

function M:SendWaves()
  while self.wave < #self.waves do
    World:Wait(self.next_wave - World.Siege.clock)
    self.wave, self.next_wave = self.wave + 1, self.next_wave + self.pause
    print(("Wave %d comes after %.3f seconds."):format(self.wave, World.Siege.clock))
    for _ = 1, self.waves[self.wave] do
      World:Spawn {
        Script = "Raider",
        Raider = Dice.Roll(3) == 1 and { Brute = { armour = Dice.Roll(2) } } or "Runner",
        Transform = { translation = { x = 20 + Dice.Roll(8), y = Dice.Roll(11) - 6 } },
        Health = { points = 10 + 2 * self.wave },
      }
    end
  end
end

function M:Update()
  local siege = World.Siege
  if siege.gate <= 0 then
    siege.verdict = "The gate falls."
  elseif self.wave == #self.waves and #World:Query("Raider") == 0 then
    siege.verdict = "The gate holds."
  else
    return
  end
  for _, tower in ipairs(self.towers) do
    print(("%s felled %d."):format(tower.title, tower.felled))
  end
end

return M
