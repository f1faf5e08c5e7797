"""The registered operators, under opcheck, torch.compile and export."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lamina.torch import copy, functional, nn
from lamina.torch._operators.registry import PASSES
from support import CONVOLUTIONS, EXAMPLES, example, output_and_gradients, run_python

WITHOUT_DERIVATIVE = (
    "filter_tiles",
    "max_pool_backward_by_value",
    "response_norm_backward",
    "response_norm_given_backward",
    "project_modulus2_backward",
)
STATISTICS = ("running_mean", "running_var", "mean", "spread")
# Calls that have no PyTorch function to be compared with, and so no example.
OPTIONS = {
    "copy": lambda x: copy(x, order=(1, 2, 3, 0)),
    "filter_tiles": lambda x: functional.conv2d_backward_filter_tiles(x, x, (2, 2, 1, 1), 2),
    "constant_mean": lambda x: functional.contrast_norm(x, 3, constant_mean=True),
    "running": lambda x: functional.batch_norm(x, *[x.new_ones(2), x.new_ones(2)], training=True),
    "linear": lambda x: functional.linear(x, x[0, 0], activation="silu"),
    "epilogue": lambda x: functional.conv2d(x, x[:, :, :1, :1], residual=x),
    "transposed": lambda x: functional.conv_transpose2d(x, x[:, :, :1, :1], activation="relu"),
    "all_ties": lambda x: functional.max_pool2d(x, 2, lowest=-0.5, ties="all"),
}


@pytest.fixture(autouse=True)
def _forget_compilations():
    torch.compiler.reset()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "lamina":
            self.calls[operator] = args
        return operator(*args, **(kwargs or {}))


def operator_calls(name, device):
    ours, _, tensors = example(
        "contrast_norm" if name in OPTIONS else name, device, requires_grad=True
    )
    ours = OPTIONS.get(name, ours)
    with Recorder() as recorder:
        ours(*[tensor.detach() for tensor in tensors])
        if name not in WITHOUT_DERIVATIVE:
            output_and_gradients(ours, tensors)
    return recorder.calls


def test_the_examples_reach_every_operator():
    reached = {one.name() for name in EXAMPLES | OPTIONS for one in operator_calls(name, "cpu")}
    mirrors = {name for name in PASSES if name.startswith("fused") and name.endswith("data")}
    for_the_back_end = {*mirrors, "conv_channel_products"}
    assert reached == {f"lamina::{name}" for name in PASSES.keys() - for_the_back_end}


@pytest.mark.parametrize("name", EXAMPLES | OPTIONS)
def test_opcheck(name, device):
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    if name in CONVOLUTIONS:  # it takes a second, and the next test traces every function
        checks.append("test_aot_dispatch_dynamic")
    for operator, arguments in operator_calls(name, device).items():
        differentiable = not operator.name().endswith(WITHOUT_DERIVATIVE)
        fresh = list(arguments)
        for place, (one, parameter) in enumerate(
            zip(arguments, operator._schema.arguments, strict=False)
        ):
            if isinstance(one, torch.Tensor):
                wanted = parameter.name not in STATISTICS and (
                    one.is_floating_point() or one.is_complex()
                )
                fresh[place] = one.detach().clone().requires_grad_(differentiable and wanted)
        assert set(torch.library.opcheck(operator, tuple(fresh), test_utils=checks).values()) == {
            "SUCCESS"
        }


@pytest.mark.parametrize("name", EXAMPLES)
def test_one_graph_serves_every_size(name, device):
    ours, stock, (x, *others) = example(name, device, requires_grad=True)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    with (
        torch._dynamo.config.patch(error_on_recompile=True),
        torch.fx.experimental._config.patch(use_duck_shape=False),
    ):
        for batch, extra in [(3, 6), (5, 8)]:
            width = x.shape[-1] + (0 if name == "local_conv2d" else extra)
            tensors = [
                x.new_empty(batch, *x.shape[1:-1], width).normal_().requires_grad_(),
                *others,
            ]
            assert_close(*(output_and_gradients(one, tensors) for one in (compiled, stock)))


def small_network(device):
    return torch.nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.LocalResponseNorm(3),
        nn.LocallyConnected2d(8, 4, 4, 3),
        nn.ConvTranspose2d(4, 4, 2),
        nn.Upsample(scale_factor=1.5),
        nn.ELU(inplace=True),
        nn.AvgPool2d(2, 1),
        nn.LogSoftmax(1),
    ).to(device)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_network_matches_the_eager_one(backend, device):
    network = small_network(device)
    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend=backend)
    for batch in (2, 5):
        x = torch.randn(batch, 8, 8, 3, device=device).permute(0, 3, 1, 2)
        parameters = list(network.parameters())
        assert_close(
            output_and_gradients(lambda *_, x=x: compiled(x), parameters),
            output_and_gradients(lambda *_, x=x: network(x), parameters),
        )


def test_a_compiled_call_stays_on_laminas_kernels():
    compiled = torch.compile(functional.tanh, fullgraph=True, backend="aot_eager")
    compiled(torch.ones(3))
    with torch.autograd.profiler.profile() as profile:
        compiled(torch.ones(3))
    assert any(event.name.startswith("lamina::") for event in profile.function_events)


def test_compiling_follows_autocast(device):
    ours, _, tensors = example("conv2d", device, torch.float32)
    with torch.autocast(device, torch.bfloat16):
        assert_close(
            torch.compile(ours, fullgraph=True, backend="aot_eager")(*tensors), ours(*tensors)
        )


@pytest.mark.hands_over
def test_a_compiled_call_that_only_pytorch_can_do():
    def layers(x, functions):
        return functions.adaptive_avg_pool2d(functions.interpolate(x, 5, mode="bicubic")[None], 1)

    compiled, x = (
        torch.compile(layers, fullgraph=True, backend="aot_eager"),
        torch.randn(1, 2, 3, 3),
    )
    assert_close(compiled(x, functional), layers(x, torch.nn.functional))


def test_compiling_a_transform():
    x = torch.randn(3, 4)
    gradient = torch.func.vmap(torch.func.grad(lambda x: functional.softmax(x, 0)[0]))
    assert_close(torch.compile(gradient, fullgraph=True, backend="aot_eager")(x), gradient(x))


def test_compiling_the_older_libraries_options():
    def layers(x):
        pooled = functional.max_pool2d(x.clamp_max(0.5), 2, lowest=-0.5, ties="all")
        return functional.local_response_norm(x, 2, extra_above=True)[..., :2, :2] + pooled

    compiled = torch.compile(layers, fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.randn(2, 3, 4, 4, requires_grad=True)
    assert_close(output_and_gradients(compiled, [x]), output_and_gradients(layers, [x]))


@pytest.mark.hands_over
def test_an_exported_program_names_only_the_layers_that_pytorch_lacks():
    network, x = small_network("cpu"), torch.randn(2, 3, 8, 8)
    program = torch.export.export(network, (x,))
    ours = [node.target for node in program.graph.nodes if "lamina" in str(node.target)]
    assert ours == [torch.ops.lamina.conv.default]
    assert_close(program.module()(x), network(x))
    with torch.autocast("cpu"):
        assert_close(program.module()(x), network(x), rtol=0.05, atol=0.05)


COMPILE_TWICE = """
import torch
from torch._dynamo.utils import counters
import lamina.torch
from lamina.torch import _compile_cache

def is_cached():
    torch.compiler.reset()
    counters.clear()
    torch.compiler.config.cache_key_tag = ""
    torch.compile(lamina.torch.functional.tanh)(torch.ones(3, requires_grad=True)).sum().backward()
    return counters["aot_autograd"]["autograd_cache_hit"]

print(is_cached(), is_cached())
_compile_cache.BUILD = "another build"
print(is_cached())
"""


def test_another_build_does_not_find_our_compiled_graphs(tmp_path):
    output = run_python("-c", COMPILE_TWICE, TORCHINDUCTOR_CACHE_DIR=str(tmp_path))
    assert output.split() == ["0", "1", "0"]


def test_meta_tensors_give_shapes():
    y = small_network("meta")(torch.empty(2, 3, 8, 8, device="meta"))
    assert (y.shape, y.device.type) == ((2, 4, 3, 3), "meta")
