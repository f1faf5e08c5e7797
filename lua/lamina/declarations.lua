-- Tells the FFI what Lamina's headers declare. The build preprocesses them into lamina.headers.
local ffi = require 'ffi'

local text = require 'lamina.headers'

-- z-cutorch's THZCi.lua defines these two structs, and the FFI refuses a second definition. So they
-- stay incomplete here, and until that file is loaded their fields are read through twins.
local deferred = {'THZCudaStorage', 'THZCudaTensor'}
for _, name in ipairs(deferred) do
  text = text:gsub(('typedef struct %s (%%b{}) %s;'):format(name, name), function(fields)
    fields = fields:gsub('float _Complex', 'struct float2')
    return ('typedef struct %s %s; struct lamina_twin_%s %s;'):format(name, name, name, fields)
  end)
end

-- Torch7 has defined the host's structs. Its functions for them, which other packages may declare,
-- do not all have our signatures, and only the copies to and from our types are needed.
if require('lamina.class').torch7 then
  local function drop_struct(name)
    text = text:gsub(('typedef struct %s %%b{} %s;'):format(name, name), '')
  end
  drop_struct('THAllocator')
  drop_struct('THHalf')
  for _, type_name in ipairs {'Byte', 'Char', 'Short', 'Int', 'Long', 'Float', 'Double'} do
    for _, struct in ipairs {'TH' .. type_name .. 'Storage', 'TH' .. type_name .. 'Tensor'} do
      drop_struct(struct)
      text = text:gsub('\n[^\n;]-%f[%w]' .. struct .. '_(%w+)%s*%b();', function(name)
        return not (name:find('^copyC[ul]') or name:find('^copyZ')) and '' or nil
      end)
    end
  end
end

ffi.cdef 'struct float2 { float x, y; };'
ffi.cdef(text)

for _, name in ipairs(deferred) do
  local twin = ffi.typeof(('struct lamina_twin_%s*'):format(name))
  ffi.metatype(name, {__index = function(self, field) return ffi.cast(twin, self)[field] end})
end

-- The names of the functions whose symbols start with prefix, without it.
return function(prefix)
  local names = {}
  for name in text:gmatch('%f[%w_]' .. prefix .. '([%w_]+)%s*%(') do
    names[#names + 1] = name
  end
  return names
end
