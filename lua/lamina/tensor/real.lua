-- The arithmetic that only the real floating-point classes have.
local arithmetic = require 'lamina.tensor.arithmetic'
local check = require 'lamina.check'
local forms = require 'lamina.tensor.forms'
local kinds = require 'lamina.tensor.kinds'

local group = forms.operations()

---- Element-wise functions

for _, name in ipairs {'abs', 'sign', 'tanh', 'sigmoid'} do
  group.define(name, {t = function(kind, self, a) kind.tensor[name](self, a) end})
end

group.define('neg', {t = function(_, self, a) self:mul(a, -1) end})

-- A power alone would give +inf for -inf. The root of the sign is NaN for every negative number.
group.define('sqrt', {t = function(_, self, a)
  local defined = self.new():sign(a):pow(0.5)
  self:pow(a, 0.5):cmul(defined)
end})

group.define('csub', {
  tv = function(_, self, a, value) self:add(a, -check.number('value', value)) end,
  tt = function(_, self, a, b) self:add(a, -1, b) end,
  tvt = function(_, self, a, value, b) self:add(a, -check.number('value', value), b) end,
})

---- Reductions

group.define_sum('mean')

for _, name in ipairs {'max', 'min'} do
  local function along(kind, self, indices, source, d)
    kind.tensor[name](self, indices, source, check.integer('dimension', d, 1, source:dim()) - 1)
    return self, indices
  end
  group.define_reduction(name, {
    v = function(kind, self, d) return along(kind, self.new(), self.new(), self, d) end,
    ttv = along,
  })
end

---- Products: beta * t + alpha * a * b

for name, plain_name in pairs {addmm = 'mm', addmv = 'mv', addr = 'ger'} do
  local function call(kind, self, beta, t, alpha, a, b)
    kind.tensor[name](self, kind.to_c(beta), t, kind.to_c(alpha), a, b)
  end
  group.define(name, {
    vtvtt = call,
    vttt = function(kind, self, beta, t, a, b) call(kind, self, beta, t, 1, a, b) end,
    tvtt = function(kind, self, ...) call(kind, self, 1, ...) end,
    ttt = function(kind, self, t, a, b) call(kind, self, 1, t, 1, a, b) end,
  }, {
    vvtt = function(kind, self, beta, ...) call(kind, self, beta, self, ...) end,
  })
  group.define(plain_name, {tt = function(kind, self, a, b) call(kind, self, 0, nil, 1, a, b) end})
end

function group.methods.__mul(a, b)
  if not (kinds.of_tensor(a) and kinds.of_tensor(b)) then return arithmetic.methods.__mul(a, b) end
  if b:dim() ~= 1 then return a.new():mm(a, b) end
  return a:dim() == 1 and a:dot(b) or a.new():mv(a, b)
end

return group
