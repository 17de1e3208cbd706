-- LuaJIT needs free address space near its own library for compiled code. In a
-- crowded process it finds none, flushes, and tries again without end, which is
-- many times slower than not compiling at all.

if not jit then return end

local flushes = 0

jit.attach(function(event)
  if event == 'flush' then
    flushes = flushes + 1
    if flushes >= 8 then jit.off() end
  end
end, 'trace')
