"""The back end with `freezing`: constant weights, and lists of plans on a CPU."""

import copy
import gc
import pickle
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import lamina.torch
from compiled import (
    FAMILIES,
    WIRINGS,
    RandomGraph,
    Wired,
    check,
    randomise,
    two_blocks,
)
from lamina import _core
from lamina.torch import _allocators
from lamina.torch._operators import batch_slices, kernel_list

pytestmark = [pytest.mark.hands_over, pytest.mark.usefixtures("fresh_compiler")]


@pytest.mark.parametrize("as_option", [True, False], ids=["option", "global setting"])
def test_freezing_leaves_only_the_layers_and_tells_models_apart(as_option, kernels, graphs):
    with torch._inductor.config.patch(freezing=not as_option):
        for _ in range(2):
            options = {"freezing": True} if as_option else None
            check(Wired(Wired.block), torch.randn(2, 8, 6, 6), training=False, options=options)
    assert len(graphs) == 2
    for graph in graphs:
        assert len(graph.find_nodes(op="placeholder")) == 1
        assert "rsqrt" not in str(graph)


FROZEN = dict(training=False, options={"freezing": True})


def frozen(model):
    return torch.compile(model, backend="lamina", options={"freezing": True})


def calls_in(graph):
    names = [str(node.target) for node in graph.nodes if node.op == "call_function"]
    return [name for name in names if not re.search("getitem|permute|reshape|view", name)]


@pytest.fixture
def steps(monkeypatch):
    """Those of the lists that have run. Every tensor is too large for the cache."""
    found = []

    def in_slices(*arguments):
        found.extend(sliced := batch_slices.in_slices(*arguments))
        return sliced

    monkeypatch.setattr(batch_slices, "_CACHE_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(kernel_list, "in_slices", in_slices)
    return found


def copies_among(steps):
    return sum(step.call.fields.get("function") == _core.COPY for step in steps)


@pytest.mark.parametrize("family", ["resnet", "convnext", "efficientnet", "unet", "unet3d"])
def test_a_frozen_network_on_a_cpu_is_one_list_of_plans(family, kernels, graphs, steps):
    make, (_, *image) = FAMILIES[family]
    check(make(), *torch.randn(2, 4, *image), **FROZEN)
    assert calls_in(graphs[0]) == ["lamina.kernel_list.default"]
    assert steps[0].call.operands["y"].shape[0] < 4


def nested(m, x):
    pair = torch.cat([a := m.conv(x), b := m.other(a)], 1)
    return functional.max_pool2d(torch.cat([m.conv(b + a), pair], 1), 2)


# Each with the number of parts that must be copied, of images that are channels-last.
JOININGS = {
    "parts that are read again": (nested, 0),
    "a part twice": (lambda m, x: torch.cat([y := m.conv(x), m.other(y), y], 1), 1),
    "an input": (lambda m, x: torch.cat([x, m.conv(x)], 1), 1),
    "a part that is returned": (lambda m, x: (y := m.conv(x), torch.cat([y, m.other(y)], 1)), 1),
    "a part of a part": (lambda m, x: torch.cat([(y := m.conv(x))[:, 3:], y], 1), 2),
    "two wholes": (lambda m, x: (torch.cat([y := m.conv(x), x], 1), torch.cat([x, y], 1)), 3),
    "rows": (lambda m, x: m.conv(torch.cat([y := m.conv(x), m.other(y)], -2)), 0),
    "images": (lambda m, x: m.conv(torch.cat([y := m.conv(x), m.other(y)])), 0),
}


@pytest.mark.parametrize("name", JOININGS)
def test_layers_write_into_a_concatenation(name, kernels, graphs, steps):
    wiring, copies = JOININGS[name]
    x = torch.randn(1, 8, 5, 6).to(memory_format=torch.channels_last)
    check(Wired(wiring), x, **FROZEN)
    assert calls_in(graphs[0]) == ["lamina.kernel_list.default"]
    assert copies_among(steps) == copies
    torch.compiler.reset()
    check(Wired(wiring), torch.randn(6, 8, 15, 16), **FROZEN)


MIXING_IMAGES = {
    "the first image with each": lambda m, x: m.other((y := m.conv(x)) * y[:1]),
    "each image with the next": lambda m, x: m.other((y := m.conv(x))[1:] + y[:-1]),
    "images as channels": lambda m, x: m.other(m.conv(x).transpose(0, 1)),
    "images as filters": lambda m, x: functional.conv2d(y := m.conv(x), y[..., :2, :2]),
    "half the batch as a batch": lambda m, x: m.other(m.conv(x)[:4].reshape(8, 8, 8, 16)),
    "the batch's statistics": lambda m, x: m.other(
        functional.batch_norm(m.conv(x), None, None, training=True)
    ),
    "a norm over all": lambda m, x: m.other(functional.layer_norm(m.conv(x), x.shape)),
}


@pytest.mark.parametrize("name", MIXING_IMAGES)
def test_a_step_that_mixes_images_sees_the_whole_batch(name, kernels, steps):
    check(Wired(MIXING_IMAGES[name]), *torch.randn(2, 8, 8, 16, 16), **FROZEN)


def test_a_batch_is_cut_if_too_much_would_wait_for_later_steps(kernels, steps, monkeypatch):
    monkeypatch.setattr(batch_slices, "_CACHE_BYTES_PER_THREAD", 1 << 30)
    monkeypatch.setattr(batch_slices, "_MOST_WAITING_BYTES", 1 << 16)
    make, (_, *image) = FAMILIES["unet"]
    check(make(), torch.randn(8, *image), **FROZEN)
    shapes = {step.call.operands["y"].shape for step in steps}
    assert {shape[0] for shape in shapes if shape[2:] == (4, 3)} <= {1, 2} and steps


def test_a_list_keeps_a_workspace_that_is_too_large_for_its_thread(kernels, monkeypatch):
    made, allocate = [], _allocators.allocator

    def allocator(*arguments):
        return lambda: made.append(weakref.ref(one := allocate(*arguments)())) or one

    monkeypatch.setattr(_allocators, "_MAX_KEPT_WORKSPACE_BYTES", 0)
    monkeypatch.setattr(_allocators, "allocator", allocator)
    model = Wired(two_blocks).eval()
    compiled = torch.no_grad()(frozen(model))
    for x in torch.randn(3, 2, 8, 6, 6):
        assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
    assert len(made) == 1
    lamina.torch.clear_plan_cache()
    assert made[0]() is None


def norms(m, x):
    y = functional.group_norm(functional.instance_norm(m.conv(x)), 8).relu()
    return functional.max_pool2d(m.bn(y + x), 2, return_indices=True)[0].mean((2, 3))


@pytest.mark.parametrize("shape", [(8, 8, 8, 8), (8, 8, 15, 17)], ids=str)
def test_slices_of_a_batch_as_large_as_other_axes(shape, kernels, steps):
    check(Wired(norms), torch.randn(shape), **FROZEN)


def test_a_frozen_model_takes_slices_and_inputs_at_any_alignment(kernels, steps):
    model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.SiLU(), nn.Conv2d(3, 1, 1)).eval().bfloat16()
    compiled = torch.no_grad()(frozen(model))
    for offset in range(3):
        x = torch.randn(500, dtype=torch.bfloat16)[offset:][: 6 * 81].view(6, 1, 9, 9)
        assert_close(compiled(x), model(x), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("name", WIRINGS)
def test_a_frozen_wiring(name, kernels, steps):
    check(Wired(WIRINGS[name]), *torch.randn(2, 2, 8, 5, 6), **FROZEN)


@pytest.mark.parametrize("seed", range(8))
def test_a_frozen_random_graph(seed, kernels, steps):
    check(RandomGraph(seed), torch.randn(4, 8, 8, 9), **FROZEN)


@pytest.mark.parametrize("batch", [1, 16])
def test_a_frozen_classifier_keeps_its_running_sums_short(batch, kernels):
    """One running sum of 512 terms is off by more than this."""
    model, x = nn.Linear(512, 1000), torch.rand(batch, 512)
    with torch.no_grad():
        found = frozen(model)(x)
        right = model.double()(x.double())
    assert (found - right).norm() < 1.5 * torch.finfo(torch.float32).eps * right.norm()


def test_standardised_weights_are_rounded_only_once(kernels):
    layer = timm.layers.ScaledStdConv2d(300, 64, 1, bias=False).eval()
    one_hot = torch.eye(300).view(1, 300, 1, 300)
    with torch.no_grad():
        right = copy.deepcopy(layer).double()(one_hot.double())
        ours = frozen(layer)(one_hot)
    gain = (layer.gain * layer.scale).mean().item() / layer.scale  # as float32 rounds it
    assert_close(ours.double(), right * gain, rtol=1.01 * 2**-24, atol=0)


@torch.no_grad()
def test_a_parameter_that_is_passed_in_is_read_at_every_call(kernels):
    model, latent = nn.Sequential(nn.Conv2d(4, 4, 3)), nn.Parameter(torch.randn(2, 4, 5, 5))
    ours = frozen(model)
    for _ in range(2):
        assert_close(ours(latent.mul_(3)), model(latent))


@torch.inference_mode()
def test_a_model_made_in_inference_mode_freezes(kernels):
    model, x = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(2, 4, 5, 5)
    assert_close(frozen(model)(x), model(x))


def test_norms_take_their_arguments_by_name(kernels):
    def by_name(m, x):
        gain = functional.layer_norm(input=m.bn.weight, normalized_shape=[8])
        y = m.conv(x).permute(0, 2, 3, 1)
        return functional.layer_norm(weight=m.bn.bias, input=y, normalized_shape=[8]) * gain

    check(Wired(by_name), torch.randn(2, 8, 5, 6), **FROZEN)


def test_any_number_of_frozen_models_compile_and_are_freed():
    def run(model):
        with torch.no_grad():
            torch.compile(model, backend="lamina", fullgraph=True, options={"freezing": True})(x)

    x, before = torch.randn(1, 8, 5, 6), set(kernel_list._lists)
    models = [Wired(Wired.block).eval() for _ in range(3)]
    with torch._dynamo.config.patch(recompile_limit=2):
        [*map(run, models)]
    kept = [weakref.ref(model.conv.weight.untyped_storage()) for model in models]
    kept += [weakref.ref(one) for key, one in kernel_list._lists.items() if key not in before]
    del models
    gc.collect()  # which drops the compiled code
    gc.collect()
    assert [one() for one in kept] == [None] * 6


def test_freezing_takes_no_state_and_no_input_for_a_weight(kernels):
    class Stateful(Wired):
        def forward(self, x, buffers):
            self.image.add_(1)
            torch._dynamo.graph_break()
            return self.conv(x + self.image) + self.other(buffers[0] * 2)

    stock, x, buffers = Stateful(None), torch.randn(2, 8, 5, 6), [torch.empty(2, 8, 5, 6)]
    compiled = frozen(copy.deepcopy(stock))
    with torch.no_grad():
        for _ in range(3):
            buffers[0].normal_()
            assert_close(compiled(x, buffers), stock(x, buffers), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("copied_bytes", [0, 1 << 20])
def test_frozen_weights_may_move_in_memory(copied_bytes, kernels, monkeypatch):
    monkeypatch.setattr(kernel_list, "_MOST_COPIED_BYTES", copied_bytes)
    model, x = Wired(Wired.block).to(memory_format=torch.channels_last), torch.randn(2, 8, 5, 6)
    compiled = frozen(model.eval())
    with torch.no_grad():
        before = compiled(x)
        for weight in model.share_memory().parameters():
            weight.data = weight.data.clone()
        _overwriting = [torch.full_like(one, torch.nan) for one in [*model.parameters()] * 8]
        torch.set_num_threads((threads := torch.get_num_threads()) + 1)  # so it packs again
        try:
            assert_close(compiled(x), before)
        finally:
            torch.set_num_threads(threads)


class Settable(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.LeakyReLU())
        self.layers[2].parent = [self]
        self.layers.gains, self.layers.calls = [2], 0

    def forward(self, x):
        self.layers.latest = y = self.layers(x) * self.layers.gains[0]
        return y


def set_on(index, name, value):
    return lambda model: setattr(model.layers[index], name, value)


CHANGES = {
    "a mode": lambda model: model.layers[1].train(),
    "a setting": set_on(0, "stride", (2, 2)),
    "a number": set_on(2, "negative_slope", 0.5),
    "a weight": set_on(0, "weight", nn.Parameter(torch.ones(4, 3, 3, 3))),
    "a bias, to none": set_on(0, "bias", None),
    "a statistic": set_on(1, "running_mean", torch.ones(4)),
    "a method": set_on(2, "forward", torch.relu),
    "a class": set_on(2, "__class__", nn.Tanh),
    "a layer": lambda model: model.layers.__setitem__(2, nn.Tanh()),
    "the number of layers": lambda model: model.layers.append(nn.Tanh()),
    "a list": lambda model: model.layers.gains.insert(0, 3),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_frozen_model_is_compiled_again_when_it_changes(name, kernels):
    model, x = randomise(Settable()).eval(), torch.randn(2, 3, 6, 6)
    compiled = frozen(model)
    with torch.no_grad():
        compiled(x), compiled(x)
        CHANGES[name](model)
        assert_close(compiled(x), model(x))


def test_a_frozen_model_has_few_guards_and_only_changes_that_matter_fail_them(kernels, graphs):
    model, x = Settable().eval(), torch.randn(2, 3, 6, 6)
    compiled = frozen(model)
    with torch.no_grad():
        for model.layers.calls in range(3):
            model.train().eval().layers[0].stride = tuple([1] * 2)
            assert_close(compiled(x), model(x))
    assert len(graphs) == 1
    (entry,) = torch._dynamo.eval_frame._debug_get_cache_entry_list(Settable.forward.__code__)
    assert not re.search("stride ==|training ==|TENSOR_MATCH.*layers", str(entry.guard_manager))
    assert b"lamina" not in pickle.dumps(model).replace(b"_lamina_snapshots", b"")
    with torch.no_grad():
        assert_close(copy.deepcopy(model)(x), model(x))
    held = weakref.ref(model)
    del model, compiled, entry
    gc.collect()
    assert held() is None


def test_threads_share_a_frozen_model():
    model, batches = randomise(Wired(two_blocks)).eval(), torch.randn(8, 2, 8, 6, 6)
    compiled = torch.no_grad()(frozen(model))
    compiled(batches[0])
    with ThreadPoolExecutor(8) as pool:
        found = [*pool.map(compiled, [*batches] * 10)]
    assert_close(found, [model(x) for x in batches] * 10, rtol=1e-4, atol=1e-4)
