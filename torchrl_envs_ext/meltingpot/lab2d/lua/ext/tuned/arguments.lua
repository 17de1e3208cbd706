-- Argument checks run once per component of every object. These check the same,
-- and leave the error message of a failure to the stock code.

local args = require 'common.args'
local log = require 'common.log'
local helpers = require 'common.helpers'

local stockParse, stockDefault, stockOneOf = args.parse, args.default, args.oneOf
local rawget, getmetatable, setmetatable = rawget, getmetatable, setmetatable

local CHECK, DEFAULT = getmetatable(args.stringType), {}

function args.default(value) return setmetatable({value}, DEFAULT) end

-- Constraints hold no state, so equal ones can be shared.
local function shared(make)
  local root, made = {}, {}
  return function(...)
    local node = root
    for i = 1, select('#', ...) do
      local value = select(i, ...)
      if value == nil or value ~= value then return make(...) end
      node[value] = node[value] or {}
      node = node[value]
    end
    made[node] = made[node] or make(...)
    return made[node]
  end
end

args.oneOf = shared(stockOneOf)
for _, name in ipairs{'ge', 'gt', 'le', 'lt'} do args[name] = shared(args[name]) end

local function parseAsStock(given, declarations, name)
  for _, declaration in ipairs(declarations) do
    for i, rule in ipairs(declaration) do
      if getmetatable(rule) == DEFAULT then declaration[i] = stockDefault(rule[1]) end
    end
  end
  return stockParse(given, declarations, name)
end

local NONE = {}

function args.parse(given, declarations, name)
  local source, parsed, unused = given or NONE, {}, 0
  for _ in next, source do unused = unused + 1 end
  for d = 1, #declarations do
    local declaration = declarations[d]
    local value = rawget(source, declaration[1])
    local valid = value ~= nil
    if valid then
      unused = unused - 1
      for i = 2, #declaration do
        local rule = declaration[i]
        if getmetatable(rule) == CHECK and not rule.check(value) then valid = false end
      end
    else
      for i = 2, #declaration do
        local rule = declaration[i]
        if value == nil and getmetatable(rule) == DEFAULT then value, valid = rule[1], true end
      end
    end
    if not valid then return parseAsStock(given, declarations, name) end
    parsed[declaration[1]] = value
  end
  if unused ~= 0 then return parseAsStock(given, declarations, name) end
  return parsed
end

-- The stock modules format whole configs for log lines that are then dropped.
local format = helpers.tostring
function helpers.tostring(value, ...)
  if type(value) == 'table' and log.getLogLevel() <= log.INFO and
      debug.getinfo(2, 'S').source:find('/lua/modules/', 1, true) then
    return ''
  end
  return format(value, ...)
end
