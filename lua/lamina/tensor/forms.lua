-- Torch7's methods are overloaded on which arguments are tensors. A form is a string with "t" for
-- each tensor and "v" for each other value, and maps to the function that takes those arguments.
local check = require 'lamina.check'
local kinds = require 'lamina.tensor.kinds'

local forms = {}

local function form_of(...)
  local form = ''
  for i = 1, select('#', ...) do
    form = form .. (kinds.of_tensor((select(i, ...))) and 't' or 'v')
  end
  return form
end

local function spelled(form)
  return '(' .. form:gsub('.', {t = 'tensor, ', v = 'value, '}):sub(1, -3) .. ')'
end

-- A method that calls calls[form](kind, self, ...) and returns its results, or else self.
function forms.method(name, calls)
  return function(self, ...)
    local form = form_of(...)
    if not calls[form] then
      local known = {}
      for each in pairs(calls) do
        known[#known + 1] = spelled(each)
      end
      table.sort(known)
      error(('%s: expected %s, got %s'):format(name, table.concat(known, ' or '), spelled(form)), 2)
    end
    local result, second = calls[form](kinds.of(self), self, ...)
    if second then return result, second end
    return result or self
  end
end

local function first_tensor(first, second)
  return kinds.of_tensor(first) and first or second
end

-- A group of operations whose result goes to self. `methods` has them as x:add(...), and
-- `functions` as torch.add(...), which makes a new tensor unless it is given one more.
function forms.operations()
  local group = {methods = {}, functions = {}}

  -- `calls` has the forms that name every operand. Where one starts with a tensor, self may stand
  -- for that; `in_place` has any other forms of the method.
  function group.define(name, calls, in_place)
    local all = in_place or {}
    for form, call in pairs(calls) do
      all[form] = call
      local shorter = form:match('^t(.*)')
      if shorter and not calls[shorter] and not all[shorter] then
        all[shorter] = function(kind, self, ...) call(kind, self, self, ...) end
      end
    end
    local method = forms.method(name, all)
    group.methods[name] = method
    group.functions[name] = function(...)
      if calls[form_of(...)] then return method(first_tensor(...).new(), ...) end
      return method(...)
    end
  end

  -- One that gives a number for a whole tensor, or else works along a dimension.
  function group.define_reduction(name, calls)
    calls[''] = function(kind, self) return kind.tensor[name .. 'all'](self) end
    group.methods[name] = forms.method(name, calls)
    group.functions[name] = group.methods[name]
  end

  function group.define_sum(name)
    local function along(kind, self, source, d)
      kind.tensor[name](self, source, check.integer('dimension', d, 1, source:dim()) - 1)
      return self
    end
    group.define_reduction(name, {
      v = function(kind, self, d) return along(kind, self.new(), self, d) end,
      tv = along,
    })
  end

  return group
end

return forms
