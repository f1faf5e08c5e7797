-- test(name, body) adds a test, and test.slice(name, body) one that OpenCL always runs too.
local test = {}

setmetatable(test, {
  __call = function(_, name, body) table.insert(test.registered, {name = name, body = body}) end,
})

function test.slice(name, body)
  table.insert(test.registered, {name = name, body = body, in_slice = true})
end

local function plain(value)
  if torch.isTensor(value) or torch.isStorage(value) then return value:totable() end
  if type(value) == 'cdata' then return {value.re, value.im} end
  return value
end

local function compare(got, wanted, tolerance, place)
  if type(got) == 'cdata' and type(wanted) == 'number' then wanted = {wanted, 0} end
  got, wanted = plain(got), plain(wanted)
  if type(got) == 'table' and type(wanted) == 'table' then
    if #got ~= #wanted then return ('%s has %d entries, not %d'):format(place, #got, #wanted) end
    for i = 1, #wanted do
      local difference = compare(got[i], wanted[i], tolerance, ('%s[%d]'):format(place, i))
      if difference then return difference end
    end
    return nil
  end
  if got == wanted or (got ~= got and wanted ~= wanted) then return nil end
  if type(got) == 'number' and type(wanted) == 'number' and math.abs(wanted) < math.huge
    and math.abs(got - wanted) <= tolerance * (1 + math.abs(wanted)) then
    return nil
  end
  return ('%s is %s, not %s'):format(place, tostring(got), tostring(wanted))
end

-- These take tensors, storages, nested lists and scalars.
function test.equal(got, wanted)
  local difference = compare(got, wanted, 0, 'the value')
  if difference then error(difference, 2) end
end

function test.near(got, wanted, tolerance)
  local difference = compare(got, wanted, tolerance or 1e-5, 'the value')
  if difference then error(difference, 2) end
end

function test.refuses(text, f, ...)
  local succeeded, message = pcall(f, ...)
  if succeeded or not tostring(message):find(text, 1, true) then
    error(('expected an error with "%s", got %s'):format(text, succeeded and 'none' or message), 2)
  end
end

-- Calls f while Torch7's FloatTensor draws the masks that a device does.
function test.with_device_masks(f, ...)
  local Float = torch.getmetatable('torch.FloatTensor')
  local original = Float.bernoulli
  function Float:bernoulli(p) return self:copy(self:cuda():bernoulli(p)) end
  local succeeded, result = pcall(f, ...)
  Float.bernoulli = original
  return succeeded and result or error(result, 0)
end

function test.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

-- A tensor of 1, 2, 3, ... in row-major order.
function test.counting(Tensor, ...)
  local count = 0
  return torch.FloatTensor(...):zero():apply(function()
    count = count + 1
    return count
  end):type(Tensor.__typename)
end

return test
