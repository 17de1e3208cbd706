-- Every object paints its sprites again, pixel by pixel. This paints each once.

local imageHelpers = require 'common.image_helpers'
local tensor = require 'system.tensor'
local TileSet = require('common.tile_set').TileSet

local stockTextToSprite = imageHelpers.textToSprite

local function isByte(value) return type(value) == 'number' and value % 256 == value end

-- Returns the colours by row and column, or nothing if the sprite is irregular.
local function colourRows(text, palette)
  local channels
  for _, colour in next, palette do
    if type(colour) ~= 'table' or #colour < 3 or #colour ~= (channels or #colour) then return end
    channels = #colour
    for i = 1, channels do
      if not isByte(colour[i]) then return end
    end
  end
  local rows = {}
  for line in text:match('^\n*(.-)[ \n]*$'):gmatch('([^\n]*)\n?') do
    local row = {}
    for i = 1, #line do
      local char = line:sub(i, i)
      if char ~= ' ' then
        local colour = rawget(palette, char)
        if not colour then return end
        row[#row + 1] = colour
      end
    end
    rows[#rows + 1] = row
  end
  rows[#rows] = nil  -- The pattern also matches at the very end.
  for _, row in ipairs(rows) do
    if #row == 0 or #row ~= #rows[1] then return end
  end
  return rows[1] and rows
end

function imageHelpers.textToSprite(text, palette)
  local rows = type(text) == 'string' and colourRows(text, palette)
  if not rows then return stockTextToSprite(text, palette) end
  return tensor.ByteTensor(rows), {height = #rows, width = #rows[1]}
end

local function same(a, b)
  if a == b then return true end
  if type(a) ~= 'table' or type(b) ~= 'table' then return false end
  for key, value in next, a do
    if not same(value, rawget(b, key)) then return false end
  end
  for key in next, b do
    if rawget(a, key) == nil then return false end
  end
  return true
end

-- The last write wins, and "X" overwrites "X.N". So a write is skipped only if it
-- repeats the latest one to any name with the same stem.
local latest = {}

local function skipRepeats(method)
  local write = TileSet[method]
  TileSet[method] = function(self, name, look, extra)
    local stem = type(name) == 'string' and name:match('^[^.]*')
    local last = latest[stem]
    if last and last[1] == name and last[2] == method and not extra and same(last[3], look) then
      return
    end
    write(self, name, look, extra)
    latest[stem] = not extra and {name, method, look}
  end
end

skipRepeats('addShape')
skipRepeats('addColor')
