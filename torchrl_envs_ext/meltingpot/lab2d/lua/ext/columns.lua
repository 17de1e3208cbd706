-- For each number that every player observes, such as "1.REWARD", "2.REWARD" and
-- so on, adds "EXT.ALL.REWARD". One call from Python then reads them all.

local tensor = require 'system.tensor'

return function(levelSpecs)
  local columns, specs = {}, {}
  for _, spec in ipairs(levelSpecs) do
    local player, name = spec.name:match('^(%d+)%.(.+)$')
    if player and spec.type:find('Double') and #spec.shape == 0 then
      columns[name] = columns[name] or {}
      columns[name][tonumber(player)] = spec.read
    end
  end
  for name, readers in pairs(columns) do
    local values, column = {}, tensor.DoubleTensor(math.max(#readers, 1))
    local function read()
      for player = 1, #readers do
        local value = readers[player]()
        values[player] = tonumber(value) or value:val()
      end
      column:val(values)
      return column
    end
    specs[#specs + 1] = {name = 'EXT.ALL.' .. name, type = 'Doubles', shape = {#readers}, read = read}
  end
  return specs
end
