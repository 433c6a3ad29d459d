-- What every fighter does: walk up to the nearest enemy, and hit it.
-- The other modules derive from this one, and replace some of its numbers and functions.
local Arena = Host.Arena

---@class Fighter : Host.Fighter.Instance
local M = Class()

M.name = "fighter"
M.look = "F"
M.health = 30
M.speed = 14 -- characters a second
M.reach = 2
M.damage = 5
M.cooldown = 0.2 -- seconds between attacks

--- Runs when the host's object is bound to the module.
function M:Initialize()
  self.Hp, self.Glyph = self.health, self.look -- These are fields of the Rust struct.
end

--- Runs in place of `Initialize` when a save is loaded. A save holds no tasks.
function M:__restored()
  Bridge.Task(self, self.BeginPlay, self)
end

--- The nearest enemy, and how far away it is.
---@return Host.Fighter? enemy
---@return number distance
function M:NearestEnemy()
  local nearest, least = nil, math.huge
  for _, other in ipairs(Arena.Fighters()) do
    local distance = self.Position:DistanceTo(other.Position)
    if other.Team ~= self.Team and distance < least then
      nearest, least = other, distance
    end
  end
  return nearest, least
end

--- Overrides the host's `Tick`.
---@param dt number
function M:Tick(dt)
  self.Glyph = self.look -- So that an edit shows at once.
  local enemy, distance = self:NearestEnemy()
  if enemy and distance > self.reach then
    self.Position = self.Position:Toward(enemy.Position, self.speed * dt)
  end
end

--- Overrides the host's `BeginPlay`. It may wait, and the loop ends when the fighter does.
function M:BeginPlay()
  while true do
    Arena.Wait(self.cooldown * (0.8 + 0.4 * math.random()))
    local enemy, distance = self:NearestEnemy()
    if enemy and distance <= self.reach then self:Attack(enemy) end
  end
end

---@param enemy Host.Fighter
function M:Attack(enemy)
  Arena.Spark(self.Position:Toward(enemy.Position, 1), "*", 0.1)
  enemy:TakeDamage(self.damage)
end

return M
