-- The methods that libTHZC adds to ZCudaTensor, CudaTensor and ZFloatTensor. The result goes to
-- self, which is also the source where that is left out.
local check = require 'lamina.check'
local cutorch = require('lamina.devices').cutorch
local kinds = require 'lamina.tensor.kinds'
local overloaded = require('lamina.tensor.forms').method

local Z, to_c = kinds.ZCuda.tensor, kinds.ZCuda.to_c
local ZCuda, Cuda, ZFloat = {}, {}, {}

local function returning_self(call)
  return function(self, ...)
    call(self, ...)
    return self
  end
end

ZCuda.newClone = function(self) return self:clone() end
ZCuda.newNarrow = function(self, ...) return self:narrow(...) end
ZCuda.newSelect = function(self, ...) return self:select(...) end

---- Parts of a complex number

for name, c_name in pairs {abs = 'abs', arg = 'arg', re = 'real', im = 'imag', norm = 'norm'} do
  Cuda[name .. 'Z'] = returning_self(function(self, source) Z[c_name](self, source) end)
  ZCuda[name] = function(self, source)
    if not source and name ~= 'norm' then
      return Cuda[name .. 'Z'](kinds.Cuda.Tensor.new(), self)
    end
    Z['z' .. c_name](self, source or self)
    return self
  end
end

ZCuda.sign = overloaded('sign', {
  [''] = function(_, self)
    local result = kinds.Cuda.Tensor.new()
    Z.sign(result, self)
    return result
  end,
})

ZCuda.conj = returning_self(function(self, source) Z.conj(self, source or self) end)

for _, Part in ipairs {'Re', 'Im'} do
  local part = Part:lower()
  ZCuda['copy' .. Part] = returning_self(function(self, source) Z['copy' .. Part](self, source) end)
  ZCuda['fill' .. Part] = returning_self(function(self, value)
    Z['fill' .. part](self, check.number('value', value))
  end)
  ZCuda['c' .. part] = overloaded('c' .. part, {
    t = function(_, self, real) Z['c' .. part](self, self, real) end,
    tt = function(_, self, a, real) Z['c' .. part](self, a, real) end,
  })
end

-- One element, seen in the shape of another tensor.
local function constant(value, like)
  local sizes = like:size()
  return kinds.Cuda.Tensor.new(kinds.Cuda.Storage.new {value}, 1, sizes, like:size():fill(0))
end

ZCuda.polar = overloaded('polar', {
  tt = function(_, self, modulus, angle) Z.polar(self, modulus, angle) end,
  vt = function(_, self, modulus, angle) Z.polar(self, constant(modulus, angle), angle) end,
  tv = function(_, self, modulus, angle) Z.polar(self, modulus, constant(angle, modulus)) end,
})

ZCuda.maskedFill = overloaded('maskedFill', {
  tv = function(_, self, mask, value) Z.maskedFill(self, mask:cuda(), to_c(value)) end,
})

-- d counts from 0, as it did in z-cutorch.
local function norm_along(_, self, source, p, d)
  Z.normDim(self, source, check.number('p', p), check.integer('dimension', d))
end

ZCuda.normDim = overloaded('normDim', {
  tvv = norm_along,
  vv = function(kind, self, ...) norm_along(kind, self, self, ...) end,
})

---- Transforms. The C functions take their source first.

local function transform(c_name, points_of)
  return returning_self(function(self, source)
    Z[c_name](source or self, self)
    if points_of and self:dim() > 0 then self:mul(points_of(self) ^ -0.5) end
  end)
end

local function all_points(self) return self:nElement() end
local function points_of_one(self) return self:nElement() / self:size(1) end

ZCuda.fft = transform('fft', all_points)
ZCuda.ifft = transform('ifftU', all_points)
ZCuda.fftBatched = transform('fftBatched', points_of_one)
ZCuda.ifftBatched = transform('ifftBatchedU', points_of_one)
ZCuda.ifftU = transform('ifftU')
ZCuda.ifftBatchedU = transform('ifftBatchedU')

for name, c_name in pairs {fftshift = 'fftShift', ifftshift = 'ifftShift'} do
  ZCuda[name] = transform(c_name)
  Cuda[name] = function(self, source)
    if source and kinds.of(source, 'source') ~= kinds.Cuda then
      check.fail('source', 'a torch.CudaTensor', source)
    end
    return self:reZ(ZCuda[name]((source or self):zcuda()))
  end
end

---- Asynchronous copies

-- The collector may not free host memory while a copy could still be using it.
local function wait_for_copies()
  kinds.ZFloat.before_free = nil
  cutorch.synchronize()
end

local function asynchronous(copy)
  return function(self, source)
    copy(self, source)
    kinds.ZFloat.before_free = wait_for_copies
    return self
  end
end

ZCuda.copyAsync = asynchronous(function(self, source) Z.copyAsyncZFloat(self, source) end)
ZFloat.copyAsync = asynchronous(function(self, source)
  kinds.ZFloat.tensor.copyAsyncZCuda(nil, self, source)
end)

return {ZCuda = ZCuda, Cuda = Cuda, ZFloat = ZFloat}
