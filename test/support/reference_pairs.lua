-- The slow, plain statement of the order that `pairs` has in a correct episode.
-- It shares no code with the package's own version, which it is there to check.

local function rank(key)
  if type(key) == 'boolean' then return 1, key and 1 or 0 end
  if type(key) == 'number' then return 2, key end
  assert(type(key) == 'string', 'these keys have no reproducible order')
  return 3, key
end

local function precedes(a, b)
  local groupA, valueA = rank(a)
  local groupB, valueB = rank(b)
  if groupA == groupB then return valueA < valueB end
  return groupA < groupB
end

function pairs(source)
  local order, position = {}, 0
  for key in next, source do table.insert(order, key) end
  table.sort(order, precedes)
  return function()
    repeat
      position = position + 1
      local key = order[position]
      if key ~= nil and rawget(source, key) ~= nil then return key, rawget(source, key) end
    until key == nil
  end
end
