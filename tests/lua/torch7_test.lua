-- Lamina's device tensors inside a real Torch7, whose own results on the host are the reference.
local test = require 'support'
local equal, near, refuses = test.equal, test.near, test.refuses

local FAMILIES = {'torch.CudaTensor', 'torch.ClTensor'}

---- Tensors

test.slice('the packages are Lamina, and torch and nn are not', function()
  for _, name in ipairs {'cutorch', 'cltorch', 'zcutorch', 'clnn'} do
    assert(require(name) == _G[name], name)
  end
  assert(torch.svd and nn.LookupTable and require('lamina').torch == torch)
  local x = torch.FloatTensor {{1, 2}, {3, 4}}:cuda()
  equal({torch.type(x), torch.typename(x:storage()), torch.type(x:size()), torch.type(x:cl())},
    {'torch.CudaTensor', 'torch.CudaStorage', 'torch.LongStorage', 'torch.ClTensor'})
  assert(torch.isTensor(x) and torch.isStorage(x:storage()) and torch.isTypeOf(x, torch.CudaTensor))
  cutorch.setDevice(1)
  refuses('device: expected 1', cutorch.setDevice, 2)
end)

test('each library reports its own errors', function()
  refuses('inconsistent tensor size', torch.add, torch.ones(2), torch.ones(3))
  local two, three = torch.FloatTensor {1, 2}, torch.CudaTensor {1, 2, 3}
  refuses('THCudaTensor_cadd: sizes do not match', torch.add, two:cuda(), three)
  refuses('THFloatTensor_copyCuda', two.copy, two, three)
end)

test('every host type converts to every device type and back', function()
  for _, host in ipairs {'byte', 'char', 'short', 'int', 'long', 'half', 'float', 'double'} do
    local source = torch.range(1, 6):view(2, 3):t()
    source = source[host](source)
    for _, device in ipairs {'cuda', 'cl', 'cudaHalf', 'cudaDouble'} do
      local there = source[device](source)
      local back = there[host](there)
      equal({torch.type(back), back:float()}, {torch.type(source), {{1, 4}, {2, 5}, {3, 6}}})
      local storage = back:storage().new(6):copy(there:storage())
      equal(torch.FloatStorage(6):copy(storage), {1, 4, 2, 5, 3, 6})
    end
  end
  equal(torch.FloatTensor():cuda():float():dim(), 0)
  near(torch.Tensor {1, 2, 3, 4}:zcuda():fft():abs():float(), {5, 2 ^ 0.5, 1, 2 ^ 0.5})
end)

test('a device type can be the default', function()
  torch.setdefaulttensortype('torch.CudaTensor')
  local made = {torch.Tensor(2), torch.zeros(2), torch.randn(2), nn.Linear(2, 2).weight}
  torch.setdefaulttensortype('torch.DoubleTensor')
  for _, tensor in ipairs(made) do
    equal(torch.type(tensor), 'torch.CudaTensor')
  end
end)

local FORMULAS = {
  function(A) return torch.add(A, 2), torch.add(A, 2, A), torch.add(A.new(), A, A) end,
  function(A) return torch.abs(A), torch.sign(A), A:clone():tanh(), torch.sigmoid(A) end,
  function(A) return torch.abs(A):sqrt(), A:clone():neg(), A:clone():csub(2, A) end,
  function(A) return A:max(), A:min(), A:mean(), torch.sum(A), torch.norm(A), torch.dot(A, A) end,
  function(A) return {A:max(1)}, {A:t():min(2)}, {torch.max(A, 2)}, A:mean(2), torch.mean(A, 1) end,
  function(A, B) return torch.mm(A, B), torch.mm(B:t(), A:t()), torch.mm(A:t(), A) end,
  function(A, B, C) return C:clone():addmm(A, B), C:clone():addmm(3, 2, A, B) end,
  function(A, B, C) return torch.addmm(C, 2, A, B), torch.addmm(3, C, 2, A, B) end,
  function(A, B, C) return torch.addmm(C, A, B), torch.addmm(3, C, A, B) end,
  function(A) return torch.mv(A, A[1]), A:select(2, 1):clone():addmv(3, 2, A, A[2]) end,
  function(A) return torch.ger(A[1], A[2]), A:clone():addr(2, A:select(2, 1), A[1]) end,
  function(A) return A:view(4, 1, 5):squeeze(), A:sub(2, 3, 1, -2), A:sub(1, 1):squeeze(1) end,
  function(A) return A.new():expandAs(A:sub(1, 1), A), A.new():viewAs(A, A:t()) end,
  function(A, B) return A * B, A * A[1], A[1] * A[2], 2 * A end,
  function(A) return A.new():repeatTensor(A[1], 2, 2), torch.repeatTensor(A[1], 2, 2) end,
  function(A) return A.new():squeeze(A:view(4, 1, 5)), A.new():squeeze(A:sub(1, 1), 1) end,
  function(A) return A:t():reshape(2, 10), torch.reshape(A, 20), A.new():reshape(A, 10, 2) end,
  function(A) return A:unfold(2, 2, 3), A:isSize(A:size()), A:isSize(A:t():size()) end,
  function(A, B) return A:storage() == A[2]:storage(), A:storage() == B:storage() end,
}

test("arithmetic gives Torch7's results, in each of its forms", function()
  local a, b, c = torch.randn(4, 5), torch.randn(5, 3), torch.randn(4, 3)
  for _, formula in ipairs(FORMULAS) do
    for _, name in ipairs(FAMILIES) do
      near({formula(a:type(name), b:type(name), c:type(name))}, {formula(a, b, c)})
    end
  end
end)

test.slice('the extremes of a long tensor, and of one with NaN', function()
  local x = torch.FloatTensor(70001):uniform(-3, -1)
  equal({x:cuda():max(), x:cuda():min()}, {x:max(), x:min()})
  x[40000] = 0 / 0
  equal(x:cuda():max(), 0 / 0)
  refuses('must not be empty', torch.CudaTensor.max, torch.CudaTensor())
end)

test.slice("masks follow Torch7's seed, and fill only their view", function()
  local function drawn(seed, x)
    torch.manualSeed(seed)
    return x:bernoulli(0.3):float()
  end
  local wanted = drawn(5, torch.CudaTensor(40, 50))
  local whole = torch.ClTensor(50, 41):fill(7)
  equal(drawn(5, whole:t():narrow(1, 2, 40)), wanted)
  equal(whole:select(2, 1):float():sum(), 7 * 50)
  assert(not wanted:equal(drawn(6, torch.CudaTensor(40, 50))))
  refuses('p: expected a probability', whole.bernoulli, whole, 1.5)
end)

test('a product may overwrite a factor', function()
  local a, t = torch.randn(3, 3), torch.randn(3, 3)
  local shared = a:cuda()
  near(shared:addmm(t:cuda(), shared, shared), torch.addmm(t, a, a))
  refuses('cannot multiply 3 x 3 by 2 x 3', torch.mm, shared, shared:sub(1, 2))
end)

test('what Lamina lacks is named', function()
  local x = torch.ones(2, 3):cuda()
  refuses('sort: Lamina has no such method for a torch.CudaTensor', x.sort, x)
  refuses('torch.CudaTensor does not implement the torch.cumsum', torch.cumsum, x)
  local layer = nn.SoftPlus():cl()
  refuses('SoftPlus_updateOutput: Lamina has no such kernel', layer.forward, layer, x:cl())
end)

---- Files

local function reloaded(object, mode)
  return torch.deserialize(torch.serialize(object, mode), mode)
end

test.slice('saving keeps types, views and sharing', function()
  for _, name in ipairs {'Cuda', 'Cl', 'CudaHalf', 'CudaDouble', 'ZCuda', 'ZFloat'} do
    for _, mode in ipairs {'binary', 'ascii'} do
      local whole = torch.range(1, 12):view(3, 4):type('torch.' .. name .. 'Tensor')
      local saved = {whole, whole:t():narrow(1, 2, 2), whole.new()}
      local loaded = reloaded(saved, mode)
      equal(loaded, saved)
      equal({torch.type(loaded[3]), loaded[2]:stride()}, {torch.type(whole), {1, 4}})
      loaded[2][1][3] = 0
      equal(loaded[1][3][2], 0)
    end
  end
end)

test("a file differs from the host's only in the names of its classes", function()
  local function renamed(bytes, from, to)
    for _, part in ipairs {'Tensor', 'Storage'} do
      local old, new = 'torch.' .. from .. part, 'torch.' .. to .. part
      bytes = bytes:gsub(string.char(#old) .. '%z%z%z' .. old, string.char(#new, 0, 0, 0) .. new)
    end
    return bytes
  end
  local x = torch.FloatTensor(3, 4):uniform()
  equal(torch.serialize(x:cuda():t()), renamed(torch.serialize(x:t()), 'Float', 'Cuda'))
  local saved = torch.serialize(torch.LongTensor {3, 1})
  local indices = torch.deserialize(renamed(saved, 'Long', 'CudaLong'))
  equal({torch.type(indices), indices}, {'torch.LongTensor', {3, 1}})
end)

---- Layers and criteria

local function check_layer(name, make, ...)
  local sizes = {...}
  test(name, function()
    for _, type_name in ipairs(FAMILIES) do
      local host = make():float()
      host:zeroGradParameters()
      local device = host:clone():type(type_name)
      local x = torch.FloatTensor(unpack(sizes)):normal()
      local function passes(layer, input)
        torch.manualSeed(2)
        local output = layer:forward(input):clone()
        local gradInput = layer:backward(input, output:clone():uniform(-1, 1), 0.5)
        local parameters, gradients = layer:parameters()
        return {output, gradInput, parameters or {}, gradients or {}, layer.running_var or 0}
      end
      -- The second round adds to the gradients, and finds the buffers in use.
      for _ = 1, 2 do
        local wanted = test.with_device_masks(passes, host, x:clone())
        near(passes(device, x:type(type_name)), wanted, 1e-4)
      end
    end
  end)
end

local function maker(class, ...)
  local arguments = {n = select('#', ...), ...}
  return function() return class(unpack(arguments, 1, arguments.n)) end
end

local function after(method, ...)
  local make = maker(...)
  return function()
    local layer = make()
    layer[method](layer)
    return layer
  end
end

check_layer('Linear', maker(nn.Linear, 7, 5), 3, 7)
check_layer('Linear of a vector', maker(nn.Linear, 7, 5), 7)
check_layer('SpatialConvolution', maker(nn.SpatialConvolution, 3, 4, 3, 2, 2, 1, 1, 0), 2, 3, 6, 7)
check_layer('SpatialConvolutionMM', after('noBias', nn.SpatialConvolutionMM, 3, 4, 3, 3), 3, 6, 7)
check_layer('ReLU', maker(nn.ReLU), 3, 7)
check_layer('ReLU in place', maker(nn.ReLU, true), 3, 7)
check_layer('Threshold', maker(nn.Threshold, 0.3), 3, 7)
check_layer('Threshold with a value', maker(nn.Threshold, 0.3, -2, true), 3, 7)
check_layer('LeakyReLU', maker(nn.LeakyReLU, 0.2, true), 3, 7)
check_layer('ELU', maker(nn.ELU, 0.5), 3, 7)
check_layer('Sigmoid', maker(nn.Sigmoid), 3, 7)
check_layer('Dropout', maker(nn.Dropout, 0.3), 3, 7)
check_layer('Dropout in evaluation', after('evaluate', nn.Dropout, 0.3, true), 3, 7)
check_layer('SpatialDropout', maker(nn.SpatialDropout), 2, 3, 4, 4)
check_layer('SpatialMaxPooling', after('ceil', nn.SpatialMaxPooling, 3, 3, 2, 2), 2, 3, 6, 7)
check_layer('SpatialAveragePooling', maker(nn.SpatialAveragePooling, 3, 2, 2, 1, 1), 3, 6, 7)
check_layer('BatchNormalization', maker(nn.BatchNormalization, 7), 5, 7)
check_layer('SpatialBatchNormalization', maker(nn.SpatialBatchNormalization, 3), 2, 3, 6, 7)
check_layer('batch norm without weights', maker(nn.BatchNormalization, 7, 0.1, 0.3, false), 5, 7)
check_layer('batch norm in evaluation', after('evaluate', nn.BatchNormalization, 7), 5, 7)
check_layer('SpatialCrossMapLRN', maker(nn.SpatialCrossMapLRN, 3, 0.5), 2, 5, 3, 4)
check_layer('LogSoftMax', maker(nn.LogSoftMax), 3, 7)
check_layer('branches', function()
  local residual = nn.ConcatTable():add(nn.SpatialConvolution(2, 2, 1, 1)):add(nn.Identity())
  local side_by_side = nn.DepthConcat(2):add(nn.SpatialConvolution(2, 3, 3, 3)):add(nn.Tanh())
  return nn.Sequential():add(residual):add(nn.CAddTable()):add(side_by_side):add(nn.Reshape(80))
end, 3, 2, 4, 4)

test('criteria', function()
  local scores, classes = torch.randn(4, 3), torch.Tensor {1, 3, 3, 2}
  local weights = torch.Tensor {1, 2, 4}
  for _, case in ipairs {
    {nn.ClassNLLCriterion(), scores, classes},
    {nn.ClassNLLCriterion(weights), scores, classes},
    {nn.ClassNLLCriterion(weights, false), scores, classes},
    {nn.ClassNLLCriterion(nil, true, 3), scores, classes},
    {nn.ClassNLLCriterion(weights), scores[1], 2},
    {nn.CrossEntropyCriterion(), scores, classes},
    {nn.MSECriterion(), scores, torch.randn(12)},
    {nn.MSECriterion(false), scores, torch.randn(4, 3)},
  } do
    local host, input, target = unpack(case)
    for _, conversion in ipairs {'cuda', 'cl'} do
      local function moved(value)
        return type(value) == 'number' and value or value[conversion](value)
      end
      local device = moved(host:clone())
      near({device(moved(input), moved(target))}, {host(input, target)})
    end
  end
  local criterion = nn.ClassNLLCriterion():cuda()
  near(criterion:forward(scores:cuda(), classes), nn.ClassNLLCriterion():forward(scores, classes))
  refuses('target: 4 is not a class from 1 to 3', criterion, scores:cuda(), classes + 1)
end)

test('getParameters keeps shared weights shared', function()
  local first = nn.Linear(3, 3)
  local model = nn.Sequential():add(first):add(first:clone('weight', 'gradWeight')):cuda()
  local before, flat = first.weight:float(), model:getParameters()
  equal({torch.type(flat), flat:nElement(), first.weight}, {'torch.CudaTensor', 15, before})
  flat:fill(2)
  equal({model:get(2).weight:sum(), model:get(2).bias:sum()}, {18, 6})
end)
