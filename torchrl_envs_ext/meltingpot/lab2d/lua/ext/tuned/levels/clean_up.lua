-- On most frames nobody cleans or eats, and there is nothing to add up.

local Cumulants = require('components').AllNonselfCumulants
local stockSum = Cumulants.sumNonself

function Cumulants:sumNonself(flags)
  return flags:sum() == 0 and 0 or stockSum(self, flags)
end
