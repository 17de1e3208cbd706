-- The level that the engine runs. It loads our Lua, then the real level, and
-- stands between that level and the engine. world.py is the other side.

local here = debug.getinfo(1, 'S').source:match('^@?(.*)/[^/]*$')
-- Not the working directory: a stray components.lua there would change the game.
package.path = here .. '/?.lua;' .. package.path:gsub('^%./%?%.lua;', '')

require 'ext.jit_fuse'
pairs = require 'ext.ordered_pairs'
local properties = require 'system.properties'
local random = require 'system.random'
local columns = require 'ext.columns'
local guard = require 'ext.guard'
local messages = require 'ext.messages'
local objects = require 'ext.objects'
local scene = require 'ext.scene'
local withoutGil = require 'ext.without_gil'
require 'ext.unread_logs'

local api, level, specs = {}, nil, {}

local function loadLevel(kwargs)
  package.path = kwargs.searchPath .. ';' .. package.path
  level = assert(loadfile(kwargs.script))(kwargs.script)
  if type(level) == 'function' then level = level(kwargs.subLevel) end
  if kwargs.script:find('/factory_of_the_commons/init%.lua$') then require 'ext.factory_mend' end
  if kwargs.script:find('/daycare/init%.lua$') then require 'ext.daycare_mend' end
  if kwargs.census == 'true' then require 'ext.census' end

  local settings = {env_seed = kwargs.seed}
  for key, value in kwargs.settings:gmatch('([^\31]*)\31([^\30]*)\30') do settings[key] = value end
  level:init(settings)
  objects.prepare(level)

  for i, spec in ipairs(level:observationSpec()) do
    specs[i] = {
        name = spec.name, type = spec.type, shape = spec.shape,
        read = guard.observation(spec, function() return level:observation(i) end),
    }
  end
  for _, extras in ipairs{scene.observations(specs), columns(specs)} do
    for _, spec in ipairs(extras) do
      spec.read = guard.observation(spec, spec.read)
      specs[#specs + 1] = spec
    end
  end
  specs[#specs + 1] = {name = 'EXT.MESSAGES', type = 'String', read = messages.drain}
  specs[#specs + 1] = {name = 'EXT.FAULT', type = 'String', read = guard.fault}
  api.discreteActions = guard.wrap(function(_, actions) level:discreteActions(actions) end)
end

function api:init(kwargs)
  withoutGil.configure(kwargs.releaseGil, kwargs.acquireGil)
  withoutGil.call(loadLevel, kwargs)
end

function api:observationSpec() return specs end

function api:observation(index) return specs[index].read() end

function api:discreteActionSpec() return level:discreteActionSpec() end

function api:start(episode, seed)
  -- A census world only has to make its observations readable.
  if episode < 0 then return end
  withoutGil.call(function()
    level:start(episode, seed)
    guard.check()
  end)
end

function api:readProperty(request) return guard.wrap(objects.answer)(request) or '' end

function api:writeProperty(key, value)
  if key ~= 'seed' then return properties.NOT_FOUND end
  random:seed(value)
  return properties.SUCCESS
end

-- The engine's reward is unused in Melting Pot, so it counts waiting messages.
function api:advance(frame)
  local running = level:advance(frame)
  guard.check()
  return running, messages.count()
end

return api
