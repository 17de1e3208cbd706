-- Two of Melting Pot's modules turn every object and callback into text, for log lines that are
-- not printed. The text grows a piece at a time, which costs the square of the map's size.

local helpers = require 'common.helpers'
local log = require 'common.log'
local describe = helpers.tostring

function helpers.tostring(...)
  local file = debug.getinfo(2, 'S').source:match('/lua/modules/([%w_]+)%.lua$')
  local logsOnly = file == 'base_simulation' or file == 'prefab_utils'
  if logsOnly and log.getLogLevel() <= log.INFO then return '' end
  return describe(...)
end
