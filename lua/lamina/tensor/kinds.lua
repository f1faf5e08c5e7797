-- What differs between the 13 tensor types. Everything else is written once, over a kind:
--
--   name, on_device, is_complex, is_integer
--   conversion             the method that converts to it, such as cudaHalf
--   is_foreign             the classes are those of a real Torch7, and have its methods
--   Tensor, Storage        the two classes
--   tensor, storage        their C functions, without prefix or state
--   own_*, *_pointer       a userdata for a new C object, and the way back
--   to_c, from_c           for elements
--   host                   the host kind that holds the elements without loss
local ffi = require 'ffi'
local check = require 'lamina.check'
local class = require 'lamina.class'
local complex = require 'lamina.complex'
local libraries = require 'lamina.libraries'
local memory = require 'lamina.memory'

local TH = libraries.by_name.THlamina

local kinds = {
  all = {
    {name = 'Byte', is_integer = true},
    {name = 'Char', is_integer = true},
    {name = 'Short', is_integer = true},
    {name = 'Int', is_integer = true},
    {name = 'Long', is_integer = true},
    {name = 'Float'},
    {name = 'Double'},
    {name = 'ZFloat', is_complex = true},
    {name = 'Cuda', host = 'Float'},
    {name = 'CudaHalf', host = 'Float'},
    {name = 'CudaDouble', host = 'Double'},
    {name = 'ZCuda', host = 'ZFloat', is_complex = true},
    {name = 'Cl', host = 'Float'},
  },
  own = {}, -- Those that are not foreign.
}
local of_tensor, of_storage = {}, {}

-- These give nil for anything else.
function kinds.of_tensor(value) return of_tensor[getmetatable(value)] end
function kinds.of_storage(value) return of_storage[getmetatable(value)] end

function kinds.of(tensor, name)
  return of_tensor[getmetatable(tensor)] or check.fail(name or 'self', 'a tensor', tensor)
end

function kinds.named(name)
  return of_tensor[class.find(name)] or error(('there is no tensor type %s'):format(name), 0)
end

local function c_functions(kind, prefix)
  local library = kind.is_complex and libraries.by_name.THZC or TH
  return setmetatable({}, {
    __index = function(functions, name)
      local found, call = pcall(function() return library[prefix .. name] end)
      if not found then error(('there is no %s%s'):format(prefix, name), 0) end
      functions[name] = kind.on_device and function(...) return call(nil, ...) end or call
      return functions[name]
    end,
  })
end

local function to_real(value)
  return ffi.istype('int64_t', value) and value or check.number('value', value)
end

-- As the library's copies do. The FFI's own result for these numbers depends on the processor.
local function to_integer(value)
  if ffi.istype('int64_t', value) then return value end
  local fits = check.number('value', value) >= -2 ^ 63 and value < 2 ^ 63
  return ffi.cast('int64_t', fits and value or 0)
end

local function to_complex(value)
  if type(value) == 'table' then
    return complex(check.number('value', value[1]), check.number('value', value[2]))
  end
  local is_complex = ffi.istype('complex double', value) or ffi.istype('complex float', value)
  return is_complex and value or check.number('value', value)
end

for _, kind in ipairs(kinds.all) do
  kinds[kind.name] = kind
  kind.on_device = kind.host ~= nil
  kind.host = kinds[kind.host] or kind
  kind.conversion = kind.is_complex and kind.name:lower() or kind.name:gsub('^.', string.lower)
  kind.is_foreign = class.torch7 and not kind.on_device and not kind.is_complex
  kinds.own[#kinds.own + 1] = not kind.is_foreign and kind or nil

  kind.to_c, kind.from_c = to_real, tonumber
  if kind.is_integer then
    kind.to_c = to_integer
  elseif kind.is_complex then
    kind.to_c, kind.from_c = to_complex, complex
  elseif kind.name == 'CudaHalf' then
    function kind.to_c(value) return TH.THC_float2half(to_real(value)) end
    kind.from_c = TH.THC_half2float
  end

  for Part, registry in pairs {Tensor = of_tensor, Storage = of_storage} do
    local part, struct = Part:lower(), 'TH' .. kind.name .. Part
    local name = 'torch.' .. kind.name .. Part
    local methods = kind.is_foreign and class.find(name) or class.register(name, {})
    registry[methods] = kind
    kind[Part], kind[part] = methods, c_functions(kind, struct .. '_')
    if kind.is_foreign then
      kind[part .. '_pointer'] = methods.cdata
      memory.borrow(methods, struct)
    else
      methods.__constructor = class.constructor(methods)
      kind['own_' .. part], kind[part .. '_pointer'] = memory.manage(methods, struct, function(self)
        if kind.before_free then kind.before_free() end
        kind[part].free(self)
      end)
    end
  end
end

-- Element `index` of a C storage, counted from 0. On the host these need no call, so loops over
-- elements compile; the library is left to refuse an index outside the storage.
function kinds.get(kind, storage, index)
  local is_direct = not kind.on_device and index >= 0 and index < storage.size
  return kind.from_c(is_direct and storage.data[index] or kind.storage.get(storage, index))
end

function kinds.set(kind, storage, index, value)
  if not kind.on_device and index >= 0 and index < storage.size then
    storage.data[index] = kind.to_c(value)
  else
    kind.storage.set(storage, index, kind.to_c(value))
  end
end

return kinds
