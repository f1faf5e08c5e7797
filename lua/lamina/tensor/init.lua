-- Gives each kind's two classes their constructors and methods.
local kinds = require 'lamina.tensor.kinds'
local arithmetic = require 'lamina.tensor.arithmetic'
local elements = require 'lamina.tensor.elements'
local printing = require 'lamina.tensor.printing'
local real = require 'lamina.tensor.real'
local shape = require 'lamina.tensor.shape'
local storage = require 'lamina.tensor.storage'
local zcuda = require 'lamina.tensor.zcuda'

local MAX_DIMENSIONS = require('lamina.libraries').by_name.THlamina.TH_MAX_DIMENSIONS

local function from_table(kind, nested)
  local sizes, first = {}, nested
  while type(first) == 'table' do
    if #sizes == MAX_DIMENSIONS then
      error(('a tensor has at most %d dimensions'):format(MAX_DIMENSIONS), 0)
    end
    sizes[#sizes + 1], first = table.maxn(first), first[1]
  end
  local host = sizes[#sizes] > 0 and kind.host.Tensor.new(unpack(sizes)) or kind.host.Tensor.new()
  local values, count = host:storage(), 0
  local function take(list, d)
    if type(list) ~= 'table' or table.maxn(list) ~= sizes[d] then
      error(('elements: each list at depth %d must have %d entries'):format(d, sizes[d]), 0)
    end
    for i = 1, sizes[d] do
      if d < #sizes then
        take(list[i], d + 1)
      else
        count = count + 1
        values[count] = list[i]
      end
    end
  end
  take(nested, 1)
  return host:type(kind.Tensor.__typename)
end

-- Tensor{nested elements}, or the arguments of set or resize.
local function new_tensor(kind, ...)
  local first = ...
  if type(first) == 'table' then return from_table(kind, first) end
  local self = kind.own_tensor(kind.tensor.new())
  if kinds.of_tensor(first) or kinds.of_storage(first) == kind then return self:set(...) end
  return first == nil and self or self:resize(...)
end

local function include(class, methods)
  for name, method in pairs(methods) do
    class[name] = method
  end
end

for _, kind in ipairs(kinds.own) do
  include(kind.Storage, storage.methods)
  kind.Storage.__tostring = printing.storage
  function kind.Storage.new(contents) return storage.new(kind, contents) end

  include(kind.Tensor, shape)
  include(kind.Tensor, elements)
  include(kind.Tensor, kind.is_integer and {} or arithmetic.methods)
  include(kind.Tensor, (kind.is_integer or kind.is_complex) and {} or real.methods)
  include(kind.Tensor, zcuda[kind.name] or {})
  kind.Tensor.__tostring = printing.tensor
  function kind.Tensor.new(...) return new_tensor(kind, ...) end
  kind.Tensor.getDevice = kind.on_device and function() return 1 end or nil
end

return kinds
