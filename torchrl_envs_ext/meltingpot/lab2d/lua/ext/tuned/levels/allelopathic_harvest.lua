-- Every berry reads the berry counts out of two tensors on every frame.

local components = require 'components'
local Berry, Regrowth = components.Berry, components.Regrowth

local counts

for _, change in ipairs{
    '_incrementRipeBerries', '_decrementRipeBerries',
    '_incrementUnripeBerries', '_decrementUnripeBerries',
} do
  local stockChange = Berry[change]
  Berry[change] = function(...)
    counts = nil
    return stockChange(...)
  end
end

local stockProbability = Regrowth.getProbability

function Regrowth:getProbability()
  local object = self.gameObject
  if not counts then
    local tracker = object.simulation:getSceneObject():getComponent('GlobalBerryTracker')
    local total = tracker:getRipeBerriesPerType():clone():cadd(tracker:getUnripeBerriesPerType())
    counts = {}
    for colour = 1, total:size() do counts[colour] = total(colour):val() end
  end
  local count = counts[object:getComponent('Berry'):getBerryColorId()]
  if not count then return stockProbability(self) end
  if self._config.linearGrowth then return self:_getLinearProbability(count) end
  return self:_getCubicProbability(count)
end
