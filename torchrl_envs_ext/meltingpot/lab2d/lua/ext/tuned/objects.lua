-- Calls an object's components through lists that are sorted once, without the
-- closures, result tables and error messages that stock builds on every call.

local GameObject = require('meltingpot.lua.modules.game_object').GameObject

local HOOKS = _COMPONENT_FUNCTIONS
local NONE = {}

local hooksOfClass = {}

function GameObject:_registerComponentFunctions(component)
  local class = getmetatable(component)
  local hooks = hooksOfClass[class]
  if not hooks then
    hooks = {}
    for _, hook in ipairs(HOOKS) do
      if class.__index[hook] ~= nil then hooks[#hooks + 1] = hook end
    end
    hooksOfClass[class] = hooks
  end
  local byHook = self._components_by_function
  for i = 1, #hooks do
    local list = byHook[hooks[i]]
    if list then list[#list + 1] = component else byHook[hooks[i]] = {component} end
  end

  -- Stock visits components by name, and those of one name as they were added.
  local sorted = self._sorted or {}
  local position = #sorted
  while position > 0 and component.name < sorted[position].name do
    sorted[position + 1] = sorted[position]
    position = position - 1
  end
  sorted[position + 1] = component
  self._sorted = sorted
end

function GameObject:_doOnAllComponents(visit)
  local results, sorted = {}, self._sorted
  for i = 1, #sorted do results[#results + 1] = visit(sorted[i]) or nil end
  return results
end

-- Returns the components that have `hook`, in stock's order.
function GameObject:listeners(hook)
  local list = self._components_by_function[hook]
  if not list or #list == 1 then return list or NONE end
  if not list.byName then
    list.byName = {}
    for _, component in ipairs(self._sorted) do
      if component[hook] then table.insert(list.byName, component) end
    end
  end
  return list.byName
end

for _, hook in ipairs{'addHits', 'addSprites', 'addCustomSprites'} do
  GameObject[hook] = function(self, argument)
    local list = self:listeners(hook)
    for i = 1, #list do list[i][hook](list[i], argument) end
  end
end

function GameObject:reset()
  local list = self:listeners('reset')
  for i = 1, #list do list[i]:reset() end
  self._grid = nil
end

function GameObject:discreteActions(actions)
  local list = self._controlled
  if not list then
    list = self:_doOnAllComponents(function(c) return c.discreteActions and c end)
    self._controlled = list
  end
  for i = 1, #list do list[i]:discreteActions(actions) end
end

local stockGetComponent = GameObject.getComponent

function GameObject:getComponent(name)
  local list = self._components[name]
  if list then return list[1] end
  return stockGetComponent(self, name)
end

function GameObject:hasComponent(name) return self._components[name] ~= nil end

function GameObject:getComponents(name)
  if name then return self._components[name] end
  return {unpack(self._sorted)}
end
