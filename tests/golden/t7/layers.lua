-- Writes layers.t7: nn's layers in seeded random configurations, each with an input and the output
-- that Torch7 gives. Usage, under a real Torch7 with nngraph: luajit layers.lua OUTPUT [SEED]
local torch = require 'torch'
local nn = require 'nn'
local nngraph = require 'nngraph'

-- With its compiler on, LuaJIT 2.1 sometimes crashes in this script.
jit.off()
torch.manualSeed(tonumber(arg[2] or 1))

local int, randn = torch.random, torch.randn
local function pick(...) return (select(int(select('#', ...)), ...)) end
local function flag() return pick(true, false) end
local function real() return torch.uniform(0.2, 1.5) end
local function positive(...) return torch.rand(...):add(0.1) end

-- An input of these sizes, with or without a batch.
local function sample(...) return flag() and randn(...) or randn(2, ...) end
local function image(planes) return sample(planes or 2, int(5, 6), int(5, 6)) end
local function images(planes) return randn(2, planes or 2, int(5, 6), int(5, 6)) end
local function volume() return sample(2, int(3, 4), int(3, 4), int(3, 4)) end
local function several(count, ...)
  local list = {}
  for i = 1, count do
    list[i] = randn(...)
  end
  return list
end

local function holding(container, ...)
  for _, module in ipairs {...} do
    container:add(module)
  end
  return container
end
local function chain(...) return holding(nn.Sequential(), ...) end

local cases = {}

local function add(layer, input)
  layer:apply(function(module)
    if module.running_var then
      module.running_mean:normal()
      module.running_var:uniform(0.5, 2)
    end
  end)
  layer:evaluate()
  local case = torch.deserialize(torch.serialize {layer = layer, input = input})
  -- A layer may overwrite its input, and nngraph leaves other names for its output.
  case.output = torch.deserialize(torch.serialize(layer:forward(input)))
  -- Gradients, which some layers make without clearing, would only take room.
  case.layer:apply(function(module) module.gradWeight, module.gradBias = nil, nil end)
  cases[#cases + 1] = case
end

---- Convolution

local function window(most_padding)
  return int(2, 3), int(2, 3), int(2), int(2), int(0, most_padding), int(0, most_padding)
end
local function appended(extra, ...)
  local all = {...}
  for _, value in ipairs(extra) do
    all[#all + 1] = value
  end
  return unpack(all)
end

add(nn.SpatialConvolution(2, 3, window(2)), image())
add(nn.SpatialConvolutionMM(2, 3, window(2)):noBias(), image())
add(nn.SpatialDilatedConvolution(2, 3, appended({int(2), 2}, window(2))), image())
add(nn.SpatialConvolutionLocal(1, 2, 4, 3, window(1)), sample(1, 3, 4))
add(nn.SpatialDepthWiseConvolution(2, 3, 3, 3, 1, 1, 1, 1), randn(2, 2, 4, 4))
add(nn.SpatialFullConvolution(2, 1, 3, 2, 2, 2, int(0, 1), 0, int(0, 1), int(0, 1)),
  sample(2, 2, 3))
add(nn.SpatialFullConvolution(2, 1, 3, 3, 2, 2, 1, 1), {randn(2, 3, 3), randn(1, 6, 5)})
add(nn.SpatialConvolutionMap(nn.tables.random(3, 2, 2), window(0)), image(3))
add(nn.SpatialFullConvolutionMap(nn.tables.random(3, 2, 2), window(0)), randn(3, 2, 3))
add(nn.TemporalConvolution(3, 2, int(2, 3), int(2)), sample(7, 3))
add(nn.TemporalRowConvolution(3, int(2, 3), int(2)), sample(7, 3))
add(nn.TemporalRowConvolution(3, int(2, 3), int(2), true), sample(3, 7))
add(nn.VolumetricConvolution(2, 2, 1, 2, 3, int(2), int(2), int(2), 0, 1, int(0, 1)), volume())
add(nn.VolumetricDilatedConvolution(2, 1, 2, 1, 2, 1, 2, 1, 1, 0, 0, 2, 1, int(2)), volume())
add(nn.VolumetricFullConvolution(2, 1, 1, 2, 3, 1, 2, 2, 0, 0, 1, 0, 1, 0), sample(2, 2, 2, 3))

-- Fields as old files have them.
local old = nn.SpatialConvolution(2, 1, 3, 3, 1, 1, 2, 0)
old.padding = 1
add(old, image())
old = nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1)
old.ceil_mode, old.divide = nil, nil
add(old, image())
old = nn.SpatialMaxPooling(3, 3, 2, 2)
old.padding, old.padW, old.padH = 1, nil, nil
add(old, image())
old = nn.VolumetricFullConvolution(2, 2, 2, 2, 2)
old.adjT, old.adjW, old.adjH, old.padT, old.padW, old.padH = nil, nil, nil, nil, nil, nil
old.pT, old.pW, old.pH = 0, 1, 0
add(old, randn(2, 2, 3, 2))

---- Pooling

local function rounded(pool) return flag() and pool:ceil() or pool end

add(rounded(nn.SpatialMaxPooling(window(1))), image())
add(rounded(nn.SpatialAveragePooling(window(1))):setCountExcludePad(), image())
add(rounded(nn.SpatialDilatedMaxPooling(appended({2, int(2)}, window(1)))), image())
add(nn.SpatialAdaptiveAveragePooling(int(4), int(4)), image())
add(nn.SpatialAdaptiveMaxPooling(int(4), int(4)), image())
add(nn.SpatialLPPooling(2, pick(2, 4), 2, 3, int(2), int(2)), image())
add(nn.SpatialSubSampling(2, window(0)), image())
add(nn.TemporalMaxPooling(int(2, 3), int(2)), sample(7, 3))
add(nn.TemporalSubSampling(3, int(2, 3), int(2)), randn(7, 3))
add(nn.TemporalDynamicKMaxPooling(2, pick(0, 0.5)), sample(7, 3))
add(nn.FeatureLPPooling(2, int(2), pick(2, 3), true), positive(2, 5, 3))
add(nn.FeatureLPPooling(3, int(2), 2, false), randn(5, 2, 2))
add(nn.VolumetricAveragePooling(1, 2, 3, int(2), int(2), 1), volume())
add(rounded(nn.VolumetricMaxPooling(2, 2, 3, 2, int(2), 1, int(0, 1), 0, 1)), volume())
add(nn.VolumetricDilatedMaxPooling(2, 2, 1, 1, 1, 2, 0, 1, 0, 2, int(2), 1), volume())

local pool = nn.SpatialMaxPooling(2, 3)
add(chain(pool, nn.Tanh(), nn.SpatialMaxUnpooling(pool)), image())
pool = nn.VolumetricMaxPooling(2, 2, 2)
add(chain(pool, nn.VolumetricMaxUnpooling(pool)), volume())

for _, case in ipairs {
  {nn.SpatialFractionalMaxPooling(2, 3, 4, 3), randn(2, 2, 7, 8)},
  {nn.SpatialFractionalMaxPooling(2, 2, 0.6, 0.5), randn(2, 7, 8)},
  {nn.VolumetricFractionalMaxPooling(2, 2, 2, 3, 3, 3), randn(1, 1, 6, 7, 5)},
} do
  case[1]:fixPoolingRegions():forward(case[2])
  add(case[1], case[2])
end

---- Padding and upsampling

local function sides() return int(-1, 2), int(0, 2), int(0, 2), int(-1, 2) end

add(nn.SpatialZeroPadding(sides()), image(1))
add(nn.SpatialReflectionPadding(sides()), image(1))
add(nn.SpatialReplicationPadding(sides()), image(1))
add(nn.VolumetricReplicationPadding(appended({0, 1}, sides())), sample(1, 2, 3, 3))
add(nn.Padding(int(2), pick(-2, 2), 2, real(), int(2)), sample(3, 4))
add(nn.Padding(2, pick(-1, 3)), randn(2, 3))
add(nn.PixelShuffle(2), sample(4, 2, 3))
add(nn.SpatialUpSamplingNearest(2), sample(2, 2, 3))
add(nn.SpatialUpSamplingBilinear(int(2, 3)), sample(1, 2, 3))
add(nn.SpatialUpSamplingBilinear {oheight = int(3, 6), owidth = int(3, 6)}, sample(1, 2, 3))
add(nn.UpSampling(2, pick('nearest', 'linear')), randn(1, 2, 2, 3))
add(nn.UpSampling(2), randn(1, 1, 2, 2, 3))
add(nn.UpSampling({odepth = 3, oheight = 4, owidth = 2}, 'linear'), randn(1, 1, 2, 2, 3))

---- Normalisation and noise

add(nn.BatchNormalization(3, real(), nil, flag()), randn(2, 3))
add(nn.SpatialBatchNormalization(2, real(), nil, flag()), images())
add(nn.VolumetricBatchNormalization(2, real()), randn(2, 2, 2, 2, 2))
old = nn.SpatialBatchNormalization(2)
old.bias = nil
add(old, images())
add(nn.SpatialCrossMapLRN(3, real(), real(), real()), sample(4, 2, 2))
add(nn.Normalize(pick(1, 2, 3), real()), sample(4))
add(nn.Normalize(math.huge, real()), sample(4))
add(nn.LayerNormalization(4, real()), randn(2, 4))
add(nn.SpatialSubtractiveNormalization(2, positive(3, 5)), image())
add(nn.SpatialDivisiveNormalization(2, positive(3), real(), real()), image())
add(nn.SpatialContrastiveNormalization(2, positive(3, 3)), image())
add(nn.Dropout(0.3, flag()), sample(4))
add(nn.SpatialDropout(0.3), sample(2, 2, 2))
add(nn.VolumetricDropout(0.3), sample(2, 1, 2, 2))
add(nn.WhiteNoise(real(), real()), sample(4))

---- Activations and arithmetic

for _, layer in ipairs {
  nn.Abs(), nn.Clamp(-real(), real()), nn.ELU(real(), flag()), nn.HardShrink(real()),
  nn.HardTanh(-real(), real()), nn.LeakyReLU(real(), flag()), nn.LogSigmoid(), nn.LogSoftMax(),
  nn.PReLU(), nn.RReLU(0.1, real()), nn.ReLU(flag()), nn.ReLU6(), nn.Sigmoid(), nn.SoftMax(),
  nn.SoftMin(), nn.SoftPlus(real()), nn.SoftShrink(real()), nn.SoftSign(), nn.SpatialLogSoftMax(),
  nn.SpatialSoftMax(), nn.Tanh(), nn.TanhShrink(), nn.Threshold(real(), real()), nn.CReLU(3),
  nn.GatedLinearUnit(), nn.AddConstant(real()), nn.MulConstant(real()), nn.Mul(), nn.Exp(),
  nn.Square(), nn.Add(1, true), nn.Identity(), nn.L1Penalty(1), nn.GradientReversal(real()),
  nn.ZeroGrad(), nn.Contiguous(), nn.Collapse(3), nn.Copy(nil, nil, true),
  nn.Copy('torch.DoubleTensor', 'torch.FloatTensor'), nn.Constant(randn(2), 3),
} do
  add(layer, sample(2, 2, 2) * 4)
end
for _, layer in ipairs {nn.Log(), nn.Sqrt(real()), nn.Power(real())} do
  add(layer, positive(2, 3))
end
for _, class in ipairs {nn.Sum, nn.Mean, nn.Max, nn.Min} do
  add(class(pick(1, 2, -1), pick(2, nil)), sample(3, 4))
  add(class(1), randn(4))
end
add(nn.Sum(1, 2, true, false), sample(3, 4))
add(nn.Mean(2, -1), sample(3, 4))

local slopes = nn.PReLU(3)
slopes.weight:normal()
add(slopes, pick(randn(3), randn(2, 3), randn(2, 3, 2), randn(2, 3, 2, 2)))
add(nn.AddConstant(randn(3)), sample(3))
add(nn.Add(3), sample(3))
for _, class in ipairs {nn.CAdd, nn.CMul} do
  add(class(3, 2), sample(3, 2))
  add(class(1, 3, 1), randn(2, 3, 2))
end
for _, layer in ipairs {
  nn.Linear(3, 2, flag()), nn.LinearWeightNorm(3, 2), nn.WeightNorm(nn.Linear(3, 2), int(2)),
  nn.Cosine(3, 2), nn.Euclidean(3, 2), nn.WeightedEuclidean(3, 2), nn.Maxout(3, 2, 2),
} do
  add(layer, sample(3))
end
add(nn.WeightNorm(nn.SpatialConvolution(2, 3, 2, 2)), image())
add(nn.LookupTable(5, 2, 0, pick(1, nil)), torch.LongTensor(2, 3):random(5))
add(nn.OneHot(4), torch.LongTensor(2, 3):random(4))

---- Shapes

for _, layer in ipairs {
  nn.Narrow(-1, 2, 2), nn.Narrow(-2, 2, -1), nn.Narrow(-1, -1, 1),
  nn.Select(pick(1, -1), pick(2, -1)),
  nn.Replicate(2, int(3), pick(2, nil)), nn.Reshape(2, 6), nn.View(-1, 2):setNumInputDims(2),
  nn.Transpose({1, 2}), nn.Transpose({1, 2}):setNumInputDims(2), nn.Unsqueeze(int(3), pick(2, nil)),
  nn.SplitTable(pick(1, 2, -1), pick(2, nil)), nn.Convert('bhw', pick('whb', 'bf')),
} do
  add(layer, sample(3, 4))
end
add(nn.Transpose({1, 2}):setNumInputDims(2), randn(2, 3, 4))
add(nn.Squeeze(), randn(1, 3, 1, 2))
add(nn.Squeeze(nil, 3), randn(1, 3, 1, 2))
add(nn.Squeeze(2, 3), sample(3, 1, 1))

---- Tables

for _, layer in ipairs {
  nn.CAddTable(flag()), nn.CMulTable(), nn.CSubTable(), nn.CDivTable(), nn.CMaxTable(),
  nn.CMinTable(),
  nn.JoinTable(pick(1, -1), pick(1, nil)), nn.NarrowTable(2, int(2)), nn.SelectTable(pick(2, -1)),
  nn.MapTable(nn.Linear(3, 2)), holding(nn.ParallelTable(), nn.Tanh(), nn.Linear(3, 2), nn.Abs()),
} do
  add(layer, several(3, 2, 3))
end
for _, class in ipairs {nn.DotProduct, nn.CosineDistance, nn.PairwiseDistance} do
  add(class(), several(2, 3))
  add(class(1), several(2, 2, 3))
end
add(nn.CAddTable(), {randn(2, 3), randn(3, 2)})
add(nn.SelectTable('b'), {a = randn(2), b = randn(3)})
add(nn.Bilinear(3, 3, 2, flag()), several(2, 2, 3))
add(nn.MM(flag(), flag()), pick(several(2, 3, 3), several(2, 2, 3, 3)))
add(nn.MV(flag()), pick({randn(3, 3), randn(3)}, {randn(2, 3, 3), randn(2, 3)}))
add(nn.MixtureTable(), {randn(2, 3), several(3, 2, 4)})
add(nn.MixtureTable(3), {randn(2, 3), randn(2, 4, 3)})
add(nn.MixtureTable(), {randn(3), several(3, 4)})
add(nn.Index(2), {randn(2, 4), torch.LongTensor(3):random(4)})
add(nn.MaskedSelect(), {randn(2, 2), torch.ByteTensor {{1, 0}, {1, 1}}})
add(nn.ZipTable(), {several(2, 2), several(2, 3)})
for _, layer in ipairs {nn.FlattenTable(), nn.ZipTableOneToMany(), nn.CAddTensorTable()} do
  add(layer, {randn(3), several(2, 3)})
end

---- Containers

add(holding(nn.Concat(2), nn.Linear(3, 2), nn.Tanh()), randn(2, 3))
add(holding(nn.ConcatTable(), nn.Linear(3, 2)), sample(3))
add(holding(nn.DepthConcat(2), nn.SpatialConvolution(1, 2, 4, 3), nn.Identity()), images(1))
add(holding(nn.Parallel(2, 1), nn.Linear(3, 2), nn.Tanh()), randn(3, 2))
add(nn.Bottle(nn.Linear(3, 2)), sample(2, 2, 3))
for _, class in ipairs {nn.Decorator, nn.DontCast, nn.Profile} do
  add(class(nn.Linear(3, 2)), sample(3))
end

-- A layer that works in place changes what its neighbours read, before it and after it.
add(holding(nn.ConcatTable(), nn.Identity(), nn.Tanh(), chain(nn.View(-1), nn.ReLU(true), nn.Exp()),
  nn.Tanh(), nn.AddConstant(1, true)), randn(2, 3))
add(holding(nn.Concat(1), holding(nn.Concat(1), nn.LeakyReLU(0.2, true)), nn.Tanh()), randn(4))

---- Graphs

local x, y = nn.Identity()(), nn.Identity()()
local gate, value = nn.SplitTable(1)(nn.Linear(3, 2)(x)):split(2)
add(nn.gModule({x, y}, {nn.CSubTable() {nn.Sigmoid()(gate), y}, nn.Tanh()(value)}),
  {randn(2, 3), randn(2)})

x = nn.Linear(3, 3)()
local encoded = nn.Linear(3, 3)(nn.LeakyReLU(0.2, true)(x))
local sum = nn.CAddTable(true) {encoded, x}
add(nn.gModule({x}, {nn.JoinTable(1) {sum, x, nn.Tanh()(nn.CSubTable() {encoded, sum})}}), randn(3))

x = nn.Identity()()
add(nn.gModule({x}, {nngraph.JustTable()(x):split(1)}), randn(3))

-- Its nodes are stored hundreds of levels deep.
x = nn.Identity()()
y = x
for _ = 1, 40 do
  y = nn.Tanh()(y)
end
add(nn.gModule({x}, {y}), randn(3))

---- In-place layers, whose effect passes through tables and containers

local function fork(...) return holding(nn.ConcatTable(), ...) end
local function side_by_side(...) return holding(nn.ParallelTable(), ...) end
local function overwriting() return chain(nn.LeakyReLU(0.2, true), nn.Tanh()) end

add(chain(fork(nn.Identity(), nn.Identity()), side_by_side(overwriting(), nn.Tanh())), randn(4))
add(fork(side_by_side(overwriting(), nn.Identity()), nn.CAddTable()), several(2, 4))
add(fork(chain(nn.SelectTable(2), overwriting()), nn.SelectTable(2)), several(2, 4))
add(fork(chain(fork(nn.Identity(), nn.Tanh()), nn.CAddTable(true)), nn.Tanh()), randn(4))
add(fork(nn.Bottle(overwriting()), nn.Decorator(overwriting()), nn.Tanh()), randn(2, 2, 2))
add(nn.MapTable(holding(nn.Concat(1), overwriting(), nn.Tanh())), several(2, 4))

x, y = nn.Identity()(), nn.Identity()()
add(nn.gModule({x}, {nn.CAddTable() {nn.gModule({y}, {overwriting()(y)})(x), x}}), randn(4))

torch.save(arg[1], cases)
