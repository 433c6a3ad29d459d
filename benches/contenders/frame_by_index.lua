-- The game of harness/src/frame.rs, on plain host functions and actors named by index.
local host = ...
local position, set_position = host.position, host.set_position
local get_hp, set_hp, damage = host.hp, host.set_hp, host.damage

local function on_damaged(self, amount)
  local id = self.id
  local hp = get_hp(id) - amount
  if hp <= 0 then hp = hp + 100 end
  set_hp(id, hp)
end

local function spawn(id, vx, vy, target)
  local self = { id = id, vx = vx, vy = vy, target = target, cooldown = 0 }
  host.listen(id, self, on_damaged)
  return self
end

local function tick(self, dt)
  local id, vx, vy = self.id, self.vx, self.vy
  local x, y = position(id)
  x, y = x + vx * dt, y + vy * dt
  set_position(id, x, y)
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

return spawn, tick
