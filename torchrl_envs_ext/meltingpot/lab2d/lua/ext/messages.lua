-- Collects what a level prints or logs, for Python's `logging`.

local pending = {}

local output = {flush = function() end}

function output:write(...)
  for _, text in ipairs{...} do pending[#pending + 1] = text end
end

require('common.log').setOutput(output)

function print(...)
  for i = 1, select('#', ...) do
    output:write(i > 1 and '\t' or '', tostring((select(i, ...))))
  end
  output:write('\n')
end

return {
    count = function() return #pending end,
    drain = function()
      local text = table.concat(pending)
      pending = {}
      return text
    end,
}
