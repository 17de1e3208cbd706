-- Rarely, a hand holds a fruit that has no picker. Stock fails when that is eaten, since an event
-- cannot hold nil. It names a missing dropper "nil", so do the same.

local FruitType = (package.loaded.components or {}).FruitType or {}  -- A fork may have none.
local initializePickingInfo = FruitType.initializePickingInfo

function FruitType:initializePickingInfo()
  initializePickingInfo(self)
  self.initial_picker_role = 'nil'
end
