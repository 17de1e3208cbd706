-- Each dispenser surveys its surroundings and lists all tokens on every frame, but
-- acts only when a hopper near it is full.

local components = require 'components'
local Indicator = components.DispenserIndicator
local stockRegister = Indicator.registerUpdaters

local function anyHopperIsFull(simulation)
  for _, hopper in ipairs(simulation:getAllGameObjectsWithComponent('Receiver')) do
    if hopper:getComponent('Receiver'):hasNeededObjects() then return true end
  end
  return false
end

function Indicator:registerUpdaters(registry)
  stockRegister(self, {registerUpdater = function(_, params)
    local dispense = params.updateFn
    function params.updateFn()
      if anyHopperIsFull(self.gameObject.simulation) then dispense() end
    end
    registry:registerUpdater(params)
  end})
end

-- A hopper that takes a cube sets the state nil. Up to dm-meltingpot 2.3.1 that
-- meant "the current one"; in 2.4.1 it aborts the process, and with it the game.
local StateManager = require('meltingpot.lua.modules.component_library').StateManager
local setState = StateManager.setState

function StateManager:setState(grid, state)
  if state == nil then state = self:getState() end
  setState(self, grid, state)
end
