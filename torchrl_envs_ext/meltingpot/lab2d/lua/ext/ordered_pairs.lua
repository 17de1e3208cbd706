-- A `pairs` with a fixed order: booleans, then numbers, then strings, each
-- ascending. LuaJIT salts string hashes per VM, and the games draw random
-- numbers inside `pairs` loops, so without this a seed does not fix an episode.

local next, rawget, type, sort = next, rawget, type, table.sort

local RANK = {boolean = 1, number = 2, string = 3}

local function mixedOrder(a, b)
  local rankA, rankB = RANK[type(a)], RANK[type(b)]
  if not (rankA and rankB) then
    error('pairs() over keys that are tables, functions or userdata cannot be ' ..
          'seeded: key the table by a number or a string, such as a piece')
  end
  if rankA ~= rankB then return rankA < rankB end
  if rankA == 1 then return b and not a end
  return a < b
end

-- The keys are fixed when the loop starts; those removed since are skipped.
local function visit(loop)
  local source = loop.source
  for i = loop.visited + 1, loop.count do
    local key = loop[i]
    local value = rawget(source, key)
    if value ~= nil then
      loop.visited = i
      return key, value
    end
  end
end

return function(source)
  local loop = {source = source, visited = 0, count = 0}
  local count, previous, kind, sorted, mixed = 0, nil, nil, true, false
  for key in next, source do
    count = count + 1
    loop[count] = key
    if count == 1 then
      kind = type(key)
    elseif mixed or type(key) ~= kind or (kind ~= 'string' and kind ~= 'number') then
      mixed = true
    elseif key < previous then
      sorted = false
    end
    previous = key
  end
  if mixed then
    sort(loop, mixedOrder)
  elseif not sorted then
    sort(loop)
  end
  loop.count = count
  return visit, loop
end
