-- The simulation's set-up and frame loop, on the shared states of states.lua.

local modules = 'meltingpot.lua.modules.'
local Simulation = require(modules .. 'base_simulation').BaseSimulation
local GameObject = require(modules .. 'game_object').GameObject
local Registry = require(modules .. 'updater_registry').UpdaterRegistry
local states = require 'ext.tuned.states'

local NONE = {}

-- Updaters by name. The first object to register a name sets its terms.
local updaters, updaterList = {}, {}

local function option(params, position, name, default)
  local value = rawget(params, position) or rawget(params, name)
  if value == nil then return default end
  return value
end

function Registry:registerUpdater(params)
  local group = option(params, 5, 'group')
  local spec = {
      updateFn = option(params, 1, 'updateFn'),
      priority = option(params, 2, 'priority', 100),
      startFrame = option(params, 3, 'startFrame', 0),
      probability = option(params, 4, 'probability', 1.0),
      state = option(params, 6, 'state'),
      states = option(params, 7, 'states'),
      group = group or 'UPDATER_GRP__' .. self._groupPrefix .. '_Updater#' .. self._updaterCount,
      ownGroup = group == nil,
  }
  if spec.ownGroup then self._updaterCount = self._updaterCount + 1 end
  -- By rising priority, and as registered within one.
  local position = #self
  while position > 0 and self[position].priority > spec.priority do
    self[position + 1] = self[position]
    position = position - 1
  end
  self[position + 1] = spec
end

local names = {}

local function updaterName(priority, group)
  names[priority] = names[priority] or {}
  local byGroup = names[priority]
  byGroup[group] = byGroup[group] or '_priority_' .. priority .. '_' .. group
  return byGroup[group]
end

-- Sets the object's `_plans`: for each state, its updaters' names and functions.
function GameObject:registerUpdaters()
  local registry, plans, everyState = self._updaterRegistry, {}, nil
  for _, component in ipairs(self:listeners('registerUpdaters')) do
    registry:setGroupPrefix(component.name)
    component:registerUpdaters(registry)
  end
  for _, spec in ipairs(registry) do
    local name, targets = updaterName(spec.priority, spec.group), spec.states
    if targets == nil and spec.state == nil then
      everyState = everyState or self:getAllStates()
      targets = everyState
    end
    targets = targets or {spec.state}
    local isNew = false
    for _, state in ipairs(targets) do
      local groups = self:getGroupsForState(state)
      if spec.ownGroup then table.insert(groups, spec.group) end
      plans[state] = plans[state] or {}
      isNew = isNew or plans[state][name] == nil
    end
    -- Stock drops an updater whose states all have one of that name already.
    for _, state in ipairs(isNew and targets or NONE) do
      local plan = plans[state]
      if plan[name] == nil then plan[#plan + 1] = name end
      plan[name] = spec.updateFn
    end
    if isNew and not updaters[name] then
      spec.name, updaters[name], updaterList[#updaterList + 1] = name, spec, spec
    end
  end
  self._plans, self._updaterRegistry = plans, nil
end

local stockWorldConfig = Simulation.worldConfig

function Simulation:worldConfig()
  local variables = self._variables
  local objects, byHook = variables.gameObjects, variables.objectsByFunctionName
  -- Run with no objects, stock code gives the constant part of the config.
  variables.gameObjects = NONE
  variables.objectsByFunctionName = setmetatable({}, {__index = function() return NONE end})
  local config = stockWorldConfig(self)
  variables.gameObjects, variables.objectsByFunctionName = objects, byHook

  for _, object in ipairs(byHook.registerUpdaters) do object:registerUpdaters() end
  for _, object in ipairs(objects) do
    states.register(object, object._plans or NONE, config.states)
    object._plans, object._hitsTable = nil, config.hits
  end
  for _, object in ipairs(byHook.addHits) do object:addHits(config) end
  for _, object in ipairs(byHook.addCustomSprites) do
    object:addCustomSprites(config.customSprites)
  end
  table.sort(updaterList, function(a, b)
    if a.priority ~= b.priority then return a.priority > b.priority end
    return a.name < b.name
  end)
  for i, spec in ipairs(updaterList) do config.updateOrder[i] = spec.name end
  self._hits = config.hits
  return config
end

function Simulation:stateCallbacks(callbacks) states.addCallbacks(callbacks, self._hits) end

local stockStart = Simulation.start

function Simulation:start(grid)
  states.watch(grid)
  for _, spec in ipairs(updaterList) do
    grid:setUpdater{
        update = spec.name, group = spec.group,
        probability = spec.probability, startFrame = spec.startFrame,
    }
  end
  stockStart(self, grid)
end

local function flatten(objects, hook)
  local components = {}
  for _, object in ipairs(objects) do
    for _, component in ipairs(object._components_by_function[hook]) do
      components[#components + 1] = component
    end
  end
  return components
end

function Simulation:update()
  if not self._updated then
    local byHook = self._variables.objectsByFunctionName
    self._preUpdated = flatten(byHook.preUpdate, 'preUpdate')
    self._updated = flatten(byHook.update, 'update')
  end
  local first, second = self._preUpdated, self._updated
  for i = 1, #first do first[i]:preUpdate() end
  for i = 1, #second do second[i]:update() end
end

function Simulation:discreteActions(actions)
  if not self._avatars then
    self._avatars = {}
    for _, avatar in pairs(self._variables.avatarObjects) do table.insert(self._avatars, avatar) end
  end
  for _, avatar in ipairs(self._avatars) do avatar:discreteActions(actions) end
end

-- No stock level adds or renames objects once it is built.
for _, search in ipairs{'getGameObjectsByName', 'getAllGameObjectsWithComponent'} do
  local stockSearch, found = Simulation[search], {}
  Simulation[search] = function(self, name)
    if not self._hits then return stockSearch(self, name) end
    found[name] = found[name] or stockSearch(self, name)
    local objects = {}
    for i, object in ipairs(found[name]) do objects[i] = object end
    return objects
  end
end
