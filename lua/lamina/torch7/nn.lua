-- Lets Torch7's own nn run on Lamina's device tensors, and returns its table nn.
local kinds = require 'lamina.tensor'
local lrn_scalars = require 'lamina.nn.lrn_scalars'
local nn = require 'nn'
local torch = require 'lamina.torch'

require 'lamina.nn.kernels'(require 'nn.THNN')

local FLOAT_KINDS = {kinds.Cuda, kinds.Cl}
local REAL_KINDS = {kinds.Cuda, kinds.Cl, kinds.CudaHalf, kinds.CudaDouble}

for _, kind in ipairs(REAL_KINDS) do
  local type_name = kind.Tensor.__typename
  for _, class in ipairs {nn.Module, nn.Criterion} do
    class[kind.conversion] = function(self, ...) return self:type(type_name, ...) end
  end
  -- getParameters then gathers on the host, where Torch7 has all that it calls.
  nn.Module._flattenTensorBuffer[type_name] = kind.host.Tensor.new
end

for _, kind in ipairs(kinds.own) do
  kind.Tensor.THNN = setmetatable(kind.Tensor.THNN or {}, {
    __index = function(_, name)
      error(('%s: Lamina has no such kernel for a %s; keep this module on the host, with :float()')
        :format(name, kind.Tensor.__typename), 2)
    end,
  })
end

---- Arguments that only some versions of nn pass

for _, kind in ipairs(FLOAT_KINDS) do
  local kernels = kind.Tensor.THNN
  local with_bias = kernels.SpatialConvolutionMM_updateGradInput
  function kernels.SpatialConvolutionMM_updateGradInput(input, gradOutput, gradInput, weight, ...)
    local has_bias = type((select(3, ...))) ~= 'number'
    if has_bias then return with_bias(input, gradOutput, gradInput, weight, ...) end
    return with_bias(input, gradOutput, gradInput, weight, nil, ...)
  end

  for _, pass in ipairs {'updateOutput', 'updateGradInput'} do
    local kernel = kernels['ClassNLLCriterion_' .. pass]
    kernels['ClassNLLCriterion_' .. pass] = function(x, target, y, average, weights, total, ignored)
      kernel(x, target, y, average, weights, total, ignored or -100)
    end
  end
end

---- Methods that test for CUDA by name, or expect integer tensors on the device

-- For an input on a device, body(self, original, input, ...) takes the method's place.
local function on_device(class, name, body)
  local original = class[name]
  class[name] = function(self, input, ...)
    local kind = kinds.of_tensor(input)
    if kind and kind.on_device then return body(self, original, input, ...) end
    return original(self, input, ...)
  end
end

local function buffer_like(input, tensor)
  return kinds.of_tensor(tensor) == kinds.of(input) and tensor or input.new()
end

on_device(nn.SpatialMaxPooling, 'updateOutput', function(self, _, input)
  -- Old models lack these fields.
  self.padW, self.padH, self.ceil_mode = self.padW or 0, self.padH or 0, self.ceil_mode or false
  self.indices = buffer_like(input, self.indices)
  input.THNN.SpatialMaxPooling_updateOutput(input, self.output, self.indices, self.kW, self.kH,
    self.dW, self.dH, self.padW, self.padH, self.ceil_mode)
  self.iheight, self.iwidth = input:size(input:dim() - 1), input:size(input:dim())
  return self.output
end)

on_device(nn.SpatialCrossMapLRN, 'updateOutput', function(self, _, input)
  self.scale = buffer_like(input, self.scale)
  input.THNN.SpatialCrossMapLRN_updateOutput(input, self.output, self.scale, lrn_scalars(self))
  return self.output
end)

on_device(nn.SpatialCrossMapLRN, 'updateGradInput', function(self, _, input, gradOutput)
  input.THNN.SpatialCrossMapLRN_updateGradInput(input, gradOutput, self.gradInput, self.scale,
    self.output, lrn_scalars(self))
  return self.gradInput
end)

for _, name in ipairs {'updateOutput', 'updateGradInput'} do
  on_device(nn.ClassNLLCriterion, name, function(self, original, input, target)
    local classes = type(target) == 'number' and torch.LongTensor {target} or target:long()
    return original(self, input, classes)
  end)
end

return nn
