-- Reading, writing and copying a tensor's elements.
local check = require 'lamina.check'
local kinds = require 'lamina.tensor.kinds'

local Tensor = {}

---- Copies

function Tensor:copy(source)
  local kind, source_kind = kinds.of(self), kinds.of(source, 'source')
  local copy = kind.tensor['copy' .. source_kind.name]
  if source_kind.on_device and not kind.on_device then
    copy(nil, self, source) -- The state is the source's.
  else
    copy(self, source)
  end
  return self
end

function Tensor:clone()
  local kind = kinds.of(self)
  return kind.own_tensor(kind.tensor.newClone(self))
end

function Tensor:contiguous()
  return self:isContiguous() and self or self:clone()
end

-- The class's name, or a tensor of the named class: self if it is one already.
function Tensor:type(name)
  local kind = kinds.of(self)
  if name == nil then return kind.Tensor.__typename end
  local wanted = kinds.named(name)
  return wanted == kind and self or wanted.Tensor.new():resize(self:size()):copy(self)
end

function Tensor:typeAs(other)
  return self:type(Tensor.type(other))
end

for _, kind in ipairs(kinds.all) do
  Tensor[kind.conversion] = function(self) return self:type(kind.Tensor.__typename) end
end

function Tensor:fill(value)
  local kind = kinds.of(self)
  kind.tensor.fill(self, kind.to_c(value))
  return self
end

function Tensor:zero()
  kinds.of(self).tensor.zero(self)
  return self
end

---- Through the host

-- A contiguous copy on the host.
local function packed(self)
  return kinds.of(self).host.Tensor.new():resize(self:size()):copy(self)
end

-- Replaces each element with what f returns for it, unless that is nil.
function Tensor:apply(f)
  if type(f) ~= 'function' then check.fail('f', 'a function', f) end
  local copy = packed(self)
  local elements = copy:storage()
  for i = 1, copy:nElement() do
    local value = f(elements[i])
    if value ~= nil then elements[i] = value end
  end
  return self:copy(copy)
end

function Tensor:totable()
  local elements, taken = packed(self):storage(), 0
  local function nested(d)
    if d > self:dim() then
      taken = taken + 1
      return elements[taken]
    end
    local list = {}
    for i = 1, self:size(d) do
      list[i] = nested(d + 1)
    end
    return list
  end
  return self:dim() == 0 and {} or nested(1)
end

function Tensor:uniform(low, high)
  low, high = check.number('low', low or 0), check.number('high', high or 1)
  return self:apply(function() return low + (high - low) * math.random() end)
end

---- Indexing

-- What a key picks: a view, or else the C storage and the place in it of one element. A key is an
-- index, or a list with an index, {first, last}, {index} or {} for each leading dimension.
local function pick(self, key)
  local struct, rank = kinds.of(self).tensor_pointer(self), self:dim()
  if rank == 0 then error('index: the tensor is empty', 0) end
  if kinds.of_storage(key) == kinds.Long then key = key:totable() end
  if type(key) ~= 'table' then
    if rank > 1 then return self:select(1, key) end
    local index = check.index('index', key, tonumber(struct.size[0]))
    return nil, struct.storage, struct.storageOffset + (index - 1) * struct.stride[0]
  end
  local count = table.maxn(key) -- A nil among the entries must not end the list.
  if count > rank then check.fail('index', ('at most %d entries'):format(rank), count) end

  local view, d = self, 1
  for i = 1, count do
    local entry = key[i]
    if type(entry) == 'table' then
      local first = check.index('first index', entry[1] or 1, view:size(d))
      local last = check.index('last index', entry[2] or entry[1] or -1, view:size(d))
      view, d = view:narrow(d, first, last - first + 1), d + 1
    elseif view:dim() > 1 then
      view = view:select(d, entry)
    else
      return pick(view, entry)
    end
  end
  return view
end

function Tensor:__index(key)
  local kind = kinds.of(self)
  if type(key) == 'string' then return kind.Tensor[key] end
  local view, storage, place = pick(self, key)
  return view or kinds.get(kind, storage, place)
end

function Tensor:__newindex(key, value)
  local view, storage, place = pick(self, key)
  if not view then
    kinds.set(kinds.of(self), storage, place, value)
  elseif kinds.of_tensor(value) then
    view:copy(value)
  else
    view:fill(value)
  end
end

return Tensor
