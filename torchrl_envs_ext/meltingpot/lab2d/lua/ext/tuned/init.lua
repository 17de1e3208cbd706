-- Faster versions of the stock Lua's hot and wasteful functions. Each keeps the
-- order of every random draw, engine call and event. tuning.py allows them only
-- on the exact source that they were checked against.

local tuned = {}

-- These are captured by the stock modules as they load.
function tuned.beforeLevel()
  -- Nearly all that a build allocates stays alive, so collecting is wasted.
  collectgarbage('stop')
  jit.off()  -- Compiling code that runs for milliseconds costs more than it saves.
  jit.opt.start('maxtrace=4000', 'maxmcode=8192', 'sizemcode=256')
  require 'ext.tuned.arguments'
  require 'ext.tuned.sprites'
end

function tuned.afterLevel(level)
  require 'ext.tuned.prefabs'
  require 'ext.tuned.objects'
  require 'ext.tuned.states'
  require 'ext.tuned.simulation'
  local name = 'ext.tuned.levels.' .. level
  if package.searchpath(name, package.path) then require(name) end
end

tuned.expectSettings = require('ext.tuned.settings').expect

function tuned.afterStart()
  collectgarbage('restart')
  jit.on()
end

return tuned
