-- Each cell of the map gets a deep copy of its prefab, metatables included. This
-- copy shares what stock code never changes: metatables and looks.

local tables = require 'common.tables'
local newTable = require 'table.new'

local next, type, rawget = next, type, rawget
local getmetatable, setmetatable = getmetatable, setmetatable
local stockCopy = tables.deepCopy

local LOOKS = {spriteShapes = true, palettes = true, spriteRGBColors = true, noRotates = true}

-- Lists a table's entries once, so that copying it needs no sorted `pairs`.
local function plan(source, isAppearance)
  local steps = {meta = getmetatable(source), array = #source, count = 0}
  isAppearance = isAppearance or rawget(source, 'component') == 'Appearance'
  for key, value in pairs(source) do
    local nested = type(value) == 'table' and not (isAppearance and LOOKS[key])
    steps[steps.count + 1], steps[steps.count + 2] = key, value
    steps[steps.count + 3] = nested and plan(value, isAppearance)
    steps.count = steps.count + 3
  end
  return steps
end

local function copy(steps)
  local result = newTable(steps.array, steps.count / 3 - steps.array)
  for i = 1, steps.count, 3 do
    local nested = steps[i + 2]
    result[steps[i]] = nested and copy(nested) or steps[i + 1]
  end
  return setmetatable(result, steps.meta)
end

local prefabUtils = require 'meltingpot.lua.modules.prefab_utils'
local build = prefabUtils.buildGameObjectConfigs

function prefabUtils.buildGameObjectConfigs(...)
  local plans = {}
  function tables.deepCopy(prefab)
    plans[prefab] = plans[prefab] or plan(prefab)
    return copy(plans[prefab])
  end
  local configs = build(...)
  tables.deepCopy = stockCopy
  return configs
end
