-- Convolution and locally connected layers. Both have one bias for each output plane.
local C = require('lamina.libraries').by_name.ccn2
local check = require 'lamina.check'
local maps = require 'lamina.ccn2.maps'
local reset_uniformly = require 'lamina.nn.reset'
local torch = require 'lamina.torch'

local function set_window(self, nInputPlane, nOutputPlane, kH, dH, padding)
  self.nInputPlane = check.int('nInputPlane', nInputPlane)
  self.nOutputPlane = check.int('nOutputPlane', nOutputPlane)
  self.kH, self.dH = check.int('kH', kH), check.int('dH', dH or 1)
  self.padding = check.int('padding', padding or 0, 0)
end

local function fan_in(self)
  return self.nInputPlane / (self.groups or 1) * self.kH ^ 2
end

local function output_size(self, size)
  return maps.windows(size + 2 * self.padding, self.kH, self.dH)
end

local function allocate(self, filter_banks)
  self.weight = torch.CudaTensor(filter_banks * fan_in(self), self.nOutputPlane)
  self.bias = torch.CudaTensor(self.nOutputPlane)
  self.gradWeight = torch.CudaTensor(self.weight:size()):zero()
  self.gradBias = torch.CudaTensor(self.nOutputPlane):zero()
  self:reset()
end

-- The input as a matrix, its height and width, the output's, and the batch size.
local function geometry(self, input)
  local images, channels, height, width, batch = maps.any('input', input)
  if channels ~= self.nInputPlane then
    check.fail('input', self.nInputPlane .. ' planes', channels)
  end
  local rows, columns = output_size(self, height), output_size(self, width)
  if self.oH and (rows ~= self.oH or columns ~= self.oH) then
    error(('input: %d x %d is not the size that the layer was made for'):format(height, width), 0)
  end
  return images, height, width, rows, columns, batch
end

-- The arguments that all the C functions share.
local function window(self, ...)
  return -self.padding, self.dH, self.nInputPlane, self.groups or 1, ...
end

-- prefix starts the C functions' names. weight_arguments gives the last ones of WeightActsSt.
local function add_passes(Layer, prefix, weight_arguments)
  function Layer:reset(deviation)
    return reset_uniformly(self, deviation, fan_in(self))
  end

  function Layer:updateOutput(input)
    local images, height, _, rows, columns, batch = geometry(self, input)
    C[prefix .. 'FilterActs'](nil, images, self.weight, self.output, height, rows, columns,
      window(self))
    C.addBias(nil, self.output:view(self.nOutputPlane, -1), self.bias)
    return self.output:resize(self.nOutputPlane, rows, columns, batch)
  end

  function Layer:updateGradInput(input, gradOutput)
    local _, height, width, rows, columns, batch = geometry(self, input)
    local gradient = maps.gradient(gradOutput, self.nOutputPlane, rows, columns, batch)
    C[prefix .. 'ImgActs'](nil, gradient, self.weight, self.gradInput, height, width, rows,
      window(self))
    return self.gradInput:resizeAs(input)
  end

  function Layer:accGradParameters(input, gradOutput, scale)
    scale = scale or 1
    local images, height, _, rows, columns, batch = geometry(self, input)
    local gradient = maps.gradient(gradOutput, self.nOutputPlane, rows, columns, batch)
    C[prefix .. 'WeightActsSt'](nil, images, gradient, self.gradWeight, height, rows, columns,
      self.kH, window(self, weight_arguments(math.max(rows, columns), scale)))
    -- gradBias can only overwrite.
    self.biasTemp = self.biasTemp or self.gradBias:clone()
    C.gradBias(nil, gradient:view(self.nOutputPlane, -1), self.biasTemp, scale)
    self.gradBias:add(self.biasTemp)
  end
end

return function(ccn2)
  local Convolution = maps.layer(ccn2, 'SpatialConvolution',
    function(self, nInputPlane, nOutputPlane, kH, dH, padding, groups, partialSum)
      set_window(self, nInputPlane, nOutputPlane, kH, dH, padding)
      self.groups, self.partialSum = check.int('groups', groups or 1), partialSum
      if nInputPlane % self.groups ~= 0 or nOutputPlane % self.groups ~= 0 then
        check.fail('groups', 'a divisor of both numbers of planes', groups)
      end
      allocate(self, 1)
    end)
  -- partialSum only tuned the original's speed. The engine splits one tile's sum as it sees fit.
  add_passes(Convolution, 'conv', function(side, scale) return side, 1, scale end)

  local Local = maps.layer(ccn2, 'SpatialConvolutionLocal',
    function(self, nInputPlane, nOutputPlane, iH, kH, dH, padding)
      set_window(self, nInputPlane, nOutputPlane, kH, dH, padding)
      self.oH = output_size(self, check.int('iH', iH))
      allocate(self, self.oH ^ 2)
    end)
  add_passes(Local, 'local', function(_, scale) return 1, scale end)
end
