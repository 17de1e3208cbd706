-- Watches the level build its world, sprites and views, and reports them as
-- observations, so that Python can list the tiles of each picture (scene.py).
-- It hooks the engine's own objects, and so works for any level.

local gridWorld = require 'system.grid_world'
local tensor = require 'system.tensor'
local tile = require 'system.tile'
local guard = require 'ext.guard'

local COMPASS = {N = 0, E = 1, S = 2, W = 3}

local world, worldConfig, grid, gridConfig, wholeGrid, gridWidth
local viewMethods, sceneMethods
local viewConfigs, written, hooked = {}, {}, {}

-- Calls `hook(methods)` for the first object that `module[name]` makes.
local function onCreate(module, name, hook, record)
  local create = module[name]
  module[name] = function(config)
    local object = create(config)
    if not hooked[name] then
      hooked[name] = true
      hook(getmetatable(object))
    end
    if record then record(object, config) end
    return object
  end
end

onCreate(gridWorld, 'World', function(methods)
  local createView, createGrid = methods.createView, methods.createGrid
  function methods:createView(config)
    local view = createView(self, config)
    viewConfigs[view], viewMethods = config, getmetatable(view)
    return view
  end
  function methods:createGrid(config)
    config.stateCallbacks = guard.wrapAll(config.stateCallbacks)
    grid, gridConfig, wholeGrid = createGrid(self, config), config, nil
    return grid
  end
end, function(object, config) world, worldConfig = object, config end)

onCreate(tile, 'Set', function(methods)
  local setSprite = methods.setSprite
  function methods:setSprite(sprite)
    local count = setSprite(self, sprite)
    if count > 0 then written[#written + 1] = {sprite.name, sprite.image:clone()} end
    return count
  end
end)

onCreate(tile, 'Scene', function(methods) sceneMethods = methods end)

local function json(value)
  if type(value) == 'string' then
    return '"' .. value:gsub('[%c"\\]', function(c) return ('\\u%04x'):format(c:byte()) end) .. '"'
  elseif type(value) ~= 'table' then
    return tostring(value)
  end
  local parts, isList = {}, #value > 0 or next(value) == nil
  for key, entry in pairs(value) do
    parts[#parts + 1] = (isList and '' or json(tostring(key)) .. ':') .. json(entry)
  end
  return (isList and '[%s]' or '{%s}'):format(table.concat(parts, ','))
end

local function describeSprites()
  local writes, layers = {}, {}
  for i, write in ipairs(written) do writes[i] = {write[1], write[2]:shape()} end
  for _, users in ipairs{worldConfig.states, worldConfig.hits} do
    for _, user in next, users do
      local layer, sprite = rawget(user, 'layer'), rawget(user, 'sprite')
      if layer and sprite then
        layers[layer] = layers[layer] or {}
        layers[layer][sprite] = true
      end
    end
  end
  local maps = {}
  for _, config in next, viewConfigs do maps[json(config.spriteMap or {})] = true end
  return json{
      slots = world:spriteNames(), writes = writes, layers = layers, maps = maps,
      order = worldConfig.renderOrder,
      outOfBounds = worldConfig.outOfBoundsSprite, outOfView = worldConfig.outOfViewSprite,
  }
end

local function spritePixels()
  local size = 0
  for _, write in ipairs(written) do size = size + write[2]:size() end
  local pixels, start = tensor.ByteTensor(size), 1
  for _, write in ipairs(written) do
    pixels:narrow(1, start, write[2]:size()):copy(write[2])
    start = start + write[2]:size()
  end
  return pixels
end

-- A dry run of a picture's function tells which view and piece it would draw.
local seenView, seenRequest
local GRID, PICTURE = tensor.Int32Tensor(1), tensor.ByteTensor(1)

local function dryObservation(view, request)
  seenView, seenRequest = view, request
  return GRID
end

local function dryRender(_, layers) return rawequal(layers, GRID) and PICTURE or tensor.ByteTensor(1) end

local function dryRun(pictures, report)
  local observation, render = viewMethods.observation, sceneMethods.render
  viewMethods.observation, sceneMethods.render = dryObservation, dryRender
  local results = {}
  for i = 1, #pictures do results[i] = report(pictures[i], pictures[i].read()) end
  viewMethods.observation, sceneMethods.render = observation, render
  return results
end

local function describeView(spec, picture)
  if not rawequal(picture, PICTURE) or seenRequest.transform or seenRequest.orientation then
    return {name = spec.name}
  end
  local config, size = viewConfigs[seenView], seenView:gridSize()
  local window = {0, size.width - 1, 0, size.height - 1}
  if not config.layout then
    window = {config.left, config.right, config.forward, config.backward}
  end
  return {
      name = spec.name, window = window, centered = config.centered == true,
      spriteMap = config.spriteMap or {}, follows = seenRequest.piece ~= nil,
  }
end

-- Cell and orientation in one number, or -1 for a piece that is off the grid.
local function pose()
  local piece = seenRequest.piece
  if not piece then return 0 end
  local layer = grid:layer(piece)
  if not layer or layer == '' then return -1 end
  local transform = grid:transform(piece)
  local x, y = transform.pos[1], transform.pos[2]
  if x < 0 or y < 0 then return -1 end
  return (y * gridWidth + x) * 4 + COMPASS[transform.orientation]
end

-- Where the piece is or last was, and whether it is on a layer.
local function place()
  local piece = seenRequest.piece
  if not piece then return {0, 0, 0, 0} end
  local transform, layer = grid:transform(piece), grid:layer(piece)
  local onLayer = layer and layer ~= '' and 1 or 0
  return {transform.pos[1], transform.pos[2], COMPASS[transform.orientation], onLayer}
end

local function layers()
  if not wholeGrid then
    local view = world:createView{layout = gridConfig.layout}
    viewConfigs[view] = nil
    wholeGrid, gridWidth = {view = view, grid = grid}, view:gridSize().width
  end
  return wholeGrid.view:observation(wholeGrid)
end

local function observations(levelSpecs)
  local pictures = {}
  for _, spec in ipairs(levelSpecs) do
    if spec.name:find('^%w+%.RGB$') then pictures[#pictures + 1] = spec end
  end
  local function describeViews()
    return json{
        views = dryRun(pictures, describeView), shape = layers():shape(),
        torus = gridConfig.topology == gridWorld.TOPOLOGY.TORUS,
    }
  end
  -- The last entry changes whenever a sprite does.
  local function poses()
    local codes = dryRun(pictures, pose)
    codes[#codes + 1] = #written
    return tensor.Int64Tensor(codes)
  end
  local function places() return tensor.Int32Tensor(dryRun(pictures, place)) end
  return {
      {name = 'EXT.PLACES', type = 'Int32s', shape = {0, 4}, read = places},
      {name = 'EXT.SPRITES', type = 'String', read = describeSprites},
      {name = 'EXT.PIXELS', type = 'Bytes', shape = {0}, read = spritePixels},
      {name = 'EXT.VIEWS', type = 'String', read = describeViews},
      {name = 'EXT.LAYERS', type = 'Int32s', shape = {0, 0, 0}, read = layers},
      {name = 'EXT.POSES', type = 'Int64s', shape = {0}, read = poses},
  }
end

return {observations = observations}
