-- Loads the C libraries, and makes their errors Lua errors.
local ffi = require 'ffi'
local native = require 'lamina.native'
require 'lamina.declarations'

local libraries = {
  by_name = {},
  -- For the metatable of each storage and tensor class, the C type of what its userdata holds.
  box_types = {},
}

local function unboxed(value)
  local class = type(value) == 'userdata' and getmetatable(value)
  if not class then return value end
  -- The FFI would pass any userdata for any pointer.
  local box_type = libraries.box_types[class] or error('expected a tensor, got another userdata', 0)
  return ffi.cast(box_type, value)[0]
end

local function all_unboxed(count, first, ...)
  if count == 1 then return unboxed(first) end
  if count > 1 then return unboxed(first), all_unboxed(count - 1, ...) end
end

local function is_out_of_memory(message)
  return message:find('cannot allocate') or message:find('out of memory')
end

-- The error handler is a callback, and LuaJIT aborts the process if a call that it has compiled
-- calls back. So these calls stay in the interpreter. Holding the arguments, they also keep the
-- collector from freeing a temporary tensor that is in use.
local function guarded(name, c_function)
  return function(...)
    local count = select('#', ...)
    local succeeded, result = pcall(c_function, all_unboxed(count, ...))
    if not succeeded and is_out_of_memory(tostring(result)) then
      -- A call that fails has changed nothing, and garbage may hold the memory.
      collectgarbage()
      succeeded, result = pcall(c_function, all_unboxed(count, ...))
    end
    if not succeeded then
      error((tostring(result):gsub("to '%?'", ("to '%s'"):format(name))), 0)
    end
    return result
  end
end
jit.off(guarded, true)

local function guarded_library(namespace)
  return setmetatable({}, {
    __index = function(library, name)
      local symbol = namespace[name]
      library[name] = type(symbol) == 'cdata' and guarded(name, symbol) or symbol
      return library[name]
    end,
  })
end

local folder = native.runtime_path:match('^(.*)/')
local load, by_path = ffi.load, {}
for _, name in ipairs {'THlamina', 'ccn2', 'THCLNN', 'THCUNN', 'THZC'} do
  local file = ('lib%s.so'):format(name)
  local path = name == 'THlamina' and native.runtime_path or folder .. '/' .. file
  local library = guarded_library(load(path))
  libraries.by_name[name] = library
  by_path[name], by_path[file] = library, library
end

-- The original packages look for their libraries on package.cpath and open them with ffi.load. They
-- must get the guarded ones.
package.cpath = ('%s;%s/?.so'):format(package.cpath, folder)
function ffi.load(path, ...)
  return by_path[type(path) == 'string' and path:match('[^/]*$')] or load(path, ...)
end

libraries.by_name.THlamina.THSetErrorHandler(function(message)
  error(ffi.string(message), 0)
end, nil)

return libraries
