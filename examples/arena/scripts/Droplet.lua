-- What is left of a slime: numbers alone make a new kind of fighter.

---@class Droplet : Fighter
local M = Class("Fighter")

M.name = "droplet"
M.look = "o"
M.health = 6
M.speed = 22
M.damage = 7

return M
