-- A tensor's sizes and strides, and the views that change them. Indices count from 1.
local check = require 'lamina.check'
local kinds = require 'lamina.tensor.kinds'

local Tensor = {}

local function struct_of(self)
  return kinds.of(self).tensor_pointer(self)
end

local function dimension(self, d)
  return check.integer('dimension', d, 1, self:dim())
end

local function list(self, field)
  local values, array = {}, struct_of(self)[field]
  for d = 1, self:dim() do
    values[d] = tonumber(array[d - 1])
  end
  return values
end

local function long_storage(values)
  return values and kinds.Long.Storage.new(values)
end

-- Sizes come as one LongStorage or as separate numbers.
local function sizes_in(...)
  if kinds.of_storage((...)) == kinds.Long then return (...):totable() end
  local sizes = {...}
  for d = 1, select('#', ...) do
    check.integer('size', sizes[d])
  end
  return sizes
end

local function restrided(self, sizes, strides)
  local kind, struct = kinds.of(self), struct_of(self)
  return kind.own_tensor(kind.tensor.newWithStorage(
    struct.storage, struct.storageOffset, long_storage(sizes), long_storage(strides)))
end

---- Properties

Tensor.cdata = struct_of

function Tensor:data()
  local struct = struct_of(self)
  return struct.storage ~= nil and struct.storage.data + struct.storageOffset or nil
end

function Tensor:dim() return math.max(struct_of(self).nDimension, 0) end

function Tensor:size(d)
  if d == nil then return long_storage(list(self, 'size')) end
  return tonumber(struct_of(self).size[dimension(self, d) - 1])
end

function Tensor:stride(d)
  if d == nil then return long_storage(list(self, 'stride')) end
  return tonumber(struct_of(self).stride[dimension(self, d) - 1])
end

function Tensor:storage()
  local kind, storage = kinds.of(self), struct_of(self).storage
  if storage == nil then return nil end
  kind.storage.retain(storage)
  return kind.own_storage(storage)
end

function Tensor:storageOffset() return tonumber(struct_of(self).storageOffset) + 1 end
function Tensor:nElement() return tonumber(kinds.of(self).tensor.nElement(self)) end
function Tensor:isContiguous() return kinds.of(self).tensor.isContiguous(self) ~= 0 end
function Tensor:__len() return self:size() end
Tensor.nDimension, Tensor.numel = Tensor.dim, Tensor.nElement

function Tensor:isSameSizeAs(other)
  return table.concat(list(self, 'size'), 'x') == table.concat(list(other, 'size'), 'x')
end

function Tensor:isSize(sizes)
  return table.concat(list(self, 'size'), 'x') == table.concat(sizes_in(sizes), 'x')
end

---- Changing self

-- resize(sizes...) or resize(LongStorage[, strides])
function Tensor:resize(...)
  local sizes, strides = ...
  if not kinds.of_storage(sizes) then sizes, strides = long_storage(sizes_in(...)), nil end
  kinds.of(self).tensor.resize(self, sizes, strides)
  return self
end

function Tensor:resizeAs(other)
  return self:resize(Tensor.size(other))
end

-- set(), set(tensor) or set(storage[, offset[, sizes[, strides]]]), where the last two are
-- LongStorages or else alternate as numbers: size, stride, size, stride, ...
function Tensor:set(source, offset, ...)
  local kind, sizes, strides = kinds.of(self), ...
  if kinds.of_tensor(source) then
    kind.tensor.set(self, source)
    return self
  end
  if source ~= nil and kinds.of_storage(source) ~= kind then
    check.fail('source', 'a tensor or a ' .. kind.Storage.__typename, source)
  end
  offset = check.integer('offset', offset or 1, 1)
  if type(sizes) == 'number' then
    local numbers = {...}
    sizes, strides = {}, {}
    for d = 1, math.ceil(#numbers / 2) do
      sizes[d] = check.integer('size', numbers[2 * d - 1])
      strides[d] = check.integer('stride', numbers[2 * d] or -1)
    end
    sizes, strides = long_storage(sizes), long_storage(strides)
  elseif source and not sizes then
    sizes = long_storage {#source - offset + 1}
  end
  kind.tensor.setStorage(self, source, offset - 1, sizes, strides)
  return self
end

---- New views

function Tensor:narrow(d, first, size)
  local kind, available = kinds.of(self), self:size(dimension(self, d))
  check.integer('first index', first, 1, available)
  check.integer('size', size, 1, available - first + 1)
  return kind.own_tensor(kind.tensor.newNarrow(self, d - 1, first - 1, size))
end

function Tensor:select(d, index)
  local kind = kinds.of(self)
  index = check.index('index', index, self:size(dimension(self, d)))
  return kind.own_tensor(kind.tensor.newSelect(self, d - 1, index - 1))
end

function Tensor:transpose(d1, d2)
  local kind = kinds.of(self)
  d1, d2 = dimension(self, d1), dimension(self, d2)
  return kind.own_tensor(kind.tensor.newTranspose(self, d1 - 1, d2 - 1))
end

function Tensor:t()
  if self:dim() ~= 2 then check.fail('self', '2 dimensions', self:dim()) end
  return self:transpose(1, 2)
end

function Tensor:permute(...)
  local order, sizes, strides, taken = {...}, {}, {}, {}
  local count = select('#', ...)
  if count ~= self:dim() then check.fail('permutation', self:dim() .. ' dimensions', count) end
  for i = 1, count do
    local d = dimension(self, order[i])
    if taken[d] then error(('permutation: dimension %d comes twice'):format(d), 2) end
    sizes[i], strides[i], taken[d] = self:size(d), self:stride(d), true
  end
  return restrided(self, sizes, strides)
end

-- Dimension d becomes windows that start `step` apart, and a new last one runs through each.
function Tensor:unfold(d, size, step)
  local sizes, strides = list(self, 'size'), list(self, 'stride')
  sizes[#sizes + 1] = check.integer('size', size, 1, sizes[dimension(self, d)])
  strides[#strides + 1] = strides[d]
  sizes[d] = math.floor((sizes[d] - size) / check.integer('step', step, 1)) + 1
  strides[d] = strides[d] * step
  return restrided(self, sizes, strides)
end

-- In view, expand and squeeze, a leading tensor argument is the source, and self becomes the view.
function Tensor:view(...)
  if kinds.of_tensor((...)) then return self:set(Tensor.view(...)) end
  local kind = kinds.of(self)
  return kind.own_tensor(kind.tensor.newView(self, long_storage(sizes_in(...))))
end

function Tensor:expand(...)
  if kinds.of_tensor((...)) then return self:set(Tensor.expand(...)) end
  local sizes, strides = sizes_in(...), list(self, 'stride')
  if #sizes ~= self:dim() then check.fail('sizes', self:dim() .. ' of them', #sizes) end
  for d, size in ipairs(sizes) do
    if self:size(d) ~= check.integer('size', size, 1) then
      if self:size(d) ~= 1 then
        error(('sizes: dimension %d has size %d, and only 1 can expand'):format(d, self:size(d)), 2)
      end
      strides[d] = 0
    end
  end
  return restrided(self, sizes, strides)
end

for _, name in ipairs {'view', 'expand'} do
  Tensor[name .. 'As'] = function(self, first, second)
    if second then return self[name](self, first, Tensor.size(second)) end
    return self[name](self, Tensor.size(first))
  end
end

-- Drops dimension d if its size is 1, or all of that size. With no d, one element gives a number.
function Tensor:squeeze(d, ...)
  if kinds.of_tensor(d) then
    local view = Tensor.squeeze(d, ...)
    return kinds.of_tensor(view) and self:set(view) or view
  end
  local view = self.new(self)
  for each = d and dimension(self, d) or self:dim(), d or 1, -1 do
    if view:dim() > 1 and view:size(each) == 1 then view = view:select(each, 1) end
  end
  return not d and view:nElement() == 1 and view[1] or view
end

-- sub(first, last, ...) narrows each leading dimension.
function Tensor:sub(...)
  local bounds, ranges = {...}, {}
  for i = 1, select('#', ...), 2 do
    ranges[#ranges + 1] = {check.integer('first', bounds[i]), check.integer('last', bounds[i + 1])}
  end
  return self[ranges]
end

function Tensor:split(size, d)
  d = dimension(self, d or 1)
  local parts, total = {}, self:size(d)
  for first = 1, total, check.integer('size', size, 1) do
    parts[#parts + 1] = self:narrow(d, first, math.min(size, total - first + 1))
  end
  return parts
end

function Tensor:chunk(count, d)
  return self:split(math.ceil(self:size(d or 1) / check.integer('count', count, 1)), d)
end

---- Copies. A leading tensor argument is the source, and the result then goes to self.

local function assign(self, source) return self:resizeAs(source):copy(source) end

function Tensor:reshape(...)
  if kinds.of_tensor((...)) then return assign(self, Tensor.reshape(...)) end
  return self:clone():view(...)
end

-- With the given number of repeats along each dimension. Extra ones lead.
function Tensor:repeatTensor(...)
  if kinds.of_tensor((...)) then return assign(self, Tensor.repeatTensor(...)) end
  if self:dim() == 0 then return self.new() end
  local repeats = sizes_in(...)
  local extra = #repeats - self:dim()
  if extra < 0 then check.fail('repeats', ('at least %d of them'):format(self:dim()), #repeats) end
  local sizes, strides, result = {}, {}, {}
  for d, count in ipairs(repeats) do
    local size, stride = 1, 0
    if d > extra then size, stride = self:size(d - extra), self:stride(d - extra) end
    sizes[2 * d - 1], strides[2 * d - 1] = check.integer('repeats', count, 1), 0
    sizes[2 * d], strides[2 * d] = size, stride
    result[d] = count * size
  end
  return self.new():resize(unpack(result)):copy(restrided(self, sizes, strides))
end

return Tensor
