-- The actors of the `frame` game, whose rules are at the top of harness/src/frame.rs.
local Fighter = Host.Fighter
local position, set_position, damage = Fighter.position, Fighter.set_position, Fighter.damage

local M = Class()

local function on_damaged(object, amount)
  local hp = object.hp - amount
  if hp <= 0 then hp = hp + 100 end
  object.hp = hp
end

function M:Aim(vx, vy, target)
  self.vx, self.vy, self.target, self.cooldown = vx, vy, target.Object, 0
  self.damaged:Add(self.Object, on_damaged)
end

function M:Tick(dt)
  local object, vx, vy = self.Object, self.vx, self.vy
  local x, y = position(object)
  x, y = x + vx * dt, y + vy * dt
  set_position(object, x, y)
  if x < 0.0 or x > 1024.0 then self.vx = -vx end
  if y < 0.0 or y > 1024.0 then self.vy = -vy end

  local target, cooldown = self.target, self.cooldown
  local target_x, target_y = position(target)
  if cooldown > 0 then
    self.cooldown = cooldown - 1
  else
    local dx, dy = target_x - x, target_y - y
    if dx * dx + dy * dy < 512.0 * 512.0 then
      self.cooldown = 3
      damage(target, 7)
    end
  end
end

return M
