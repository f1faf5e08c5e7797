-- Makes Lamina's tensor classes part of a real Torch7, and returns its table torch.
local arithmetic = require 'lamina.tensor.arithmetic'
local check = require 'lamina.check'
local elements = require 'lamina.tensor.elements'
local files = require 'lamina.torch7.files'
local kinds = require 'lamina.tensor'
local real = require 'lamina.tensor.real'
local storage = require 'lamina.tensor.storage'
local torch = require('lamina.class').torch7

local FloatTensor = kinds.Float.Tensor

local function is_ours(value)
  local kind = kinds.of_tensor(value) or kinds.of_storage(value)
  return kind and not kind.is_foreign
end

---- Torch7's classes learn to copy from ours, and to become ours

local function extend_copy(class, from_ours)
  local copy = class.copy
  function class.copy(self, source, ...)
    if is_ours(source) then return from_ours(self, source) end
    return copy(self, source, ...)
  end
end

local function add_conversions(Tensor)
  for _, kind in ipairs(kinds.own) do
    Tensor[kind.conversion] = function(self) return self:type(kind.Tensor.__typename) end
  end
end

for _, kind in ipairs(kinds.all) do
  if kind.is_foreign then
    extend_copy(kind.Tensor, elements.copy)
    extend_copy(kind.Storage, storage.methods.copy)
    add_conversions(kind.Tensor)
  end
end

-- Our libraries have no HalfTensor, so its elements travel as floats. Older Torch7s lack it too.
local function add_half(Half, Float, part)
  local function floats(source) return Float.new():resize(source:size()):copy(source) end
  extend_copy(Half, function(self, source) return self:copy(floats(source)) end)
  for _, kind in ipairs(kinds.own) do
    local copy = kind[part].copy
    kind[part].copy = function(self, source)
      return copy(self, getmetatable(source) == Half and floats(source) or source)
    end
  end
end

if torch.HalfTensor then
  add_half(torch.getmetatable('torch.HalfTensor'), FloatTensor, 'Tensor')
  add_half(torch.getmetatable('torch.HalfStorage'), kinds.Float.Storage, 'Storage')
  add_conversions(torch.getmetatable('torch.HalfTensor'))
end

---- Ours gain what needs Torch7

local function add_random_fills(kind)
  -- Dropout needs one at every step, so it is drawn on the device. Torch7 gives only the seed.
  function kind.Tensor:bernoulli(p)
    kind.tensor.laminaBernoulli(self, torch.random(), check.number('bernoulli: p', p or 0.5))
    return self
  end

  for _, name in ipairs {'uniform', 'normal', 'random'} do
    kind.Tensor[name] = function(self, ...)
      local host = kind.host.Tensor.new():resize(self:size())
      return self:copy(host[name](host, ...))
    end
  end
end

local function add_makers(kind, functions)
  for name, fill in pairs {
    zeros = function(self) return self:zero() end,
    ones = function(self) return self:fill(1) end,
    rand = function(self) return self:uniform() end,
    randn = function(self) return self:normal() end,
  } do
    kind.Tensor[name] = function(self, ...) return fill(self:resize(...)) end
    functions[name] = function(...)
      if kinds.of_tensor((...)) then return kind.Tensor[name](...) end
      return kind.Tensor[name](kind.Tensor.new(), ...)
    end
  end
end

-- Torch7 looks for torch.add(x, ...) in the table `torch` of x's class.
local function add_functions(kind)
  local functions = {}
  for _, name in ipairs {'numel', 'reshape', 'squeeze'} do
    functions[name] = kind.Tensor[name]
  end
  for _, group in ipairs {arithmetic, not kind.is_complex and real or nil} do
    for name, call in pairs(group.functions) do
      functions[name] = call
    end
  end
  kind.Tensor.torch = functions
  return functions
end

local function refuse_the_rest(Tensor)
  for name, method in pairs(FloatTensor) do
    if type(method) == 'function' and not name:find('^_') and Tensor[name] == nil then
      Tensor[name] = function()
        error(('%s: Lamina has no such method for a %s; work on a copy from :float()')
          :format(name, Tensor.__typename), 2)
      end
    end
  end
end

for _, kind in ipairs(kinds.own) do
  local Tensor = kind.Tensor
  torch[kind.name .. 'Tensor'] = Tensor.__constructor
  torch[kind.name .. 'Storage'] = kind.Storage.__constructor
  -- Torch7's own conversions take any class name, and work through the methods above.
  Tensor.type, Tensor.half, Tensor.real = FloatTensor.type, FloatTensor.half, FloatTensor.real
  local functions = add_functions(kind)
  if not kind.is_complex then
    add_random_fills(kind)
    add_makers(kind, functions)
  end
  files.add_methods(kind)
  refuse_the_rest(Tensor)
end
files.read_integers_on_the_host()

return torch
