-- A hopper that takes a cube sets the state nil. Up to dm-meltingpot 2.3.1 that
-- meant "the current one"; in 2.4.1 it aborts the process, and with it the game.

local StateManager = require('meltingpot.lua.modules.component_library').StateManager
local setState = StateManager.setState

function StateManager:setState(grid, state)
  if state == nil then state = self:getState() end
  setState(self, grid, state)
end
