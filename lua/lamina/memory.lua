-- Hands C objects to the collector, and runs it for memory that it cannot see.
local ffi = require 'ffi'
local libraries = require 'lamina.libraries'
local native = require 'lamina.native'

local TH = libraries.by_name.THlamina
local memory = {}

local LEAST_GROWTH = 64 * 2 ^ 20
local lowest = 0 -- The fewest bytes in use since the last collection.

-- What all storages hold, on the host and on devices.
function memory.bytes_in_use()
  return tonumber(TH.THStorage_bytesInUse())
end

-- A collection takes time in proportion to Lua's heap, so a large heap earns more garbage.
local function collect_if_grown()
  local bytes = memory.bytes_in_use()
  lowest = math.min(lowest, bytes)
  if bytes - lowest > math.max(LEAST_GROWTH, lowest / 4, collectgarbage('count') * 1024) then
    collectgarbage()
    lowest = memory.bytes_in_use()
  end
end

-- Lets userdata that another library owns be passed as C structs of the given name.
function memory.borrow(class, struct_name)
  libraries.box_types[class] = ffi.typeof(struct_name .. '**')
  return libraries.box_types[class]
end

-- Makes `class` the metatable of userdata that own a C struct of the given name. Returns
-- own(pointer), which takes over one reference, and pointer_of(userdata).
function memory.manage(class, struct_name, free)
  local box_type = memory.borrow(class, struct_name)

  function class.__gc(self)
    free(self)
    ffi.cast(box_type, self)[0] = nil
  end

  local function own(pointer)
    local self = native.new_box(class)
    ffi.cast(box_type, self)[0] = pointer
    collect_if_grown()
    return self
  end

  local function pointer_of(self)
    if getmetatable(self) ~= class then
      error(('expected a %s, got a %s'):format(class.__typename, type(self)), 3)
    end
    local pointer = ffi.cast(box_type, self)[0]
    -- Another object's finalizer can outlive this one's.
    if pointer == nil then error(('this %s has been collected'):format(class.__typename), 3) end
    return pointer
  end

  return own, pointer_of
end

return memory
