-- Walks to the gate, and slows down with each wound.

---@class Raider : Host.Entity.Instance
local M = Class()

function M:Initialize()
  local is_brute = self.Raider:Variant() == "Brute"
  self.velocity = self.Transform.translation:normalize() * (is_brute and -2 or -4)
  self.Hit:Add(self, "OnHit")
end

---@param hit Host.Hit
function M:OnHit(hit)
  local armour = self.Raider:Variant() == "Brute" and self.Raider.armour or 0
  self.Health.points = self.Health.points - (hit.damage - armour)
  self.velocity = self.velocity * 0.9
  if self.Health.points <= 0 then
    local tower = hit.by --[[@as Tower]]
    tower.felled = tower.felled + 1
    self:Despawn()
  end
end

---@param dt number
function M:Update(dt)
  local transform = self.Transform
  transform.translation = transform.translation + self.velocity * dt
  if transform.translation.x <= 0 then
    World.Siege.gate = World.Siege.gate - 2
    print(("A raider reaches the gate with %d health."):format(self.Health.points))
    self:Despawn()
  end
end

return M
