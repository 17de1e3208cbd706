-- Reads and edits a level's objects between two frames.
--
-- The grid carries out changes only in an update, so an edit runs one with the
-- updaters switched off. That update still ticks the grid's clock, and the
-- ticks of edits are taken off every age that the rules see.

local random = require 'system.random'

local COMPASS = {N = 0, E = 1, S = 2, W = 3}
local objects, editTicks = {}, {}
local level, rawAge

local function simulation()
  return assert(level.simulation, 'The level has no simulation, so it has no objects to read.')
end

local function sceneAge() return rawAge(level._grid, simulation():getSceneObject():getPiece()) end

-- Ticks are counted from the first edit. An update ticks after its updaters have run, which
-- shows in the scene's age. That age is no clock itself, since some games set the scene's state.
local ticks, ageAtTicks = 0, nil
local function now() return sceneAge() == ageAtTicks and ticks or ticks + 1 end

local function countTicks(methods)
  local update = methods.update
  ageAtTicks = sceneAge()
  function methods.update(...)
    update(...)
    ticks, ageAtTicks = ticks + 1, sceneAge()
  end
end

local function withoutEdits(age)
  local since, last = now() - age, #editTicks
  while last > 0 and editTicks[last] > since do last = last - 1 end
  return age - (#editTicks - last)
end

local function eachUpdater(visit)
  for _, specs in pairs(simulation()._updaterRegistry._updateTable) do
    for _, spec in pairs(specs) do visit(spec) end
  end
end

-- Call it before the level starts, which hands the updaters to the grid.
function objects.prepare(loaded)
  level = loaded
  if not (level.simulation and level.simulation._updaterRegistry) then return end
  local leastAges = {}
  eachUpdater(function(spec)
    local name, update = spec._updaterName, spec.updateFn
    leastAges[name] = leastAges[name] or spec.startFrame or 0
    local least = leastAges[name]
    if type(least) ~= 'number' or least <= 0 then return end
    function spec.updateFn(grid, piece, age)
      if rawAge then
        age = withoutEdits(age)
        if age < math.floor(least) then return end
      end
      return update(grid, piece, age)
    end
  end)
end

local function ofKind(kind)
  local found = {}
  for _, object in ipairs(simulation():getAllGameObjects()) do
    if object:hasComponent('Avatar') then
      if kind == 'avatar' then found[object:getComponent('Avatar'):getIndex()] = object end
    elseif object.name == kind and object ~= simulation():getSceneObject() then
      found[#found + 1] = object
    end
  end
  return found
end

local function read(kind)
  local lines = {}
  for i, object in ipairs(ofKind(kind)) do
    local position, facing = object:getPosition(), COMPASS[object:getOrientation()]
    lines[i] = ('%d %d %d %s'):format(position[1], position[2], facing, object:getState())
  end
  return table.concat(lines, '\n')
end

-- What a player earns in an edit is paid with the next frame.
local function swapAccounts()
  for _, object in pairs(simulation():getAvatarGameObjects()) do
    local avatar = object:getComponent('Avatar')
    if not rawget(avatar, 'owed') then
      local preUpdate = avatar.preUpdate
      avatar.owed = 0
      function avatar:preUpdate()
        preUpdate(self)
        self:getVolatileData().reward, self.owed = self.owed, 0
      end
    end
    local data = avatar:getVolatileData()
    data.reward, avatar.owed = avatar.owed, data.reward
  end
end

local function settle()
  local grid = level._grid
  if not rawAge then
    local methods = getmetatable(grid)
    rawAge = methods.frames
    countTicks(methods)
    function methods:frames(piece) return withoutEdits(rawAge(self, piece)) end
  end
  eachUpdater(function(spec)
    grid:setUpdater{update = spec._updaterName, group = spec.group, probability = 0}
  end)
  editTicks[#editTicks + 1] = now() + 1
  swapAccounts()
  grid:update(random)
  swapAccounts()
  simulation()._updaterRegistry:registerGrid(grid)
end

-- Returns the number of the first line that a taken cell blocked, if one was.
local function edit(verb, kind, lines)
  local found, checks = ofKind(kind), {}
  for index, value in lines:gmatch('(%d+) ([^\n]*)\n') do
    local object = assert(found[tonumber(index)], 'An edit names an object that the game lacks.')
    if verb == 'state' then
      object:setState(value)
      checks[#checks + 1] = function() return rawAge(level._grid, object:getPiece()) == 0 end
    else
      local x, y = value:match('(%S+) (%S+)')
      local from, to = object:getPosition(), {tonumber(x), tonumber(y)}
      local function same(a, b) return a[1] == b[1] and a[2] == b[2] end
      object:teleport(to, object:getOrientation())
      checks[#checks + 1] = function()
        return same(from, to) or not same(from, object:getPosition())
      end
    end
  end
  settle()
  for line, tookEffect in ipairs(checks) do
    if not tookEffect() then return tostring(line) end
  end
  return ''
end

function objects.answer(request)
  local kind = request:match('^objects (.*)')
  if kind then return read(kind) end
  return edit(request:match('^edit (%S+) ([^\n]*)\n(.*)'))
end

return objects
