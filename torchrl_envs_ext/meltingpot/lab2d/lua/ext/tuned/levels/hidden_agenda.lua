-- Each player asks what every player sees. Nobody moves meanwhile: once is enough.

local modules = 'meltingpot.lua.modules.'
local Avatar = require(modules .. 'avatar_library').Avatar
local Simulation = require(modules .. 'base_simulation').BaseSimulation

local stockQuery, update = Avatar.queryPartialObservationWindow, Simulation.update
local seen

function Avatar:queryPartialObservationWindow(layer)
  if not seen or type(layer) ~= 'string' then return stockQuery(self, layer) end
  seen[self] = seen[self] or {}
  seen[self][layer] = seen[self][layer] or stockQuery(self, layer)
  return seen[self][layer]
end

function Simulation:update(grid)
  seen = {}
  update(self, grid)
  seen = nil
end
