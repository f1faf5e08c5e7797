-- multiply.lua DEVICE SIDE CALLS ROUNDS prints the seconds of each round, and then one result.
-- LAMINA_DEVICE must name the device too.
local ffi = require 'ffi'
require 'lamina'

ffi.cdef 'int gettimeofday(long* time, void* zone);'
local time = ffi.new 'long[2]'
local function now()
  ffi.C.gettimeofday(time, nil)
  return tonumber(time[0]) + 1e-6 * tonumber(time[1])
end

local side, calls, rounds = tonumber(arg[2]), tonumber(arg[3]), tonumber(arg[4])
local function filled(value) return torch.CudaTensor(side, side):fill(value) end
local a, b, y = filled(2), filled(3), filled(0)
for _ = 1, rounds do
  local start = now()
  for _ = 1, calls do y:cmul(a, b) end
  cutorch.synchronize()
  print(now() - start)
end
print(y[1][1])
