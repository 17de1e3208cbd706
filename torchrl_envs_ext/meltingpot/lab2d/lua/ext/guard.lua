-- The engine aborts the whole process when a callback or an observation raises.
-- These wrappers keep the first error, so that it can become an exception.

local tensor = require 'system.tensor'

local guard, fault = {}, nil

local function keep(message)
  fault = fault or debug.traceback(tostring(message), 2)
end

function guard.wrap(callback)
  return function(a, b, c)
    local ok, result = xpcall(callback, keep, a, b, c)
    if ok then return result end
    return false
  end
end

-- Returns a copy of nested callback tables with every function wrapped.
function guard.wrapAll(value, done)
  local kind = type(value)
  if kind ~= 'function' and kind ~= 'table' then return value end
  done = done or {}
  if not done[value] then
    if kind == 'function' then
      done[value] = guard.wrap(value)
    else
      local copy = setmetatable({}, getmetatable(value))
      done[value] = copy
      for key, entry in next, value do rawset(copy, key, guard.wrapAll(entry, done)) end
    end
  end
  return done[value]
end

local function placeholder(spec)
  if spec.type == 'String' then return '' end
  return spec.type:find('Byte') and tensor.ByteTensor(1) or 0
end

function guard.observation(spec, read)
  return function()
    local ok, value = xpcall(read, keep)
    if ok and value ~= nil then return value end
    fault = fault or 'The observation ' .. spec.name .. ' is nil.'
    return placeholder(spec)
  end
end

function guard.fault() return fault or '' end

function guard.check()
  if fault then error(fault, 0) end
end

return guard
