-- The test suites of cuda-convnet2.torch and clnn, unchanged, beside a real Torch7. They are not
-- part of Lamina: LAMINA_ORIGINALS names a folder with checkouts of both.
local test = require 'support'

local folder = os.getenv('LAMINA_ORIGINALS')
  or test.skip('LAMINA_ORIGINALS does not name the checkouts of cuda-convnet2.torch and clnn')

-- ccn2's tests draw their sizes and inputs, and some draws fail with any kernel: finite differences
-- go wrong where two values in a window of max pooling lie within a step of each other.
local SEED = tonumber(os.getenv('LAMINA_FUZZ_SEED') or 56)

-- Registers a torch.TestSuite's function as one of ours. Both packages assert through `mytester`.
local function adopt(name, body, tensor_type)
  test(name, function()
    local default_type, tester = torch.getdefaulttensortype(), torch.Tester()
    torch.setdefaulttensortype(tensor_type or 'torch.FloatTensor')
    math.randomseed(SEED)
    torch.manualSeed(SEED)
    rawset(_G, 'mytester', tester)
    local succeeded, message = pcall(tester.run, tester:add(body, name))
    torch.setdefaulttensortype(default_type)
    assert(succeeded, message)
  end)
end

---- ccn2. Its scripts seed themselves from the clock and run at once, so the tests are taken from
---- the tester that they make.

package.loaded.ccn2 = dofile(folder .. '/cuda-convnet2.torch/init.lua') or ccn2

-- One layer of test_jacobian.lua is never converted, so it has to be made on the device.
for _, script in ipairs {'test', 'test_jacobian'} do
  local tensor_type = script == 'test_jacobian' and 'torch.CudaTensor' or nil
  local found
  local quiet_torch = setmetatable({
    Tester = function()
      return {add = function(_, tests) found = tests end, run = function() end}
    end,
    setdefaulttensortype = function() end,
  }, {__index = torch})
  local chunk = assert(loadfile(('%s/cuda-convnet2.torch/test/%s.lua'):format(folder, script)))
  setfenv(chunk, setmetatable({torch = quiet_torch, print = function() end},
    {__index = _G, __newindex = _G}))()
  for _, name in ipairs(test.sorted_keys(found)) do
    adopt(('ccn2/%s/%s'):format(script, name), found[name], tensor_type)
  end
end

---- clnn, whose installation put test.lua and the files that it includes in one folder.

local LAYERS = {
  -- Those of the original libTHCLNN's 17 functions.
  'Abs', 'ELU', 'Tanh', 'SoftMax', 'SpatialConvolutionMM', 'SpatialMaxPooling',
  'SpatialAveragePooling', 'SpatialUpSamplingNearest',
  -- Those that clnn wrote in Lua.
  'ClassNLLCriterion', 'LogSoftMax', 'mse', 'Sigmoid', 'Sum', 'Threshold', 'CMul',
}

local environment = setmetatable({
  include = function(name) dofile(folder .. '/clnn/test/' .. name) end,
}, {__index = _G, __newindex = _G})
require 'clnn'
setfenv(assert(loadfile(folder .. '/clnn/test.lua')), environment)()

-- Two tests subtract the host's indices of max pooling from floats. nn has since made them longs.
local FloatTensor = torch.getmetatable('torch.FloatTensor')
local subtract = FloatTensor.__sub
function FloatTensor.__sub(a, b)
  return subtract(a, torch.type(b) == 'torch.LongTensor' and b:float() or b)
end

-- These seed themselves, as nn.testcl runs them.
local seeded = rawget(_G, 'clnntest_new').__tests
for _, layer in ipairs(LAYERS) do
  for _, name in ipairs(test.sorted_keys(seeded)) do
    if name:find('^' .. layer) then adopt('clnn/' .. name, seeded[name]) end
  end
end
