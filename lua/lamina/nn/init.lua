-- The table nn.
if require('lamina.class').torch7 then return require 'lamina.torch7.nn' end

local nn = {THNN = require 'lamina.nn.THNN'}

require 'lamina.nn.module'(nn)
require 'lamina.nn.sequential'(nn)
require 'lamina.nn.layers'(nn)

return nn
