-- Installed under the name of each package that Lamina replaces: cutorch.lua, cunn.lua and so on.
local name = ...

-- Those packages began by loading Torch7. Without it, Lamina has a small torch and nn of its own.
if not package.loaded.torch and package.searchpath('torch', package.path) then require 'torch' end
require 'lamina'

if name ~= 'ccn2' then return package.loaded[name] end
rawset(_G, name, require 'lamina.ccn2')
return _G[name]
