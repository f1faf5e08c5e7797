-- The methods of every storage class.
local check = require 'lamina.check'
local kinds = require 'lamina.tensor.kinds'

local Storage = {}

local function kind_of(self)
  return kinds.of_storage(self) or check.fail('self', 'a storage', self)
end

local function as_vector(self)
  return kind_of(self).Tensor.new(self)
end

function Storage:cdata() return kind_of(self).storage_pointer(self) end
function Storage:data() return Storage.cdata(self).data end
function Storage:size() return tonumber(Storage.cdata(self).size) end
function Storage:totable() return as_vector(self):totable() end
Storage.__len = Storage.size

-- Each call of a tensor's storage() makes a new userdata.
function Storage:__eq(other) return Storage.cdata(self) == Storage.cdata(other) end

function Storage:resize(size)
  kind_of(self).storage.resize(self, check.integer('size', size, 0))
  return self
end

function Storage:fill(value)
  as_vector(self):fill(value)
  return self
end

function Storage:copy(source)
  if not kinds.of_storage(source) then check.fail('source', 'a storage', source) end
  as_vector(self):copy(as_vector(source))
  return self
end

function Storage:__index(key)
  local kind = kind_of(self)
  if type(key) == 'string' then return kind.Storage[key] end
  return kinds.get(kind, kind.storage_pointer(self), check.index('index', key, #self) - 1)
end

function Storage:__newindex(key, value)
  local kind = kind_of(self)
  kinds.set(kind, kind.storage_pointer(self), check.index('index', key, #self) - 1, value)
end

-- Storage(), Storage(size) or Storage{elements}
local function new(kind, contents)
  if type(contents) ~= 'table' then
    return kind.own_storage(kind.storage.newWithSize(check.integer('size', contents or 0, 0)))
  end
  local host = kind.host.Storage.new(table.maxn(contents))
  for i = 1, #host do
    host[i] = contents[i]
  end
  return kind.on_device and new(kind, #host):copy(host) or host
end

return {methods = Storage, new = new}
