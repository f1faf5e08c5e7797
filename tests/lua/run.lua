-- Usage: luajit run.lua PACKAGE_FOLDER [--torch7] [--slice] SUITE...
-- Runs SUITE_test.lua on LAMINA_DEVICE, and ends with totals in GoogleTest's form. --slice keeps to
-- the few tests marked for it, since OpenCL compiles a kernel for each shape. --torch7 first
-- loads the real Torch7 whose prefix LAMINA_TORCH7 names.
local folder = arg[0]:match('^(.*)/') or '.'
package.path = ('%s/?.lua;%s/?/init.lua;%s/?.lua'):format(arg[1], arg[1], folder)
package.cpath = arg[1] .. '/?.so'
io.stdout:setvbuf('line')

local suites, options = {}, {}
for i = 2, #arg do
  local option = arg[i]:match('^%-%-(.*)')
  if option then options[option] = true else suites[#suites + 1] = arg[i] end
end

local function skip(reason)
  print('skipped: ' .. reason)
  os.exit(77)
end

if options.torch7 then
  local prefix = os.getenv('LAMINA_TORCH7') or skip('LAMINA_TORCH7 does not name a Torch7 prefix')
  package.path = package.path .. (';@/?.lua;@/?/init.lua'):gsub('@', prefix .. '/share/lua/5.1')
  package.cpath = ('%s;%s/lib/lua/5.1/?.so'):format(package.cpath, prefix)
end
require(options.torch7 and 'cunn' or 'lamina')
local test = require 'support'
test.root = folder .. '/../..'

local present, reason = pcall(cutorch.getDeviceName)
if not present then skip(reason) end
test.skip = skip

local passed, failures = 0, {}
for _, suite in ipairs(suites) do
  test.registered = {}
  dofile(('%s/%s_test.lua'):format(folder, suite))
  for _, case in ipairs(test.registered) do
    if case.in_slice or not options.slice then
      local name = ('%s: %s'):format(suite, case.name)
      math.randomseed(1)
      torch.manualSeed(1)
      local succeeded, message = xpcall(case.body, debug.traceback)
      print(succeeded and '[       OK ] ' .. name or ('[  FAILED  ] %s\n%s'):format(name, message))
      if succeeded then passed = passed + 1 else failures[#failures + 1] = name end
    end
  end
end

print(('[  PASSED  ] %d tests.'):format(passed))
if #failures > 0 then print(('%2d FAILED TESTS'):format(#failures)) end
-- Closing the state runs every finalizer, as the end of a script does.
os.exit(#failures == 0 and passed > 0, true)
