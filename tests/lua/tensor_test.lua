local test = require 'support'
local equal, near, refuses, counting = test.equal, test.near, test.refuses, test.counting

local integers = {'Byte', 'Char', 'Short', 'Int', 'Long'}
local others = {'Float', 'Double', 'ZFloat', 'Cuda', 'CudaHalf', 'CudaDouble', 'ZCuda', 'Cl'}
local names = {unpack(integers)}
for _, name in ipairs(others) do
  names[#names + 1] = name
end

for _, name in ipairs(names) do
  local Tensor, Storage = torch[name .. 'Tensor'], torch[name .. 'Storage']
  local add = name == 'Cl' and test.slice or test

  add(name .. ' sizes', function()
    local x = Tensor()
    equal({x:dim(), x:nElement(), #x:size(), x:storage(), x:data()}, {0, 0, 0})
    equal(torch.type(x), 'torch.' .. name .. 'Tensor')
    assert(x:resize(2, 3, 4) == x and x:isContiguous())
    equal({x:size(), x:stride(), x:size(2), x:stride(1), #x},
      {{2, 3, 4}, {12, 4, 1}, 3, 12, {2, 3, 4}})
    equal({x:resize(torch.LongStorage {5}):nElement(), #x:storage()}, {5, 24})
    equal(counting(Tensor, 2):resize(3, 4)[1][2], 2)
  end)

  add(name .. ' views share their elements', function()
    local x = counting(Tensor, 2, 3)
    equal(x:view(-1, 2), {{1, 2}, {3, 4}, {5, 6}})
    equal(x:transpose(1, 2), {{1, 4}, {2, 5}, {3, 6}})
    equal(x:select(2, -1), {3, 6})
    equal(x:narrow(1, 2, 1):expand(2, 3), {{4, 5, 6}, {4, 5, 6}})
    x:narrow(2, 2, 2):fill(7):select(1, 1):zero()
    equal(x, {{1, 0, 0}, {4, 7, 7}})
  end)

  test(name .. ' copies do not', function()
    local x = counting(Tensor, 2, 3)
    local clone, packed = x:clone(), x:t():contiguous()
    assert(x:contiguous() == x and packed:isContiguous() and not x:t():isContiguous())
    x:zero():t():copy(counting(Tensor, 6))
    equal({x, clone, packed:view(6)},
      {{{1, 3, 5}, {2, 4, 6}}, {{1, 2, 3}, {4, 5, 6}}, {1, 4, 2, 5, 3, 6}})
  end)

  test(name .. ' indexing', function()
    local x = Tensor {{1, 2, 3}, {4, 5, 6}}
    equal({x[2][1], x[{1, -1}], x[torch.LongStorage {2, 2}], x[-1]}, {4, 3, 5, {4, 5, 6}})
    equal({x[{{}, 2}], x[{{2}, {2, 3}}], x[{1, {-2, -1}}]}, {{2, 5}, {{5, 6}}, {2, 3}})
    x[1] = 9
    x[{2, 1}] = 8
    x[{{}, 3}] = Tensor {1, 2}
    equal(x, {{9, 9, 1}, {8, 5, 2}})
  end)

  test(name .. ' storages', function()
    local storage = Storage {1, 2, 3, 4, 5}
    storage[2] = 9
    equal({#storage, storage[2], storage:resize(6)[5], #storage}, {5, 9, 5, 6})
    local x = Tensor(storage, 2, 2, 2, 2, 1)
    equal({x, x:storageOffset()}, {{{9, 3}, {4, 5}}, 2})
    storage:fill(1)
    equal(Tensor(x:storage()), {1, 1, 1, 1, 1, 1})
    equal(Storage(2):copy(torch.FloatStorage {7, 8}), {7, 8})
  end)

  test(name .. ' converts to every type', function()
    local x = Tensor {{1, 2}, {3, 100}}:t()
    for _, other in ipairs(names) do
      local class_name = 'torch.' .. other .. 'Tensor'
      if name:find('^Z') and not other:find('^Z') then
        refuses('complex', x.type, x, class_name)
      else
        equal({x:type(class_name), x:type(class_name):type()}, {{{1, 3}, {2, 100}}, class_name})
      end
    end
  end)
end

for _, name in ipairs(others) do
  test(name .. ' arithmetic', function()
    local Tensor = torch[name .. 'Tensor']
    local a, b = Tensor {1, 2, 4}, Tensor {2, 2, 8}
    local function a_again() return a:clone() end
    equal({a_again():add(1), a_again():add(b), a_again():add(2, b)},
      {{2, 3, 5}, {3, 4, 12}, {5, 6, 20}})
    equal({Tensor():add(a, 1), Tensor():add(a, b), Tensor():add(a, -1, b)},
      {{2, 3, 5}, {3, 4, 12}, {-1, 0, -4}})
    equal({a_again():mul(3), Tensor():div(a, 2), a_again():cmul(b)},
      {{3, 6, 12}, {0.5, 1, 2}, {2, 4, 32}})
    near({Tensor():cdiv(b, a), a_again():pow(2), Tensor():cpow(b, a)[2]},
      {{2, 1, 2}, {1, 4, 16}, 4})
    near({a_again():addcmul(a, b), Tensor():addcdiv(a, 2, b, a)}, {{3, 6, 36}, {5, 4, 8}})
    equal({a + b, 1 - a, 2 * a, a / 2}, {{3, 4, 12}, {0, -1, -3}, {2, 4, 8}, {0.5, 1, 2}})
    near({a:sum(), a:view(1, 3):sum(2), a:dot(b), a:normall(1), a}, {7, {{7}}, 38, 7, {1, 2, 4}})
  end)
end

test('norm refuses the dimension that Torch7 took', function()
  local a = torch.FloatTensor {{1, 2, 4}}
  equal(a:norm(1), 7)
  test.refuses('dimension: expected none', a.norm, a, 2, 1)
end)

test('more views', function()
  local x = counting(torch.IntTensor, 2, 1, 3)
  equal(x:permute(3, 1, 2), {{{1}, {4}}, {{2}, {5}}, {{3}, {6}}})
  equal(torch.IntTensor():view(x, 3, 2):viewAs(torch.ByteTensor(6)), {1, 2, 3, 4, 5, 6})
  equal(x:expandAs(torch.FloatTensor(2, 5, 3)):stride(), {3, 0, 1})
  equal(x:view(6):split(4), {{1, 2, 3, 4}, {5, 6}})
  equal(x[1]:chunk(2, 2), {{{1, 2}}, {{3}}})
  equal(x[1][1]:repeatTensor(2, 2), {{1, 2, 3, 1, 2, 3}, {1, 2, 3, 1, 2, 3}})
  equal(torch.IntTensor(torch.LongStorage {2, 3}, torch.LongStorage {1, 2}):stride(), {1, 2})
end)

test('nothing gives an empty tensor', function()
  equal({torch.IntTensor {}:dim(), torch.IntTensor {{}}:dim()}, {0, 0})
  equal(torch.IntTensor():repeatTensor(2):dim(), 0)
end)

test('64-bit integers keep their bits', function()
  local x = torch.LongTensor(2):fill(9007199254740993LL)
  assert(x:clone():data()[1] == 9007199254740993LL)
end)

test('a number becomes the integer that a copy gives', function()
  local numbers = {0 / 0, 1 / 0, -1e30, 2 ^ 63, 2 ^ 40 + 5, -2 ^ 40 - 5, 300.9, -1.9}
  equal(torch.IntTensor(numbers), {0, 0, 0, 0, 5, -5, 300, -1})
  for _, name in ipairs(integers) do
    local Tensor = torch[name .. 'Tensor']
    local copied = Tensor(#numbers):copy(torch.DoubleTensor(numbers))
    equal(Tensor(numbers), copied)
    for i, number in ipairs(numbers) do
      equal(Tensor(1):fill(number), {copied[i]})
    end
  end
end)

test('printing', function()
  equal(tostring(torch.ClTensor()), '[torch.ClTensor with no dimension]\n')
  equal(tostring(torch.LongStorage {3, -10}), '  3\n-10\n[torch.LongStorage of size 2]\n')
  equal(tostring(torch.CudaTensor {{0.5, -1}, {2, math.huge}}:t()),
    ' 0.5000  2.0000\n-1.0000     inf\n[torch.CudaTensor of size 2x2]\n')
  equal(tostring(torch.DoubleTensor {1e-7}), ' 1.0000e-07\n[torch.DoubleTensor of size 1]\n')
  equal(tostring(torch.DoubleTensor {1e-5, 1}),
    ' 1.0000e-05\n 1.0000e+00\n[torch.DoubleTensor of size 2]\n')
  equal(tostring(torch.ZCudaTensor {{1 - 2i, 3i}}),
    ' 1-2i  0+3i\n[torch.ZCudaTensor of size 1x2]\n')
  equal(tostring(counting(torch.ByteTensor, 2, 1, 2)),
    '(1,.,.) = \n  1  2\n\n(2,.,.) = \n  3  4\n[torch.ByteTensor of size 2x1x2]\n')
end)

test('bad arguments are named, and change nothing', function()
  local x = counting(torch.CudaTensor, 2, 3)
  refuses('dimension: expected an integer from 1 to 2, got 3', x.size, x, 3)
  refuses('size: expected an integer from 1 to 2, got 3', x.narrow, x, 2, 2, 3)
  refuses('size: expected an integer, got 1.5', x.resize, x, 1.5)
  refuses('size: expected an integer, got nil', x.resize, x, 2, nil)
  refuses('index: 0 is out of range', function() return x[0] end)
  refuses('index: 4 is out of range', function() x[{1, 4}] = 0 end)
  refuses('index: expected at most 2 entries', function() return x[{1, 1, 1}] end)
  refuses('index: expected an integer, got nil', function() x[{nil, 2}] = 0 end)
  refuses('value: expected a number, got nil', torch.LongStorage, {1, nil, 3, nil})
  refuses('value: expected a number, got nil', torch.LongTensor, {1, nil, 3, nil})
  refuses('dimension: expected an integer from 1 to 2, got nil', x.permute, x, nil, 2)
  refuses('only 1 can expand', x.expand, x, 4, 3)
  refuses('comes twice', x.permute, x, 1, 1)
  refuses('contiguous', x.view, x:t(), 6)
  refuses('sizes do not match', x.copy, x, torch.FloatTensor(5))
  refuses('source: expected a tensor, got table', x.copy, x, {1})
  refuses('value: expected a number, got string', x.fill, x, '1')
  refuses('self: expected a tensor, got 3', x.dim, 3)
  refuses('mul: expected (tensor, value) or (value), got (tensor)', x.mul, x, x)
  refuses('THFloatTensor', x.add, x, x:float())
  refuses('depth 2 must have 2 entries', torch.FloatTensor, {{1, 2}, {3}})
  refuses('no tensor type torch.QuadTensor', x.type, x, 'torch.QuadTensor')
  refuses('too large', x.resize, x, 2 ^ 40, 2 ^ 40)
  equal(x, {{1, 2, 3}, {4, 5, 6}})
end)

test('a view of a storage that has shrunk is refused', function()
  for _, Tensor in ipairs {torch.FloatTensor, torch.CudaTensor} do
    local x = Tensor(100000)
    x:storage():resize(2)
    refuses('range', function() return x[100000] end)
    refuses('range', function() x[100000] = 1 end)
    refuses('storage', x.fill, x, 1)
  end
end)

test('real tensors have products, extremes and a few functions', function()
  for _, Tensor in ipairs {torch.DoubleTensor, torch.CudaTensor} do
    local a, v = Tensor {{1, -2}, {4, 3}}, Tensor {1, 2}
    equal(Tensor():mm(a, a), {{-7, -8}, {16, 1}})
    equal(a:clone():addmm(2, -1, a, a), {{9, 4}, {-8, 5}})
    equal({Tensor():mv(a, v), a:clone():addr(v, v)}, {{-3, 10}, {{2, 0}, {6, 7}}})
    equal({a:max(), a:min(), a:mean(), a:mean(1), {a:max(2)}},
      {4, -2, 1.5, {{2.5, 0.5}}, {{{1}, {4}}, {{1}, {1}}}})
    near(a:clone():abs():csub(1):sqrt():neg(), {{0, -1}, {-3 ^ 0.5, -2 ^ 0.5}})
    local roots = Tensor({math.huge, -math.huge, -1}):sqrt():totable()
    assert(roots[1] == math.huge and roots[2] ~= roots[2] and roots[3] ~= roots[3])
    equal({a:sub(2, 2):squeeze(), a:sub(1, 1, -1, -1):squeeze()}, {{4, 3}, -2})
  end
end)
