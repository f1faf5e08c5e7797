-- nn.Module, the parent of every layer.
local class = require 'lamina.class'
local torch = require 'lamina.torch'

-- Packs tensors into one vector, and makes them views of it.
local function flatten(tensors)
  local total, distinct = 0, {}
  for _, tensor in ipairs(tensors) do
    if tensor:type() ~= tensors[1]:type() then error('the parameters differ in type', 3) end
    total = total + (distinct[tensor] and 0 or tensor:nElement())
    distinct[tensor] = true
  end
  local flat, first = (tensors[1] or torch.Tensor).new(total), 1
  for _, tensor in ipairs(tensors) do
    if distinct[tensor] then
      tensor:set(flat:narrow(1, first, tensor:nElement()):viewAs(tensor):copy(tensor))
      first, distinct[tensor] = first + tensor:nElement(), nil
    end
  end
  return flat
end

return function(nn)
  local Module = class.define(nn, 'nn.Module')

  function Module:__init()
    self.output, self.gradInput = torch.Tensor(), torch.Tensor()
    self.train = true
  end

  function Module:updateOutput() return self.output end
  function Module:updateGradInput() return self.gradInput end
  function Module.accGradParameters() end
  function Module.reset() end

  function Module:forward(input) return self:updateOutput(input) end

  function Module:backward(input, gradOutput, scale)
    self:updateGradInput(input, gradOutput)
    self:accGradParameters(input, gradOutput, scale or 1)
    return self.gradInput
  end

  -- Calls f on this module and on each that it contains.
  function Module:apply(f)
    f(self)
    for _, module in ipairs(self.modules or {}) do
      module:apply(f)
    end
    return self
  end

  function Module:training() return self:apply(function(module) module.train = true end) end
  function Module:evaluate() return self:apply(function(module) module.train = false end) end

  ---- Parameters

  -- Two lists: the parameters and their gradients.
  function Module:parameters()
    local parameters, gradients = {}, {}
    if self.weight then parameters[1], gradients[1] = self.weight, self.gradWeight end
    if self.bias then
      parameters[#parameters + 1], gradients[#gradients + 1] = self.bias, self.gradBias
    end
    return parameters, gradients
  end

  function Module:getParameters()
    local parameters, gradients = self:parameters()
    return flatten(parameters), flatten(gradients)
  end

  function Module:zeroGradParameters()
    for _, gradient in ipairs(select(2, self:parameters())) do
      gradient:zero()
    end
  end

  function Module:updateParameters(rate)
    local parameters, gradients = self:parameters()
    for i, parameter in ipairs(parameters) do
      parameter:add(-rate, gradients[i])
    end
  end

  Module.resetUniformly = require 'lamina.nn.reset'

  ---- Types

  -- Converts every tensor that the module holds. Fields that hold the same one still do.
  function Module:type(name)
    if name == nil then return self.output:type() end
    local converted = {}
    return self:apply(function(module)
      for key, value in pairs(module) do
        if torch.isTensor(value) then
          converted[value] = converted[value] or value:type(name)
          module[key] = converted[value]
        end
      end
    end)
  end

  for _, name in ipairs {'Float', 'Double', 'Cuda', 'CudaHalf', 'CudaDouble', 'Cl'} do
    Module[name:gsub('^.', string.lower)] = function(self)
      return self:type('torch.' .. name .. 'Tensor')
    end
  end
end
