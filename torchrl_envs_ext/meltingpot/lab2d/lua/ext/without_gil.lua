-- Runs Lua with Python's GIL released. The engine's binding never releases it,
-- so without this a thread could not build the next episode while one plays.
-- Nothing that Lua can reach touches Python.

local release, acquire

local function configure(releaseAddress, acquireAddress)
  local found, ffi = pcall(require, 'ffi')
  if found and releaseAddress then
    release = ffi.cast('void *(*)(void)', tonumber(releaseAddress))
    acquire = ffi.cast('void (*)(void *)', tonumber(acquireAddress))
  end
end

local function call(work, argument)
  if not release then return work(argument) end
  local thread = release()
  local ok, message = xpcall(work, debug.traceback, argument)
  acquire(thread)
  if not ok then error(message, 0) end
end

return {configure = configure, call = call}
