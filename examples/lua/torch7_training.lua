-- An ordinary Torch7 script: it trains a small network with nn and optim, saves it and loads it
-- again. Lamina is behind cunn and clnn. Usage: luajit torch7_training.lua [cuda | cl | float]
require 'cunn'
require 'clnn'
local optim = require 'optim'

local conversion = arg[1] or 'cuda'
local function on_device(object) return object[conversion](object) end

torch.manualSeed(1)

-- Noisy images with a bright bar in one of four rows, which is the class.
local function batch(size)
  local images, classes = torch.randn(size, 1, 12, 12), torch.Tensor(size):random(4)
  for i = 1, size do
    images[{i, 1, 3 * classes[i] - 1}]:add(2)
  end
  return on_device(images), on_device(classes)
end

local model = on_device(nn.Sequential()
  :add(nn.SpatialConvolution(1, 8, 3, 3, 1, 1, 1, 1))
  :add(nn.SpatialBatchNormalization(8))
  :add(nn.ReLU(true))
  :add(nn.SpatialCrossMapLRN(3))
  :add(nn.SpatialMaxPooling(2, 2))
  :add(nn.View(8 * 6 * 6))
  :add(nn.Dropout(0.2))
  :add(nn.Linear(8 * 6 * 6, 4))
  :add(nn.LogSoftMax()))
local criterion = on_device(nn.ClassNLLCriterion())

local parameters, gradients = model:getParameters()
local settings, losses = {learningRate = 0.02, momentum = 0.9, weightDecay = 1e-4}, {}
for step = 1, 60 do
  local images, classes = batch(32)
  optim.sgd(function()
    gradients:zero()
    losses[step] = criterion:forward(model:forward(images), classes)
    model:backward(images, criterion:backward(model.output, classes))
    return losses[step], gradients
  end, parameters, settings)
end

local path = os.tmpname()
model:evaluate()
torch.save(path, model:clearState())
local loaded = torch.load(path)
os.remove(path)

local images, classes = batch(32)
assert((loaded:forward(images) - model:forward(images)):abs():max() == 0)
local _, guesses = loaded.output:max(2)
local accuracy = guesses:float():eq(classes:float()):float():mean()
print(('loss %.3f -> %.3f, accuracy %.2f'):format(losses[1], losses[#losses], accuracy))
return losses, accuracy
