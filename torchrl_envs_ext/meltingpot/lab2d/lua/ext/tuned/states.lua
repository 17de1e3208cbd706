-- Stock gives every state of every object its own engine state and callbacks, so
-- that a callback knows its object: tens of thousands in a large map. Here all
-- states that the engine cannot tell apart share one, and a callback finds its
-- object from the piece. Objects also remember their state, so need not ask.

local modules = 'meltingpot.lua.modules.'
local GameObject = require(modules .. 'game_object').GameObject
local library = require(modules .. 'component_library')
local StateManager, Transform = library.StateManager, library.Transform

local NONE = {}
local HOOKS = {'onBlocked', 'onHit', 'onEnter', 'onExit'}

local kinds, kindTree = {}, {}
local owners, starting = {}, nil

local function descend(node, key)
  local child = node[key]
  if not child then
    child = {}
    node[key] = child
  end
  return child
end

local function text(value) return type(value) == 'string' and value end

-- `updaters` lists the names of the updaters that act on this state.
local function kindOf(object, config, updaters)
  local layer, sprite = text(rawget(config, 'layer')), text(rawget(config, 'sprite'))
  local contact, groups = text(rawget(config, 'contact')), rawget(config, 'groups') or NONE
  local hooks = object._components_by_function
  local node = descend(descend(descend(descend(kindTree, config.state), layer), sprite), contact)
  for i = 1, #HOOKS do node = descend(node, hooks[HOOKS[i]] ~= nil) end
  if type(groups) == 'table' then
    node = descend(node, #groups)
    for i = 1, #groups do node = descend(node, groups[i]) end
  else
    node = descend(node, groups)
  end
  for i = 1, #updaters do node = descend(node, updaters[i]) end
  if not node[NONE] then
    node[NONE] = {
        id = 'KIND_' .. #kinds, state = tostring(config.state), hooks = hooks, updates = {},
        config = {
            layer = layer or nil, sprite = sprite or nil, contact = contact or nil, groups = groups,
        },
    }
    for _, name in ipairs(updaters) do node[NONE].updates[name] = {} end
    kinds[#kinds + 1] = node[NONE]
  end
  return node[NONE]
end

local states = {}

-- Adds an object's states to `engineStates`. `plans[state]` holds the names of the
-- state's updaters as a list, and their functions by name.
function states.register(object, plans, engineStates)
  local ids, hooks = {}, object._components_by_function
  -- Nothing can tell when an idle object is set to the state that it is in.
  local idle = next(plans) == nil and not (hooks.onStateChange or hooks.onEnter or hooks.onExit)
  for _, config in ipairs(object._stateManager._allStateConfigs) do
    local plan = plans[config.state] or NONE
    local kind = kindOf(object, config, plan)
    for i = 1, #plan do kind.updates[plan[i]][object] = plan[plan[i]] end
    ids[config.state], engineStates[kind.id] = kind.id, kind.config
    idle = idle and not kind.config.contact
  end
  object._engineStates, object._idle, object._pendingStates = ids, idle, 0
end

local function notify(hook, detail)
  return function(_, piece, otherPiece)
    local object = owners[piece]
    local other = object.simulation._variables.pieceToGameObject[otherPiece]
    local list, stopped = object:listeners(hook), false
    for i = 1, #list do
      if list[i][hook](list[i], other, detail) then stopped = true end
    end
    return stopped
  end
end

local function onAdd(state)
  return function(_, piece)
    local object = owners[piece]
    if object then
      object._pendingStates = object._pendingStates - 1
    else
      object, owners[piece] = starting, starting
    end
    local previous = object._state
    object._state = state
    if object._components_by_function.onStateChange then
      local list = object:listeners('onStateChange')
      for i = 1, #list do list[i]:onStateChange(previous) end
    end
  end
end

function states.addCallbacks(callbacks, hits)
  local onHit, onBlocked = {}, notify('onBlocked')
  for name in next, hits do onHit[name] = notify('onHit', name) end
  local contacts = {}
  for _, kind in ipairs(kinds) do
    local name = kind.config.contact
    if name then contacts[name] = {enter = notify('onEnter', name), leave = notify('onExit', name)} end
  end
  for _, kind in ipairs(kinds) do
    local hooks, onUpdate, onContact = kind.hooks, {}, {}
    for name, functions in next, kind.updates do
      onUpdate[name] = function(grid, piece, frames)
        return functions[owners[piece]](grid, piece, frames)
      end
    end
    for name, both in next, contacts do
      onContact[name] = {enter = hooks.onEnter and both.enter, leave = hooks.onExit and both.leave}
    end
    callbacks[kind.id] = {
        onAdd = onAdd(kind.state), onUpdate = onUpdate, onContact = onContact,
        onHit = hooks.onHit and onHit, onBlocked = hooks.onBlocked and onBlocked,
    }
  end
end

function states.watch(grid)
  local methods = getmetatable(grid)
  -- An object keeps its `_place` until something might move it.
  for _, name in ipairs{'moveAbs', 'moveRel', 'teleport', 'teleportToGroup', 'connect'} do
    local move = methods[name]
    methods[name] = function(self, piece, target, ...)
      local object, other = owners[piece], name == 'connect' and owners[target]
      if object then object._place = nil end
      if other then other._place = nil end
      return move(self, piece, target, ...)
    end
  end
  -- Avatars create their own piece, under the stock name of their state.
  local createPiece = methods.createPiece
  function methods:createPiece(_, transform)
    return createPiece(self, starting._engineStates[starting:getState()] or '', transform)
  end
end

function GameObject:start(grid, locator)
  self._grid, starting = grid, self
  self._transform:start(locator)
  local list = self:listeners('start')
  for i = 1, #list do
    if list[i].name ~= 'Transform' then list[i]:start(locator) end
  end
end

local stockTransformStart = Transform.start

function Transform:start()
  local object, variables, kwargs = self.gameObject, self._variables, self._kwargs
  variables.started, variables.grid = true, object._grid
  if self._config.deferPieceCreation then return end
  local place = {pos = kwargs.position, orientation = kwargs.orientation}
  object._place = kwargs.position
  variables.piece = object._grid:createPiece(nil, place)
  if not variables.piece then stockTransformStart(self) end  -- For its error.
end

function Transform:teleportToGroup(group, state, orientation)
  local object = self.gameObject
  object._idle = false
  if state == nil then state = object:getState() end
  local id = object._engineStates[state] or object:getUniqueState(state)
  self._variables.grid:teleportToGroup(self:getPiece(), group, id, orientation)
end

function GameObject:getState() return self._state or self._stateManager._config.initialState end

function StateManager:getState() return self.gameObject._state or self._config.initialState end

function GameObject:getPiece() return self._transform._variables.piece or self._transform:getPiece() end

local stockValidate = StateManager._validateState

function StateManager:_validateState(state)
  if self._config.stateToConfigIndex[state] == nil then stockValidate(self, state) end
end

function StateManager:setState(grid, state)
  local object = self.gameObject
  if object._idle and object._pendingStates == 0 and state == object._state and state then
    return
  end
  grid:setState(object:getPiece(), object._engineStates[state] or stockValidate(self, state))
  object._pendingStates = object._pendingStates + 1
end

local stockQueryPosition = Transform.queryPosition

function Transform:queryPosition(layer, position)
  return stockQueryPosition(self, layer, position or self.gameObject._place)
end

-- The age of a state is what a skipped `setState` would have changed.
function states.keepAges(object) object._idle = false end

return states
