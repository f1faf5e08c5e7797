-- Torch7's tensors and layers on Lamina. Like Torch7's packages, this one sets globals. If the real
-- Torch7 is loaded, `torch` and `nn` are its own, and gain the device types.
assert(jit, 'lamina needs LuaJIT')

local devices = require 'lamina.devices'
local libraries = require 'lamina.libraries'
local memory = require 'lamina.memory'
local torch7 = require('lamina.class').torch7

local lamina = {
  torch = require 'lamina.torch',
  nn = require 'lamina.nn',
  -- Beside Torch7 the original's Lua files work too, so `require 'ccn2'` is left to choose.
  ccn2 = not torch7 and require 'lamina.ccn2' or nil,
  clnn = torch7 and {},
  cutorch = devices.cutorch,
  cltorch = devices.cltorch,
  zcutorch = devices.zcutorch,
}
for name, module in pairs(lamina) do
  rawset(_G, name, module)
  package.loaded[name] = module
end
package.loaded['nn.THNN'] = package.loaded['nn.THNN'] or lamina.nn.THNN
package.loaded.cunn, package.loaded.clnn = lamina.nn, lamina.clnn or lamina.nn

lamina.C = libraries.by_name
lamina.complex = require 'lamina.complex'
lamina.bytesInUse = memory.bytes_in_use
lamina.version = require('ffi').string(lamina.C.THlamina.lamina_version())
return lamina
