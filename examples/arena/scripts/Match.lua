-- Who fights, and when a round is over.
local Arena, Team = Host.Arena, Host.Team

local M = {}

M.heroes = { "Knight", "Archer", "Knight", "Archer", "Cleric" }
M.monsters = { "Slime", "Ogre", "Slime", "Slime" }
M.time_limit = 8 -- seconds

local round = 0 -- A reload keeps this counting, since its line has not changed.
local elapsed = 0 -- Fifths of a second. The host saves both.

--- A save can name this listener, since the module holds it.
---@param fighter Fighter
function M.Mourn(fighter)
  print("The " .. fighter.name .. " falls.")
end

---@param team Host.Team
---@return boolean
local function is_beaten(team)
  for _, fighter in ipairs(Arena.Fighters()) do
    if fighter.Team == team then return false end
  end
  return true
end

---@param modules string[]
---@param team Host.Team
---@param column number
local function line_up(modules, team, column)
  for i, module in ipairs(modules) do
    local place = { X = column + math.random(0, 5), Y = 10 * i / (#modules + 1) }
    local fighter = Arena.Spawn(module, team, place) --[[@as Fighter]]
    fighter.OnFallen:Add(fighter, M.Mourn)
  end
end

---@return string? verdict
local function verdict()
  if is_beaten(Team.Heroes) then return "The monsters win!" end
  if is_beaten(Team.Monsters) then return "The heroes win!" end
end

local function watch()
  while elapsed < M.time_limit * 5 and not verdict() do
    Arena.Wait(0.2)
    elapsed = elapsed + 1
  end
  print(verdict() or "Time is up: a draw.")
end

--- The host runs this as a task for each round, which is over when it returns.
function M.Play()
  round, elapsed = round + 1, 0
  print(("Round %d. Fight!"):format(round))
  line_up(M.heroes, Team.Heroes, 1)
  line_up(M.monsters, Team.Monsters, 53)
  watch()
end

--- The host runs this in place of `Play` for a round that it has loaded.
function M.Resume()
  print(("Round %d goes on after %.1f seconds."):format(round, elapsed / 5))
  watch()
end

return M
