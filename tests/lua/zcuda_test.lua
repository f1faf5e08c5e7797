local test = require 'support'
local equal, near, refuses = test.equal, test.near, test.refuses

local Z, R = torch.ZCudaTensor, torch.CudaTensor
local function z() return Z {3 + 4i, -2i} end

test('scalars', function()
  equal({(1 + 2i) * (3 - 1i), -(4 + 2i) / 2i}, {5 + 5i, -1 + 2i})
  for _, size in ipairs {1e-200, 1e200, 4e307} do
    near({(3 + 4i) * size / ((4 + 2i) * size), size / (1i * size)}, {1 + 0.5i, -1i})
  end
  equal({z():mul(1i), z():add({1, 2}), z():add(1), z():div(2)},
    {{-4 + 3i, 2}, {4 + 6i, 1}, {4 + 4i, 1 - 2i}, {1.5 + 2i, -1i}})
  equal({1i * z(), 2i + z(), 2i - z(), z() - {3, 4}},
    {{-4 + 3i, 2}, {3 + 6i, 0}, {-3 - 2i, 4i}, {0, -3 - 6i}})
  assert(z()[1] == 3 + 4i and z():dot() == 29 and z()[2] ~= 2i and z()[1] ~= nil)
end)

test('parts as new real tensors', function()
  local x = z()
  near({x:abs(), x:arg()[2], x:re(), x:im(), x:sign()},
    {{5, 2}, -math.pi / 2, {3, 0}, {4, -2}, {1, -1}})
  equal({x:abs():type(), x}, {'torch.CudaTensor', z()})
  refuses('sign: expected (), got (tensor)', x.sign, x, z())
end)

test('parts into a destination', function()
  near({Z():abs(z()), Z():arg(z())[2], Z():re(z()), Z():im(z()), z():norm(), Z():norm(z())},
    {{5, 2}, -math.pi / 2, {3, 0}, {4, -2}, {25, 4}, {25, 4}})
  near({R():absZ(z()), R():argZ(z())[2], R():reZ(z()), R():imZ(z()), R():normZ(z())},
    {{5, 2}, -math.pi / 2, {3, 0}, {4, -2}, {25, 4}})
end)

test('setting one part keeps the other', function()
  local real = R {7, 8}
  equal({z():copyRe(real), z():cre(real), Z():cre(z(), real)[1]},
    {{7 + 4i, 8 - 2i}, {7 + 4i, 8 - 2i}, 7 + 4i})
  equal({z():copyIm(real), z():cim(real), Z():cim(z(), real)[1]},
    {{3 + 7i, 8i}, {3 + 7i, 8i}, 3 + 7i})
  equal({z():fillRe(1), z():fillIm(1)}, {{1 + 4i, 1 - 2i}, {3 + 1i, 1i}})
end)

test('element-wise functions', function()
  local real, angles = R {2, 4}, R {0, math.pi / 2}
  near({Z():polar(real, angles), Z():polar(3, angles), Z():polar(real, math.pi)},
    {{2, 4i}, {3, 3i}, {-2, -4}})
  near({z():cmul(real), z():cdiv(real), z():cmul(z())},
    {{6 + 8i, -8i}, {1.5 + 2i, -0.5i}, {-7 + 24i, -4}})
  near({z():conj(), z():add(1i, z()), z():addcmul(1i, z(), z())[2]},
    {{3 - 4i, 2i}, {-1 + 7i, 2 - 2i}, -6i})
  equal({z():maskedFill(R {0, 1}, 5), z():maskedFill(torch.ByteTensor {1, 0}, 1i)},
    {{3 + 4i, 5}, {1i, -2i}})
end)

test('reductions', function()
  near({Z {1i}:dot(Z {1}), z():dot(), z():sum()}, {1i, 29, 3 + 2i})
  near({z():normall(), z():normall(1), z():normall(math.huge)}, {math.sqrt(29), 7, 5})
  near(Z():normDim(Z {{3, 4i}, {6, 8}}, 2, 1), {{5}, {10}})
  near(Z {3, 4i}:normDim(2, 0), {5})
end)

test.slice('transforms are unitary', function()
  local x = Z {1, 2, 3, 4}
  local spectrum = Z():fft(x)
  near({spectrum, x}, {{5, -1 + 1i, -1, -1 - 1i}, {1, 2, 3, 4}})
  near({Z():ifftU(spectrum), spectrum:ifft()}, {{2, 4, 6, 8}, x})
end)

test('batched transforms', function()
  local x = Z {{1, 2, 3, 4}, {0, 2, 0, 0}}
  local spectra = x:clone():fftBatched()
  near(spectra, {{5, -1 + 1i, -1, -1 - 1i}, {1, -1i, -1, 1i}})
  near({Z():ifftBatched(spectra), Z():ifftBatchedU(spectra)}, {x, x * 2})
  equal(Z():fft():dim(), 0)
  refuses('fftBatched', Z.fftBatched, z())
end)

test('shifts of an odd length', function()
  for _, Tensor in ipairs {Z, R} do
    local x = Tensor {0, 1, 2, 3, 4}
    equal({Tensor():fftshift(x), x:ifftshift()}, {{3, 4, 0, 1, 2}, {2, 3, 4, 0, 1}})
  end
end)

test('views and conversions that z-cutorch got wrong', function()
  local x = test.counting(Z, 3, 2)
  equal({x:narrow(1, 2, 1), x:newNarrow(2, 2, 1), x:size()}, {{{3, 4}}, {{2}, {4}, {6}}, {3, 2}})
  equal({x:newSelect(1, -1), x:newClone():zero()[1], x[1]}, {{5, 6}, {0, 0}, {1, 2}})
  equal({z():copy(torch.DoubleTensor {1, 2}), R {1, 2}:zcuda(), z():zfloat()},
    {{1, 2}, {1, 2}, z()})
  equal({z():apply(function(value) return value * 1i end), x:getDevice()}, {{-4 + 3i, 2}, 1})
  equal({x:cdata().nDimension, tonumber(x:cdata().storage.size)}, {2, 6})
end)

test.slice('asynchronous copies', function()
  local host = torch.ZFloatTensor(2):copyAsync(Z(2):copyAsync(torch.ZFloatTensor {1i, 2}))
  collectgarbage()
  cutorch.synchronize()
  equal(host, {1i, 2})
end)
