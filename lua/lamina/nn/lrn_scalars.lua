-- The last arguments of SpatialCrossMapLRN's C functions, which take scalars of the tensors' type.
local kinds = require 'lamina.tensor'

return function(layer)
  local to_c = kinds.of(layer.output).to_c
  return layer.size, to_c(layer.alpha), to_c(layer.beta), to_c(layer.k)
end
