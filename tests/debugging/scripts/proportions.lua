-- Does the same work in three functions, as 1 to 3 to 6, for about two seconds. They take turns, so
-- that a change in the machine's speed meets all alike.
local function light(count)
    local sum = 0
    for i = 1, count do sum = sum + i % 7 end
end

local function medium(count)
    local sum = 0
    for i = 1, count do sum = sum + i % 7 end
end

local function heavy(count)
    local sum = 0
    for i = 1, count do sum = sum + i % 7 end
end

local finish = os.clock() + 2
while os.clock() < finish do
    local unit = math.random(2000, 20000)
    light(unit)
    Bridge.Task(function() medium(3 * unit) end)
    heavy(6 * unit)
end
