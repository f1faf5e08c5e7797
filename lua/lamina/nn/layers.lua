-- clnn's layers and cunn's LRN, for use without Torch7.
local THNN = require 'lamina.nn.THNN'
local check = require 'lamina.check'
local class = require 'lamina.class'
local kinds = require 'lamina.tensor'
local lrn_scalars = require 'lamina.nn.lrn_scalars'
local torch = require 'lamina.torch'

-- Calls the function of this name for the input's type, with the input first.
local function run(name, input, ...)
  THNN.runKernel(name, kinds.of(input, 'input').Tensor.__typename, input, ...)
end

-- Stores a window's sizes, strides and padding.
local function set_window(self, kW, kH, dW, dH, padW, padH)
  self.kW, self.kH = check.int('kW', kW), check.int('kH', kH)
  self.dW, self.dH = check.int('dW', dW), check.int('dH', dH)
  self.padW, self.padH = check.int('padW', padW, 0), check.int('padH', padH, 0)
end

local function window(self, ...)
  return self.kW, self.kH, self.dW, self.dH, self.padW, self.padH, ...
end

return function(nn)
  local Module = class.find('nn.Module')

  -- A class whose passes are the C functions <name>_updateOutput and <name>_updateGradInput.
  -- forward(self) and backward(self) give their arguments after the output and after gradInput.
  local function layer(name, forward, backward)
    local Layer = class.define(nn, 'nn.' .. name, Module)
    backward = backward or forward
    function Layer:updateOutput(input)
      if kinds.of(input, 'input') ~= kinds.of(self.output) then
        error(('input: is a %s, but nn.%s holds %ss; convert the layer, with :cl() or :cuda()')
          :format(input:type(), name, self:type()), 0)
      end
      run(name .. '_updateOutput', input, self.output, forward(self))
      return self.output
    end
    function Layer:updateGradInput(input, gradOutput)
      run(name .. '_updateGradInput', input, gradOutput, self.gradInput, backward(self))
      return self.gradInput
    end
    return Layer
  end

  ---- Activations

  local function nothing() end
  local function output(self) return self.output end

  layer('Abs', nothing)
  layer('Tanh', nothing, output)
  layer('SoftMax', nothing, output)

  local ELU = layer('ELU',
    function(self) return self.alpha, self.inplace end,
    function(self) return self.output, self.alpha, self.inplace end)

  function ELU:__init(alpha, inplace)
    Module.__init(self)
    self.alpha, self.inplace = check.number('alpha', alpha or 1), inplace or false
  end

  ---- Convolution. The library needs none of clnn's two scratch tensors.

  local Convolution = layer('SpatialConvolutionMM', function(self)
    return self.weight, self.bias, nil, nil, window(self)
  end)

  function Convolution:__init(nInputPlane, nOutputPlane, kW, kH, dW, dH, padW, padH)
    Module.__init(self)
    self.nInputPlane = check.int('nInputPlane', nInputPlane)
    self.nOutputPlane = check.int('nOutputPlane', nOutputPlane)
    set_window(self, kW, kH, dW or 1, dH or 1, padW or 0, padH or padW or 0)
    self.weight = torch.Tensor(nOutputPlane, nInputPlane * kH * kW)
    self.bias = torch.Tensor(nOutputPlane)
    self.gradWeight, self.gradBias = torch.zeros(self.weight:size()), torch.zeros(nOutputPlane)
    self:reset()
  end

  function Convolution:reset(deviation)
    return self:resetUniformly(deviation, self.nInputPlane * self.kH * self.kW)
  end

  function Convolution:noBias()
    self.bias, self.gradBias = nil, nil
    return self
  end

  function Convolution:accGradParameters(input, gradOutput, scale)
    run('SpatialConvolutionMM_accGradParameters', input, gradOutput, self.gradWeight, self.gradBias,
      nil, nil, window(self, scale or 1))
  end

  ---- Pooling

  local MaxPooling = layer('SpatialMaxPooling', function(self)
    return self.indices, window(self, self.ceil_mode)
  end)

  function MaxPooling:__init(kW, kH, dW, dH, padW, padH)
    Module.__init(self)
    set_window(self, kW, kH, dW or kW, dH or kH, padW or 0, padH or 0)
    self.ceil_mode, self.indices = false, torch.Tensor()
  end

  local AveragePooling = layer('SpatialAveragePooling', function(self)
    return window(self, self.ceil_mode, self.count_include_pad)
  end)

  function AveragePooling:__init(kW, kH, dW, dH, padW, padH)
    Module.__init(self)
    set_window(self, kW, kH, dW or 1, dH or 1, padW or 0, padH or 0)
    self.ceil_mode, self.count_include_pad = false, true
  end

  local function setter(field, value)
    return function(self)
      self[field] = value
      return self
    end
  end

  MaxPooling.ceil, MaxPooling.floor = setter('ceil_mode', true), setter('ceil_mode', false)
  AveragePooling.ceil, AveragePooling.floor = MaxPooling.ceil, MaxPooling.floor
  AveragePooling.setCountIncludePad = setter('count_include_pad', true)
  AveragePooling.setCountExcludePad = setter('count_include_pad', false)

  ---- The others

  local UpSampling = layer('SpatialUpSamplingNearest', function(self) return self.scale_factor end)

  function UpSampling:__init(scale)
    Module.__init(self)
    self.scale_factor = check.int('scale', scale)
  end

  local LRN = layer('SpatialCrossMapLRN',
    function(self) return self.scale, lrn_scalars(self) end,
    function(self) return self.scale, self.output, lrn_scalars(self) end)

  function LRN:__init(size, alpha, beta, k)
    Module.__init(self)
    self.size, self.alpha = check.int('size', size), check.number('alpha', alpha or 1e-4)
    self.beta, self.k = check.number('beta', beta or 0.75), check.number('k', k or 1)
    self.scale = torch.Tensor()
  end
end
