-- complex(re, im), and the operators that let a script write a scalar such as 1 + 2i.
local ffi = require 'ffi'

local complex = ffi.typeof('complex double')

local function is_scalar(value)
  return type(value) == 'number' or ffi.istype(complex, value) or ffi.istype('complex float', value)
end

-- Smith's method, which squares nothing. Its sums may double a value, so huge ones are quartered.
local function divide(a, b)
  local largest = math.max(math.abs(a.re), math.abs(a.im), math.abs(b.re), math.abs(b.im))
  local shrink = largest > 2 ^ 1022 and 0.25 or 1
  local p, q, r, s = a.re * shrink, a.im * shrink, b.re * shrink, b.im * shrink
  if math.abs(r) < math.abs(s) then p, q, r, s = q, -p, s, -r end
  local slope = s == 0 and 0 or s / r
  return (p + q * slope) / (r + s * slope), (q - p * slope) / (r + s * slope)
end

local operators = {
  __unm = function(a) return complex(-a.re, -a.im) end,
  -- The FFI would compare addresses.
  __eq = function(a, b)
    if not (is_scalar(a) and is_scalar(b)) then return false end
    a, b = complex(a), complex(b)
    return a.re == b.re and a.im == b.im
  end,
}

for name, operation in pairs {
  __add = function(a, b) return a.re + b.re, a.im + b.im end,
  __sub = function(a, b) return a.re - b.re, a.im - b.im end,
  __mul = function(a, b) return a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re end,
  __div = divide,
} do
  operators[name] = function(a, b)
    -- Lua asks the left operand first, even where the right one is a tensor.
    local methods = type(b) == 'userdata' and getmetatable(b)
    if methods and methods[name] then return methods[name](a, b) end
    return complex(operation(complex(a), complex(b)))
  end
end

-- A type takes one metatable for good, so another package's operators stay if they came first.
pcall(ffi.metatype, complex, operators)
pcall(ffi.metatype, 'complex float', operators)

return complex
