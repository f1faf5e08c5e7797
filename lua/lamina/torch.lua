-- The table torch: the tensor and storage classes, and the class system.
local class = require 'lamina.class'
local kinds = require 'lamina.tensor'

if class.torch7 then return require 'lamina.torch7.tensors' end

local torch = {
  getmetatable = class.find,
  typename = class.name_of,
  type = class.describe,
  manualSeed = math.randomseed,
}

for _, kind in ipairs(kinds.all) do
  torch[kind.name .. 'Tensor'] = kind.Tensor.__constructor
  torch[kind.name .. 'Storage'] = kind.Storage.__constructor
end

function torch.setdefaulttensortype(name)
  local kind = kinds.named(name)
  torch.Tensor, torch.Storage = torch[kind.name .. 'Tensor'], torch[kind.name .. 'Storage']
end
torch.setdefaulttensortype('torch.DoubleTensor')

function torch.getdefaulttensortype() return torch.Tensor.__typename end
function torch.isTensor(value) return kinds.of_tensor(value) ~= nil end
function torch.isStorage(value) return kinds.of_storage(value) ~= nil end

function torch.zeros(...) return torch.Tensor():resize(...):zero() end
function torch.ones(...) return torch.Tensor():resize(...):fill(1) end
function torch.rand(...) return torch.Tensor():resize(...):uniform() end

-- Defines "package.Name" in that global table, or "Name" as a global. Returns it and its parent.
function torch.class(name, parent_name)
  local package_name = name:match('^(.*)%.')
  local package = _G
  if package_name then
    package = _G[package_name] or error(('there is no global table %s'):format(package_name), 2)
  end
  local parent = parent_name
    and (class.find(parent_name) or error(('there is no class %s'):format(parent_name), 2))
  return class.define(package, name, parent)
end

return torch
