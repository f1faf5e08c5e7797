-- Named classes, as in Torch7: a class is the metatable of its instances, and holds their methods.
-- Where the real Torch7 has been loaded, they are its classes, and class.torch7 is its table.
local class = {}

local torch7 = rawget(_G, 'torch')
assert(torch7 == nil or type(torch7) == 'table' and torch7.metatype,
  'the global torch is not Torch7, and lamina needs that name')
class.torch7 = torch7

local by_name = {}

function class.find(name)
  return torch7 and type(name) == 'string' and torch7.getmetatable(name) or by_name[name]
end

function class.register(name, methods)
  if class.find(name) then error(('there is already a class %s'):format(name), 3) end
  by_name[name], methods.__typename = methods, name
  if torch7 then torch7.metatype(name, methods) end
  return methods
end

function class.name_of(value)
  local methods = getmetatable(value)
  return type(methods) == 'table' and rawget(methods, '__typename') or nil
end

function class.describe(value)
  return class.name_of(value) or type(value)
end

-- What a package exports for a class: calling it makes an instance, and indexing it finds methods.
function class.constructor(methods)
  return setmetatable({}, {
    __index = methods,
    __newindex = methods,
    __metatable = methods,
    __call = function(_, ...) return methods.new(...) end,
  })
end

-- A class of tables, which __init sets up. Its constructor is stored in `package`.
function class.define(package, name, parent)
  if torch7 then return torch7.class(name, parent.__typename, package) end
  local methods = class.register(name, setmetatable({}, parent))
  methods.__index = methods
  function methods.new(...)
    local self = setmetatable({}, methods)
    if self.__init then self:__init(...) end
    return self
  end
  function methods.__tostring(self)
    return self.__tostring__ and self:__tostring__() or name
  end
  package[name:match('[^.]*$')] = class.constructor(methods)
  return methods, parent
end

return class
