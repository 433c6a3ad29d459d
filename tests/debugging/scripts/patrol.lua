-- session.js steps through this, and makes the changes that it checks.
local sentry = Host.World.Spawn(Host.Actor, "Sentry")
for second = 1, 3 do
    Host.World.Tick(1)
end
assert(sentry.relieved and sentry.Hp == 50 and sentry.Stats.luck == 8)
Bridge.Task(function() Host.MathLib.DivMod(1, 0) end)
