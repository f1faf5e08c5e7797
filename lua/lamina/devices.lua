-- The tables cutorch, cltorch and zcutorch. Each uses a default state, on the device that
-- LAMINA_DEVICE picks.
local ffi = require 'ffi'
local TH = require('lamina.libraries').by_name.THlamina
local check = require 'lamina.check'
local torch7 = require('lamina.class').torch7

local default_state = ffi.cast('void*', 0)

local function device_package(state_type)
  local device = {
    getState = function() return default_state end,
    synchronize = function() TH[state_type .. '_synchronize'](default_state) end,
    getDevice = function() return 1 end,
    getDeviceCount = function() return 1 end,
    getDeviceName = function()
      return ffi.string(TH.lamina_device_name(TH[state_type .. '_laminaDevice'](default_state)))
    end,
    -- Random numbers are drawn on the host.
    manualSeed = torch7 and torch7.manualSeed or math.randomseed,
  }
  device.manualSeedAll, device.synchronizeAll = device.manualSeed, device.synchronize

  function device.setDevice(number)
    if number ~= 1 then check.fail('device', '1, the one that LAMINA_DEVICE picks', number) end
  end

  function device.withDevice(number, body)
    device.setDevice(number)
    return body()
  end

  function device.getDeviceProperties(number)
    device.setDevice(number)
    return {name = device.getDeviceName()}
  end

  return device
end

return {
  cutorch = device_package('THCState'),
  cltorch = device_package('THClState'),
  zcutorch = device_package('THCState'),
}
