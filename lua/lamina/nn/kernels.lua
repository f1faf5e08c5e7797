-- Gives each device class the table of its layers' C functions, in our nn.THNN or in Torch7's.
local declared = require 'lamina.declarations'
local devices = require 'lamina.devices'
local kinds = require 'lamina.tensor'
local libraries = require('lamina.libraries').by_name

return function(THNN)
  local function register(kind, library, names, device)
    kind.Tensor.THNN = THNN.bind(library, names, kind.name, device.getState)
    THNN.kernels[kind.Tensor.__typename] = kind.Tensor.THNN
  end

  local layers = declared('THNN_Cl')
  register(kinds.Cl, libraries.THCLNN, layers, devices.cltorch)
  register(kinds.Cuda, libraries.THCUNN, layers, devices.cutorch)
  for _, kind in ipairs {kinds.CudaHalf, kinds.CudaDouble} do
    register(kind, libraries.THCUNN, declared('THNN_' .. kind.name), devices.cutorch)
  end
end
