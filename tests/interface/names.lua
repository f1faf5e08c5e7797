-- Usage: luajit names.lua PACKAGE_FOLDER
-- Prints every name that `require 'lamina'` gives, the methods of each class included.
package.path = ('%s/?.lua;%s/?/init.lua'):format(arg[1], arg[1])
package.cpath = arg[1] .. '/?.so'
local lamina = require 'lamina'

local function is_public(key)
  return type(key) == 'string' and not key:match('^_%a')
end

local function print_methods(name, class)
  while class do
    for key, value in pairs(class) do
      if is_public(key) and type(value) == 'function' then print(name .. ':' .. key) end
    end
    class = getmetatable(class)
  end
end

for package_name, members in pairs(lamina) do
  print(package_name)
  for key in pairs(type(members) == 'table' and members or {}) do
    local name = package_name .. '.' .. key
    if is_public(key) then print(name) end
    print_methods(name, lamina.torch.getmetatable(name))
  end
end
