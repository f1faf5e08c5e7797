-- The arithmetic of the floating-point and complex classes. The result goes to self, which is also
-- the first operand where that is left out.
local check = require 'lamina.check'
local forms = require 'lamina.tensor.forms'
local kinds = require 'lamina.tensor.kinds'

local group = forms.operations()
local Tensor, method = group.methods, group.define

method('add', {
  tv = function(kind, self, a, value) kind.tensor.add(self, a, kind.to_c(value)) end,
  tt = function(kind, self, a, b) kind.tensor.cadd(self, a, kind.to_c(1), b) end,
  tvt = function(kind, self, a, value, b) kind.tensor.cadd(self, a, kind.to_c(value), b) end,
})

for _, name in ipairs {'mul', 'div', 'pow'} do
  method(name, {
    tv = function(kind, self, a, value) kind.tensor[name](self, a, kind.to_c(value)) end,
  })
end

for _, name in ipairs {'cmul', 'cdiv', 'cpow'} do
  method(name, {
    tt = function(kind, self, a, b)
      local is_mixed = kind == kinds.ZCuda and kinds.of(b) == kinds.Cuda
      kind.tensor[is_mixed and name .. 'ZR' or name](self, a, b)
    end,
  })
end

for _, name in ipairs {'addcmul', 'addcdiv'} do
  local function call(kind, self, t, value, a, b)
    kind.tensor[name](self, t, kind.to_c(value), a, b)
  end
  method(name, {tvtt = call, ttt = function(kind, self, t, a, b) call(kind, self, t, 1, a, b) end})
end

group.define_sum('sum')

-- The sum of self * conj(other). The C function conjugates its first operand.
function Tensor:dot(other)
  return kinds.of(self).tensor.dot(other or self, self)
end

function Tensor:normall(p)
  local kind = kinds.of(self)
  return kind.tensor.normall(self, kind.to_c(check.number('p', p or 2)))
end

-- Torch7's norm(p, d) gave a tensor, for which the norm of everything must not pass.
function Tensor:norm(p, d)
  if d ~= nil then check.fail('dimension', 'none, since this norm is of the whole tensor', d) end
  return Tensor.normall(self, p)
end

group.functions.dot, group.functions.norm = Tensor.dot, Tensor.norm

---- Operators, which make a new tensor

local function tensor_first(a, b)
  if kinds.of_tensor(a) then return a, b end
  return b, a
end

function Tensor.__add(a, b)
  a, b = tensor_first(a, b)
  return a.new():add(a, b)
end

function Tensor.__sub(a, b)
  if kinds.of_tensor(b) then return a + -b end
  return a + -(kinds.of(a).is_complex and kinds.of(a).to_c(b) or check.number('value', b))
end

function Tensor.__mul(a, b)
  a, b = tensor_first(a, b)
  return a.new():mul(a, b)
end

function Tensor:__div(value) return Tensor.div(kinds.of(self).Tensor.new(), self, value) end
function Tensor:__unm() return self * -1 end

return group
