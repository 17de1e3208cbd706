-- Fruit market. Offers are tested many times a frame, and the answers do not depend
-- on the order of the fruits, so these loops need no sorted `pairs`.

local Trading = require('components').Trading

function Trading:isValid(offer)
  local least, most = 0, 0
  for _, amount in next, offer do least, most = math.min(least, amount), math.max(most, amount) end
  return least < 0 and most > 0
end

function Trading:hasEnough(offer)
  for fruit, amount in next, offer do
    if amount < 0 and self.gameObject:getComponent('Inventory'):quantity(fruit) < -amount then
      return false
    end
  end
  return true
end
