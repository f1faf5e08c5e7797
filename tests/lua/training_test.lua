-- examples/lua/torch7_training.lua, which needs Torch7's nn and optim.
local test = require 'support'

local function train(conversion)
  local environment = setmetatable({arg = {conversion}, print = function() end}, {__index = _G})
  return setfenv(assert(loadfile(test.root .. '/examples/lua/torch7_training.lua')), environment)()
end

for _, conversion in ipairs {'cuda', 'cl'} do
  test.slice(('a network learns with :%s() as it does on the host'):format(conversion), function()
    local losses, accuracy = train(conversion)
    assert(accuracy > 0.95 and losses[#losses] < losses[1] / 5)
    -- Rounding errors grow as training goes on, so only its start can be compared closely.
    test.near({unpack(losses, 1, 5)}, {unpack(test.with_device_masks(train, 'float'), 1, 5)}, 1e-3)
  end)
end
