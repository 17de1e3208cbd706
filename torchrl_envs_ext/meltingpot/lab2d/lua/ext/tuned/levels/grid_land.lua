-- Chemistry. Each cell reshuffles the reactions every frame, and a reacting cell
-- tries them all against its neighbours, though hardly any can happen.

local random = require 'system.random'
local tensor = require 'system.tensor'
local states = require 'ext.tuned.states'
local components = require 'components'
local Reactant = components.Reactant

local stockPostStart, stockShuffle = Reactant.postStart, Reactant._priorityRespectingShuffle
local stockTryReact = Reactant._tryReact

-- A cell asks how long it has had its state.
function components.Cell:reset() states.keepAges(self.gameObject) end

-- The order lives in one tensor, whose parts are shuffled in place.
function Reactant:postStart()
  stockPostStart(self)
  if not self._config.priorityMode or #self._reactionIndices < 2 then return end
  local order, parts, first = tensor.Int64Tensor(self._reactionIndices), {}, 1
  for _, size in ipairs(self._algebra.numReactionsPerPriority) do
    if size == 0 then return end
    if size > 1 then parts[#parts + 1] = order:narrow(1, first, size) end
    first = first + size
  end
  self._order, self._parts = order, parts
end

function Reactant:_priorityRespectingShuffle()
  local parts = self._parts
  if not parts then return stockShuffle(self) end
  for i = 1, #parts do parts[i]:shuffle(random) end
end

-- For each compound, what the reactions that take it need, as (compound, count) pairs.
local needsOf

local function indexReactions(algebra)
  needsOf = {}
  for index = 1, algebra:getNumReactions() do
    local needs = {}
    for compound, count in pairs(algebra:getReactionByIndex(index).reactants.stateToNumRequired) do
      needs[#needs + 1], needs[#needs + 2] = compound, count
      needsOf[compound] = needsOf[compound] or {}
      table.insert(needsOf[compound], needs)
    end
  end
end

local QUERIES = {disc = 'queryDisc', diamond = 'queryDiamond'}

-- Counts blocked neighbours too, so it may say yes wrongly, but never no.
local function mightReact(object, candidates)
  local cell, grid = object:getComponent('Cell'), object._grid
  local radius, shape = cell:_getQueryConfig(object._state)
  if not QUERIES[shape] then return true end
  local objects, nearby = object.simulation._variables.pieceToGameObject, {}
  local position = object._place or object:getPosition()
  for _, layer in ipairs(cell._config.interactionLayers) do
    for piece in next, grid[QUERIES[shape]](grid, layer, position, radius) do
      local state = objects[piece]._state
      nearby[state] = (nearby[state] or 0) + 1
    end
  end
  for _, needs in ipairs(candidates) do
    local possible = true
    for i = 1, #needs, 2 do
      possible = possible and (nearby[needs[i]] or 0) >= needs[i + 1]
    end
    if possible then return true end
  end
  return false
end

function Reactant:_tryReact()
  if not needsOf then indexReactions(self._algebra) end
  local candidates = needsOf[self.gameObject._state]
  if not (candidates and mightReact(self.gameObject, candidates)) then return end
  if self._order then self._reactionIndices = self._order:val() end
  return stockTryReact(self)
end
