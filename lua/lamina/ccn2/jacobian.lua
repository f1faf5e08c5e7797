-- ccn2.Jacobian: checks a module's gradients against central differences. A Jacobian is a
-- DoubleTensor with a row for each element of the input or parameter, and a column for each output.
local torch = require 'lamina.torch'

local Jacobian = {}

function Jacobian.forward(module, input, parameter, step)
  step = step or 1e-3
  local elements = (parameter or input):view(-1)
  local result = torch.DoubleTensor(elements:nElement(), module:forward(input):nElement())
  local below = torch.DoubleTensor(result:size(2))
  for i = 1, elements:nElement() do
    local original = elements[i]
    elements[i] = original - step
    below:copy(module:forward(input))
    elements[i] = original + step
    result[i]:copy(module:forward(input)):add(-1, below):div(2 * step)
    elements[i] = original
  end
  return result
end

function Jacobian.backward(module, input, parameter, gradient)
  local gradOutput = module:forward(input):clone()
  local elements = gradOutput:view(-1)
  local result = torch.DoubleTensor((parameter or input):nElement(), elements:nElement())
  for j = 1, elements:nElement() do
    elements:zero()[j] = 1
    module:zeroGradParameters()
    local gradInput = module:backward(input, gradOutput)
    result:select(2, j):copy(gradient or gradInput)
  end
  return result
end

local function largest_difference(module, input, parameter, gradient, step)
  local numeric = Jacobian.forward(module, input, parameter, step)
  return numeric:add(-1, Jacobian.backward(module, input, parameter, gradient)):abs():max()
end

-- These two draw new values from [low, high], and return the largest error.
function Jacobian.testJacobian(module, input, low, high, step)
  return largest_difference(module, input:uniform(low or -2, high or 2), nil, nil, step)
end

function Jacobian.testJacobianParameters(module, input, parameter, gradient, low, high, step)
  input:uniform(low or -2, high or 2)
  return largest_difference(module, input, parameter:uniform(low or -2, high or 2), gradient, step)
end

return Jacobian
