-- The module nn.THNN: for each tensor class, the table of its layers' C functions.
local THNN = {kernels = {}}

function THNN.getState() return nil end

function THNN.optionalTensor(tensor) return tensor and tensor:cdata() or nil end

-- A function for each name, which calls THNN_<type_name><name> with the state put first.
function THNN.bind(library, names, type_name, get_state)
  local functions = {}
  for _, name in ipairs(names) do
    local symbol = 'THNN_' .. type_name .. name
    local found, call = pcall(function() return library[symbol] end)
    if found then
      functions[name] = function(...) call(get_state(), ...) end
    else
      print('not found: ' .. symbol)
    end
  end
  return functions
end

function THNN.runKernel(name, class_name, ...)
  local call = (THNN.kernels[class_name] or {})[name]
  if not call then error(('there is no %s for a %s'):format(name, class_name), 0) end
  call(...)
end

require 'lamina.nn.kernels'(THNN)

return THNN
