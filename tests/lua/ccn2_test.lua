local ccn2 = require 'ccn2'
local test = require 'support'
local equal, near, refuses, counting = test.equal, test.near, test.refuses, test.counting

-- Checks output[k][p][q][n] against element(at, k, p, q), where at(c, y, x) is a pixel of image n,
-- or nil outside it. All of these count from 0.
local function check_forward(layer, input, sizes, element)
  local maps, output = input:totable(), layer:forward(input):float()
  equal(output:size(), sizes)
  for i = 0, output:nElement() - 1 do
    local n, q = i % sizes[4], math.floor(i / sizes[4]) % sizes[3]
    local row = math.floor(i / sizes[4] / sizes[3])
    local function at(c, y, x) return (((maps[c + 1] or {})[y + 1] or {})[x + 1] or {})[n + 1] end
    near(output:storage()[i + 1], element(at, math.floor(row / sizes[2]), row % sizes[2], q))
  end
end

-- The sum, the largest and the count of f(pixel) over a box of channels, rows and columns.
local function over(at, c, y, x, depth, side, f)
  local sum, largest, count = 0, -math.huge, 0
  for i = 0, depth * side * side - 1 do
    local place = {c + math.floor(i / side ^ 2), y + math.floor(i / side) % side, x + i % side}
    local value = at(unpack(place))
    if value then
      value = f and f(value, i, place) or value
      sum, largest, count = sum + value, math.max(largest, value), count + 1
    end
  end
  return sum, largest, count
end

local function square(value) return value * value end
local function random(...) return torch.CudaTensor(...):uniform(-1, 1) end

local function check_gradients(layer, input)
  near(ccn2.Jacobian.testJacobian(layer, input, -1, 1, 1e-2), 0, 1e-3)
  local parameters, gradients = layer:parameters()
  for i, parameter in ipairs(parameters or {}) do
    near(ccn2.Jacobian.testJacobianParameters(layer, input, parameter, gradients[i], -1, 1, 0.5), 0)
  end
end

local function convolved(layer, bank_of)
  local weight, bias = layer.weight:totable(), layer.bias:totable()
  local planes = layer.nInputPlane / (layer.groups or 1)
  return function(at, k, p, q)
    local group = math.floor(k * (layer.groups or 1) / layer.nOutputPlane)
    local function weighted(value, i)
      return value * weight[bank_of(p, q) * planes * 9 + i + 1][k + 1]
    end
    return bias[k + 1] + over(at, group * planes, 2 * p - 1, 2 * q - 1, planes, 3, weighted)
  end
end

test.slice('convolution, with sizes that the original refused', function()
  local layer = ccn2.SpatialConvolution(6, 4, 3, 2, 1, 2)
  check_forward(layer, random(6, 4, 5, 3), {4, 3, 3, 3}, convolved(layer, function() return 0 end))
end)

test('a locally connected layer has a bias for each plane', function()
  local layer = ccn2.SpatialConvolutionLocal(5, 2, 4, 3, 2, 1)
  equal({layer.oH, layer.bias:size(), layer.gradBias:size()}, {3, {2}, {2}})
  local element = convolved(layer, function(p, q) return 3 * p + q end)
  check_forward(layer, random(3, 4, 4, 5):transpose(1, 4), {2, 3, 3, 3}, element)
end)

test('their gradients', function()
  check_gradients(ccn2.SpatialConvolution(4, 2, 3, 2, 1, 2, 1), random(4, 4, 3, 2))
  check_gradients(ccn2.SpatialConvolutionLocal(1, 2, 4, 3, 2), random(1, 4, 4, 2))
end)

test('their gradients accumulate, in a flat vector too', function()
  local layers = {ccn2.SpatialConvolution(2, 3, 2), ccn2.SpatialConvolutionLocal(2, 3, 4, 2)}
  for _, layer in ipairs(layers) do
    local input, _, gradients = random(2, 4, 4, 5), layer:getParameters()
    local gradOutput = layer:forward(input)
    layer:backward(input, gradOutput)
    local once = gradients:clone()
    layer:backward(input, gradOutput, 2)
    assert(once:narrow(1, 1, 3):norm() > 0 and once[-1] ~= 0)
    near(gradients, once * 3)
  end
end)

test('reset', function()
  local layer = ccn2.SpatialConvolution(8, 50, 2, 1, 0, 2)
  near(layer.weight:norm(math.huge), 0.25, 0.005)
  near(layer:reset(2).weight:norm(math.huge), 2 * math.sqrt(3), 0.02)
end)

test('pooling rounds its size up', function()
  local input = random(5, 6, 6, 3)
  check_forward(ccn2.SpatialMaxPooling(3, 2), input, {5, 3, 3, 3}, function(at, c, p, q)
    return (select(2, over(at, c, 2 * p, 2 * q, 1, 3)))
  end)
  check_forward(ccn2.SpatialAvgPooling(4), input, {5, 2, 2, 3}, function(at, c, p, q)
    local sum, _, count = over(at, c, 4 * p, 4 * q, 1, 4)
    return sum / count
  end)
  check_forward(ccn2.SpatialCrossMaxPooling(2), input, {3, 6, 6, 3}, function(at, k, y, x)
    return (select(2, over(at, 2 * k, y, x, 2, 1)))
  end)
end)

test('the gradients of pooling', function()
  check_gradients(ccn2.SpatialAvgPooling(3, 2), random(1, 4, 4, 2))
  local function gradient(layer, input)
    return layer:backward(input, counting(torch.CudaTensor, layer:forward(input):size())):view(-1)
  end
  equal(gradient(ccn2.SpatialMaxPooling(2), counting(torch.CudaTensor, 1, 3, 3, 1)),
    {0, 0, 0, 0, 1, 2, 0, 3, 4})
  equal(gradient(ccn2.SpatialCrossMaxPooling(2), counting(torch.CudaTensor, 5, 1, 1, 1)),
    {0, 1, 0, 2, 3})
end)

local normalisations = {
  {ccn2.SpatialResponseNormalization, {2, 3, 0.6, 1.5}, function(at, c, y, x)
    return 1.5 + 3 / 4 * over(at, c, y - 1, x - 1, 1, 2, square)
  end},
  {ccn2.SpatialCrossResponseNormalization, {2, 3, 0.6, 1.5}, function(at, c, y, x)
    return 1.5 + 3 / 2 * over(at, c - 1, y, x, 2, 1, square)
  end},
  {ccn2.SpatialCrossResponseNormalization, {2, 3, 0.6, 1.5, true}, function(at, c, y, x)
    return 1.5 + 3 / 2 * over(at, c - c % 2, y, x, 2, 1, square)
  end},
  {ccn2.SpatialContrastNormalization, {2, 3, 0.6}, function(at, c, y, x)
    return 1 + 3 / 4 * over(at, c, y - 1, x - 1, 1, 2, function(value, _, place)
      local sum, _, count = over(at, c, place[2] - 1, place[3] - 1, 1, 2)
      return square(value - sum / count)
    end)
  end},
}

for _, entry in ipairs(normalisations) do
  local Layer, arguments, denominator = unpack(entry)
  test(Layer.__typename .. (arguments[5] and ', blocked' or ''), function()
    local layer, input = Layer(unpack(arguments)), random(3, 3, 3, 2)
    check_forward(layer, input, {3, 3, 3, 2}, function(at, ...)
      return at(...) * denominator(at, ...) ^ -0.6
    end)
    -- This makes many backward passes after one forward pass.
    check_gradients(layer, input)
  end)
end

test('bilinear resizing', function()
  local input = counting(torch.CudaTensor, 1, 4, 4, 1)
  check_forward(ccn2.SpatialResizeBilinear(0.5, 3), input, {1, 3, 3, 1}, function(_, _, p, q)
    return 1 + 4 * (1.25 + p / 2) + (1.25 + q / 2)
  end)
  equal(ccn2.SpatialResizeBilinear():forward(input):size(), {1, 4, 4, 1})
end)

test('bad layers and inputs', function()
  local layer, input = ccn2.SpatialConvolutionLocal(2, 3, 4, 2), random(2, 4, 4, 1)
  refuses('groups: expected a divisor', ccn2.SpatialConvolution, 4, 6, 3, 1, 0, 4)
  refuses('expected a torch.CudaTensor, got torch.FloatTensor', ccn2.typecheck, input:float())
  refuses('input: expected square maps', ccn2.inputcheck, random(2, 4, 5, 1))
  refuses('input: expected 4 dimensions', layer.forward, layer, input[1])
  refuses('input: expected 2 planes, got 1', layer.forward, layer, input:narrow(1, 1, 1))
  refuses('not the size that the layer was made for', layer.forward, layer, random(2, 5, 5, 1))
  refuses('gradOutput: expected 3x3x3x1, got 2x4x4x1', layer.backward, layer, input, input)
  refuses('too small', ccn2.SpatialConvolutionLocal, 2, 3, 2, 5)
end)
