-- Unflattens the settings without sorting them or walking each key from the root.

local readSettings = require 'common.read_settings'
local convert = require('common.strings').convertFrom

local stockApply = readSettings.apply

local function applySorted(flat, order, settings)
  local nodes = {[''] = settings}
  local function split(path)
    local dot = #path
    while dot > 0 and path:byte(dot) ~= 46 do dot = dot - 1 end
    return path:sub(1, math.max(dot - 1, 0)), convert(path:sub(dot + 1)), dot < #path
  end
  local function node(path)
    if nodes[path] == nil then
      local parentPath, key, named = split(path)
      local parent = named and node(parentPath)
      local child = parent and parent[key]
      nodes[path] = type(child) == 'table' and child
    end
    return nodes[path]
  end

  local rest = {env_seed = flat.env_seed}
  for _, path in ipairs(order) do
    local parentPath, key, named = split(path)
    local parent = named and node(parentPath)
    if parent and parent[key] ~= nil then
      parent[key] = convert(flat[path])
    else
      rest[path] = flat[path]
    end
  end
  return rest
end

-- `order` lists the keys of `flat`, sorted. Stock code reports the invalid ones.
local function expect(flat, order)
  function readSettings.apply(kwargs, settings, allowMissing)
    if kwargs == flat then kwargs = applySorted(flat, order, settings) end
    return stockApply(kwargs, settings, allowMissing)
  end
end

return {expect = expect}
