-- What torch.save, torch.load and a module's clone call on our classes. The format is cutorch's and
-- cltorch's, which is that of the host's classes under another name.
local ffi = require 'ffi'
local kinds = require 'lamina.tensor'
local torch = require('lamina.class').torch7

local files = {}

---- Storages: a count, and then the elements

local function add_real_storage(kind)
  local Host = kind == kinds.CudaHalf and torch.HalfStorage or kind.host.Storage

  function kind.Storage:write(file)
    Host.new(#self):copy(self):write(file)
  end

  function kind.Storage:read(file)
    local host = Host.new()
    host:read(file)
    self:resize(#host):copy(host)
  end
end

local function add_complex_storage(kind)
  local Host = kind.host.Storage

  function kind.Storage:write(file)
    local host, parts = Host.new(#self):copy(self), torch.FloatStorage(2 * #self)
    ffi.copy(parts:data(), host:data(), #parts * ffi.sizeof('float'))
    file:writeLong(#host)
    file:writeFloat(parts)
  end

  function kind.Storage:read(file)
    local host = Host.new(file:readLong())
    local parts = file:readFloat(2 * #host)
    ffi.copy(host:data(), parts:data(), #parts * ffi.sizeof('float'))
    self:resize(#host):copy(host)
  end
end

---- Tensors: the rank, sizes, strides and offset, and then the storage. In cltorch's files an empty
---- tensor has the rank -1, and one of rank 0 holds an element.

local function add_tensor(kind)
  function kind.Tensor:write(file)
    file:writeInt(self:cdata().nDimension)
    file:writeLong(self:size())
    file:writeLong(self:stride())
    file:writeLong(self:storageOffset())
    file:writeObject(self:storage())
  end

  function kind.Tensor:read(file)
    local rank = file:readInt()
    local sizes, strides = file:readLong(math.max(rank, 0)), file:readLong(math.max(rank, 0))
    local offset, storage = file:readLong(), file:readObject()
    if kind == kinds.Cl and rank == 0 and storage and #storage >= offset then
      sizes, strides = torch.LongStorage {1}, nil
    end
    self:set(storage, offset, sizes, strides)
  end
end

function files.add_methods(kind)
  add_tensor(kind)
  local add_storage = kind.is_complex and add_complex_storage or add_real_storage
  add_storage(kind)
  for _, class in ipairs {kind.Tensor, kind.Storage} do
    class.__version = 1
    function class.__factory() return class.new() end
  end
end

-- The last cutorch had integer types, which its models hold for the indices of max pooling. They
-- load as the host's types, whose bodies are the same.
function files.read_integers_on_the_host()
  for _, kind in ipairs(kinds.all) do
    for _, part in ipairs(kind.is_integer and {'Tensor', 'Storage'} or {}) do
      torch.metatype('torch.Cuda' .. kind.name .. part, {
        __factory = function() return kind[part].new() end,
      })
    end
  end
end

return files
