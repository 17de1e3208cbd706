-- Makes a map's random choices build every option, so that one world holds all
-- the sprites that any episode can show. Such a world is never started.

local prefabUtils = require 'meltingpot.lua.modules.prefab_utils'
local build = prefabUtils.buildGameObjectConfigs

local function chooseAll(entry)
  if type(entry) ~= 'table' then return end
  if rawget(entry, 'type') == 'choice' then
    local distinct, seen = {}, {}
    for _, option in ipairs(entry.list) do
      if not seen[option] then seen[option], distinct[#distinct + 1] = true, option end
    end
    entry.type, entry.list = 'all', distinct
  end
  for _, child in next, entry do chooseAll(child) end
end

function prefabUtils.buildGameObjectConfigs(map, prefabs, charPrefabMap)
  chooseAll(charPrefabMap)
  return build(map, prefabs, charPrefabMap)
end
