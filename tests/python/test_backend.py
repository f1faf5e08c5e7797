"""`torch.compile(model, backend="lamina")`: its results, and what it fuses.

Most tests stop before Inductor generates code, which takes far longer than all else.
"""

import copy
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lamina.torch
from bench import models
from bench.timing import peak_bytes
from compiled import (
    FAMILIES,
    WIRINGS,
    RandomGraph,
    Wired,
    check,
    count,
    randomise,
    resnet,
    results,
    two_blocks,
)
from examples import train_resnet
from idx_writer import write_data_set
from lamina.torch import _private
from lamina.torch._compiler import launches, layouts
from support import run_python

pytestmark = [pytest.mark.hands_over, pytest.mark.usefixtures("fresh_compiler")]


# The words in a kernel's summary, and how many such kernels a family has.
FUSED = {
    ("resnet", True): {"conv + moments": 20, "residual relu": 5, "backward_data sums relu": 14},
    ("resnet", False): {"conv scale shift": 20, "residual relu": 5, "normalize": 0},
    ("convnext", True): {"linear shift gelu": 3, "linear shift residual": 3, "sums gelu": 3},
    ("convnext", False): {"linear shift gelu": 3, "linear scale shift residual": 3},
    ("efficientnet", True): {"conv + moments": 9, "(batch) moments silu": 6},
    ("efficientnet", False): {"conv scale shift silu": 6, "normalize": 0},
    ("unet", True): {"(instance) moments leaky_relu": 10, "backward_data sums leaky_relu": 10},
    ("unet", False): {"(instance) moments leaky_relu": 10, "copy": 0},
    ("decoder", True): {"(group) silu": 13, "backward_data sums silu": 13},
    ("decoder", False): {"conv_transpose": 1, "resize": 0, "(group) silu": 13},
    ("unet3d", True): {"(instance) moments leaky_relu": 6, "backward_data sums leaky_relu": 6},
}


@pytest.mark.parametrize(("family", "training"), FUSED)
def test_a_family_of_networks(family, training, kernels, device):
    make, shape = FAMILIES[family]
    check(make(), torch.randn(shape), training=training, device=device)
    wanted = FUSED[family, training]
    assert {words: count(kernels, *words.split()) for words in wanted} == wanted, kernels


@pytest.mark.parametrize("family", ["resnet", "convnext", "decoder"])
def test_autocast_is_as_accurate_as_pytorchs(family, kernels, device):
    make, shape = FAMILIES[family]
    model, x = randomise(make()).to(device), torch.randn(8, *shape[1:], device=device)

    def flattened(dtype, wrap=lambda model: model):
        twin = copy.deepcopy(model).to(dtype)
        run = torch.autocast(device, torch.bfloat16)(wrap(twin))
        found = torch.utils._pytree.tree_leaves(results(twin, run, x.to(dtype), True))
        return torch.cat([one.double().flatten() for one in found])

    exact, stock = flattened(torch.float64), flattened(torch.float32)
    ours = flattened(torch.float32, partial(torch.compile, backend="lamina", fullgraph=True))
    assert (ours - exact).norm() < 2 * (stock - exact).norm()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_cpu_keeps_every_pass_of_a_float32_linear_layer(dynamic, kernels):
    class Mixer(nn.Linear):
        def forward(self, x):
            return super().forward(x.mT).mT, functional.linear(x[0, :, 0], self.weight)

    stock, x = randomise(Mixer(12, 20)), torch.randn(3, 12, 7)
    ours = copy.deepcopy(stock)
    compiled = torch.compile(ours, backend="lamina", fullgraph=True, dynamic=dynamic)
    assert_close(results(ours, compiled, x, True), results(stock, stock, x, True))
    assert [count(kernels, "linear", one) for one in ("", "_data", "_filter")] == [6, 2, 2]


def test_a_cpu_sums_a_layer_norms_gradients_as_closely_as_eager():
    norm, x = nn.LayerNorm(16), torch.randn(50_000, 16)
    dy = torch.full_like(x, 0.1)
    (found,) = torch.autograd.grad(torch.compile(norm, backend="lamina")(x), norm.bias, dy)
    assert_close(found, torch.full((16,), 5000.0), rtol=1e-5, atol=0)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_channels_last_mean_passes_its_gradient(axes, monkeypatch):
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.pool = getattr(nn, f"AdaptiveAvgPool{axes}d")(1)

        def forward(self, x):
            means = self.pool(x.movedim(-1, 1))
            return means, means.movedim(1, -1).softmax(-1)

    compile = Mock(wraps=_private.compile_graph)
    monkeypatch.setattr(_private, "compile_graph", compile, raising=False)
    head, x = Head(), torch.randn(8, *[3] * axes, 768)
    with torch._inductor.config.patch(fx_graph_cache=False):
        found = results(head, torch.compile(head, backend="lamina", fullgraph=True), x, True)
    assert_close(found, results(head, head, x, True), check_stride=True)
    assert ["as_strided" in call.args[0].code for call in compile.call_args_list] == [False] * 2


def test_a_cpu_copies_no_filter(kernels, monkeypatch):
    reorder = Mock(wraps=layouts._copy_in_order)
    monkeypatch.setattr(layouts, "_copy_in_order", reorder)
    check(nn.Sequential(nn.Conv2d(4, 8, 3), nn.ConvTranspose2d(8, 6, 3)), torch.randn(2, 4, 9, 9))
    copied = [call.args[0].meta["val"].shape[-1] for call in reorder.call_args_list]
    assert set(copied) == {9}


def test_a_video_decoder(kernels, device, monkeypatch):
    reorder = Mock(wraps=layouts._copy_in_order)
    monkeypatch.setattr(layouts, "_copy_in_order", reorder)
    small = dict(base_dim=8, z_dim=4, dim_mult=[1, 2], num_res_blocks=1, temperal_downsample=[True])
    model, x = models.VideoDecoder(**small).eval(), torch.randn(1, 4, 3, 3, 4)
    check(model, x, training=False, device=device)
    assert count(kernels, "residual") == 18
    # Each causal layer that gets several frames at once keeps some of two chunks.
    assert count(kernels, "copy") == 2 * 5
    reordered = [call.args[0].target for call in reorder.call_args_list]
    assert torch.ops.aten.cat.default not in reordered


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
def test_frames_kept_from_a_concatenation_do_not_hold_it(training, kernels):
    class Causal(nn.Conv3d):
        def forward(self, x):
            kept, outputs = x[:, :, :2], []
            for chunk in x.split(4, 2):
                joined = torch.cat([kept, chunk.sin()], 2)
                kept = joined[:, :, -2:].clone()
                outputs.append(super().forward(joined))
            return torch.cat(outputs, 2)

    check(Causal(8, 8, 3), torch.randn(2, 8, 12, 4, 5), training=training)
    assert count(kernels, "copy") == 2


def test_kept_frames_are_joined_only_when_their_layer_runs(device):
    layers = nn.ModuleList(nn.Conv3d(8, 8, (3, 1, 1)) for _ in range(8)).to(device)

    @torch.no_grad()
    @torch.compile(backend="lamina")
    def decode(video):
        kept = [None] * len(layers)
        for x in video.split([1, 16, 16], 2):
            for i, layer in enumerate(layers):
                x = x * x
                frames = x if kept[i] is None else torch.cat([kept[i], x], 2)
                kept[i] = x[:, :, -2:].clone()
                x = layer(functional.pad(frames, (0, 0, 0, 0, 2 + x.shape[2] - frames.shape[2], 0)))
        return x

    video = torch.rand(1, 8, 33, 64, 64, device=device)
    decode(video)
    assert peak_bytes(lambda: decode(video), device) < 6 * video[:, :, :16].nbytes


@pytest.mark.parametrize("axes", [1, 3])
def test_every_pool_is_taken_but_a_mean(axes, kernels):
    kinds = ("Conv", "MaxPool", "AvgPool", "AdaptiveAvgPool")
    conv, maximum, average, adaptive = (getattr(nn, f"{kind}{axes}d") for kind in kinds)
    model = nn.Sequential(conv(4, 8, 2), maximum(2, 1), average(2, 1), adaptive(3), adaptive(1))
    check(model, torch.randn(2, 4, *[7] * axes))
    pools = ("max_pool_with_indices", "max_pool_backward", "avg_pool", "avg_pool_backward")
    pools += ("adaptive_avg_pool", "adaptive_avg_pool_backward")
    assert [kernels[name] for name in pools] == [1] * 6, kernels


def test_doubling_in_float32_still_moves_into_the_layer(kernels):
    def wiring(m, x):
        return m.conv(functional.interpolate(x.float(), None, 2, "nearest-exact").type_as(x))

    model, x = Wired(wiring).bfloat16(), torch.randn(2, 8, 5, 6).bfloat16()
    with torch.no_grad():
        assert_close(torch.compile(model, backend="lamina")(x), model(x), rtol=0, atol=0.03)
    assert [*kernels] == ["fused_conv_transpose + shift"]


def test_a_step_repeats_bit_for_bit(kernels, device):
    model, x = randomise(resnet()).to(device), torch.randn(4, 3, 40, 40, device=device)
    compiled, state = torch.compile(model, backend="lamina"), copy.deepcopy(model.state_dict())
    first = results(model, compiled, x, True)
    model.load_state_dict(state)
    assert_close(results(model, compiled, x, True), first, rtol=0, atol=0)


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
@pytest.mark.parametrize("name", WIRINGS)
def test_a_wiring(name, training, kernels):
    check(Wired(WIRINGS[name]), torch.randn(2, 8, 5, 6), training=training)
    assert count(kernels, "fused_conv") > 0


def test_numbers_as_factors_become_scales(kernels, graphs):
    check(Wired(WIRINGS["numbers as factors"]), torch.randn(2, 8, 5, 6), training=False)
    products = graphs[-1].find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor)
    assert count(kernels, "fused_conv", "scale") == 3
    assert all(one.meta["val"].dim() == 1 for one in products)


@torch.no_grad()
def test_a_factor_keeps_float16_sums_in_range(kernels):
    def layer(x, weight):
        return functional.conv2d(x.relu() * (1 / 256), weight)

    x, weight = torch.full((2, 64, 30, 30), 4096.0), torch.full((2, 64, 7, 7), 1 / 64)
    y = torch.compile(layer, backend="lamina")(x.half(), weight.half())
    assert y.unique().tolist() == [16 * 49]


@pytest.mark.parametrize(
    "seed",
    [*range(16), *[pytest.param(seed, marks=pytest.mark.release) for seed in range(16, 100)]],
)
def test_a_random_graph(seed, kernels, device):
    layout = torch.channels_last if seed % 2 else torch.contiguous_format
    x = torch.randn(3, 8, 4, 5).contiguous(memory_format=layout)
    check(RandomGraph(seed), x, training=seed % 4 < 3, device=device)


def test_a_converted_model_fuses_alike(kernels):
    check(models.UNet((8, 16)), torch.randn(2, 4, 8, 8))
    stock = kernels.copy()
    kernels.clear()
    torch.compiler.reset()
    check(
        models.UNet((8, 16)),
        torch.randn(2, 4, 8, 8),
        prepare=partial(lamina.torch.convert, force=True),
    )
    assert kernels == stock


def test_a_factor_without_axes_keeps_the_type(kernels):
    model = Wired(lambda m, x: m.conv(x).permute(0, 2, 3, 1) * m.bn.weight[0])
    with torch.autocast("cpu"):
        assert torch.compile(model, backend="lamina")(model.image).dtype == torch.bfloat16


def test_a_slope_that_depends_on_a_size(kernels):
    def wiring(m, x):
        return functional.leaky_relu(m.conv(x), 1 / x.shape[2])

    check(Wired(wiring), torch.randn(2, 8, 5, 6), torch.randn(3, 8, 7, 4), dynamic=True)


def test_the_callers_own_pass_still_runs(kernels):
    graphs = []
    options = {"joint_custom_post_pass": graphs.append}
    check(Wired(Wired.block), torch.randn(2, 8, 5, 6), options=options)
    assert len(graphs) == count(kernels, "residual", "relu") == 1


def test_a_graph_break(kernels):
    def wiring(m, x):
        y = m.block(x)
        torch._dynamo.graph_break()
        return m.block(y.view(y.shape))

    check(Wired(wiring), torch.randn(2, 8, 5, 6), fullgraph=False)
    assert count(kernels, "residual", "relu") == 2


def test_a_checkpointed_block_is_fused_and_run_again(kernels):
    def wiring(m, x):
        block = lambda x: m.other(functional.silu(functional.group_norm(m.conv(x), 2)))  # noqa: E731
        return checkpoint(block, x, use_reentrant=False)

    check(Wired(wiring), torch.randn(2, 8, 5, 6))
    assert count(kernels, "normalize (group)", "moments", "silu") == 2


def test_the_example_learns(kernels, tmp_path, monkeypatch, capsys):
    write_data_set(tmp_path)
    monkeypatch.setattr("sys.argv", ["train_resnet", "--epochs=6", f"--data={tmp_path}"])
    train_resnet.main()
    assert capsys.readouterr().out == "test accuracy 100.0%\n"
    assert count(kernels, "residual", "moments", "relu") == 3


# ---- Through Inductor


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
def test_one_graph_serves_every_size(training, device):
    batches = torch.randn(3, 8, 6, 10), torch.randn(5, 8, 12, 14)
    with torch._dynamo.config.patch(error_on_recompile=True):
        check(Wired(two_blocks), *batches, training=training, device=device, dynamic=True)


@pytest.mark.parametrize(
    "options", [dict(mode="reduce-overhead"), dict(options={"freezing": True})], ids=str
)
def test_inductors_modes_and_options(options, device):
    training = "mode" in options
    batches = torch.randn(4, 2, 8, 6, 6)
    check(Wired(two_blocks), *batches, training=training, device=device, **options)


def test_inputs_that_are_updated_together_read_each_others_old_values():
    def euler(x, v, a):
        new_v, new_x = v + a, x + v
        v.copy_(new_v)
        x.copy_(new_x)

    x, v, a = (torch.full((5,), value) for value in (0.0, 1.0, 10.0))
    torch.compile(euler, backend="lamina")(x, v, a)
    assert (x[0], v[0]) == (1, 11)


def test_a_graph_comes_from_the_cache_on_disk():
    counters = torch._dynamo.utils.counters
    for _ in range(2):
        torch.compiler.reset()
        counters.clear()
        check(Wired(two_blocks), torch.randn(2, 8, 6, 6))
    assert counters["inductor"]["fxgraph_cache_hit"] == 2


def test_all_norms_are_folded_together(kernels, graphs):
    check(resnet(), torch.randn(2, 3, 40, 40), training=False)
    steps = [str(node.target) for node in graphs[0].nodes if "rsqrt" in str(node.target)]
    assert steps == ["aten._foreach_rsqrt.default"]


@pytest.mark.parametrize("tracked", [True, False])
def test_a_norm_that_is_only_concatenated_is_not_written(tracked, kernels):
    model = Wired(lambda m, x: torch.cat([functional.silu(m.bn(m.conv(x))), m.other(x)], 1))
    model.bn = nn.BatchNorm2d(8, affine=tracked, track_running_stats=tracked)
    check(model, *torch.randn(2, 2, 8, 5, 6))
    assert count(kernels, "normalize") == count(kernels, "normalize_backward", "silu") == 1


def test_what_a_squeeze_and_excite_block_scales_is_not_kept():
    def excite(m, x):
        y = functional.silu(m.bn(m.conv(x)))
        return y * y.mean((2, 3), True).sigmoid()

    model, x, kept = Wired(excite), torch.randn(2, 8, 5, 6), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda one: kept.append(one) or one, lambda one: one
    ):
        torch.compile(model, backend="lamina")(x)
    assert sum(one.shape == x.shape for one in kept) == 2  # what the layer and the norm read
    check(model, x)


def scaled(m, x, scale):
    return x + scale * functional.linear(x.permute(0, 2, 3, 1), m.rows, m.bn.bias).permute(
        0, 3, 1, 2
    )


@pytest.mark.parametrize(("shape", "folds"), [((8, 1, 1), True), ((8, 1), False), ((8,), False)])
def test_only_a_scale_for_each_channel_moves_into_the_weights(shape, folds, kernels):
    model = Wired(lambda m, x: scaled(m, x, m.scale))
    model.rows, model.scale = nn.Parameter(torch.randn(8, 8)), nn.Parameter(torch.randn(shape))
    check(model, torch.randn(8, 8, 8, 8))
    assert count(kernels, "linear", "residual") == folds


def test_the_default_back_end_can_use_our_direct_calls():
    launches.install()
    pool, x = lamina.torch.nn.MaxPool2d(2), torch.randn(2, 3, 4, 4)
    assert_close(torch.compile(pool, fullgraph=True)(x), functional.max_pool2d(x, 2))


def test_an_unknown_option_is_refused():
    with pytest.raises(RuntimeError, match="option speed"):
        torch.compile(nn.ReLU(), backend="lamina", options={"speed": 11})(torch.ones(1))


def test_weights_are_read_at_each_call():
    model, x = Wired(two_blocks).eval(), torch.randn(2, 8, 6, 6)
    compiled = torch.compile(model, backend="lamina")
    with torch.no_grad():
        for tensor in (model.conv.weight, model.bn.running_var):
            compiled(x)
            tensor.data.mul_(2)
            assert_close(compiled(x), model(x))


DISTRIBUTED = """
import copy, sys, torch
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

assert "lamina" not in sys.modules
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", rank=0, world_size=1, store=store)
mesh = torch.distributed.init_device_mesh("cpu", (1,))
layers = lambda: (torch.nn.Conv2d(8, 8, 3, bias=False), torch.nn.BatchNorm2d(8), torch.nn.ReLU())

class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*layers(), *layers())

    def forward(self, x):
        return self.layers(x)

stock, x = Network(), torch.randn(2, 8, 7, 7)
stock(x).square().sum().backward()
for wrap in (DistributedDataParallel, lambda model: fully_shard(model, mesh=mesh)):
    model = copy.deepcopy(stock)
    model.zero_grad()
    with torch.profiler.profile() as profile:
        torch.compile(wrap(model), backend="lamina")(x).square().sum().backward()
    assert any("moments + relu" in event.name for event in profile.events())
    for ours, theirs in zip(model.parameters(), stock.parameters()):
        whole = getattr(ours.grad, "full_tensor", lambda: ours.grad)()
        torch.testing.assert_close(whole, theirs.grad, rtol=1e-3, atol=1e-3)
torch.distributed.destroy_process_group()
"""


def test_data_parallel_wrappers_and_the_entry_point():
    run_python("-c", DISTRIBUTED)


def test_report(capsys, device):
    def wiring(m, x):
        return functional.interpolate(m.block(x), 3, mode="area")

    model = Wired(wiring).to(device)
    before = copy.deepcopy(model.state_dict())
    lamina.torch.report(model, torch.randn(2, 8, 6, 6, device=device))
    text = capsys.readouterr().out
    assert "Lamina    normalize_and_update (batch) + residual + moments + relu" in text
    assert "conv_backward_filter" in text
    assert "interpolate went to PyTorch: mode: " in text
    assert_close(model.state_dict(), before)
    assert model.conv.weight.grad is None


@pytest.mark.release
@pytest.mark.parametrize("row", [*models.HEADLINE, *models.sample()], ids=lambda row: row["name"])
def test_a_benchmarked_network(row, kernels, device):
    channels, *size = row["image"]
    side = 8 if row["name"].startswith(("decoder", "video")) else 64
    x = torch.randn(2, channels, *[min(one, side) for one in size])
    check(models.build(row["source"]), x, training=row["training"], device=device)
    assert count(kernels, "fused_conv") > 0
