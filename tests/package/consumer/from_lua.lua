-- A convolution and its gradients through the LuaJIT package.
local lamina = require 'lamina'
local nn, torch = lamina.nn, lamina.torch

local function assert_equal(tensor, rows)
  for i, row in ipairs(rows) do
    for j, value in ipairs(row) do assert(tensor[i][j] == value) end
  end
end

local layer = nn.SpatialConvolutionMM(1, 1, 2, 2):cl()
layer.weight:copy(torch.Tensor {1, 0, 0, 10})
layer.bias:zero()
layer:zeroGradParameters()
local x = torch.ClTensor {{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}}
local dy = torch.ClTensor {{{1, 0}, {0, 2}}}
assert_equal(layer:forward(x)[1], {{51, 62}, {84, 95}})
assert_equal(layer:backward(x, dy)[1], {{1, 0, 0}, {0, 12, 0}, {0, 0, 20}})
assert_equal(layer.gradWeight, {{11, 14, 20, 23}})
