local M = Class()

function M:BeginPlay()
    self.Stats = { luck = 7 }
    local waited = Host.World.Delay(3)
    self.relieved = waited
end

return M
