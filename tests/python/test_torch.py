"""How `lamina.torch` follows PyTorch's conventions and settings."""

import inspect
import os
import signal

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lamina.torch
from lamina.torch import functional
from support import CONVOLUTIONS, LAYERS, example, output_and_gradients, run_python


@pytest.mark.parametrize(
    "name",
    ["local_response_norm", "softmax", "log_softmax", "relu", "elu", "batch_norm", "interpolate"],
)
def test_signatures_are_pytorchs(name):
    def defaults(module):
        parameters = inspect.signature(getattr(module, name)).parameters
        return [
            (one.name, one.default) for one in parameters.values() if one.kind < one.KEYWORD_ONLY
        ]

    assert defaults(functional) == defaults(torch.nn.functional)


@pytest.mark.parametrize(
    "name", sorted(LAYERS.keys() - {"conv1d", "conv_transpose3d", "max_pool1d"})
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_results_and_gradients_keep_the_layout(name, layout, device):
    ours, stock, tensors = example(name, device, torch.float32, requires_grad=True)
    rank = tensors[0].dim()
    layout = torch.channels_last_3d if (rank, layout) == (5, torch.channels_last) else layout
    tensors = [
        one.contiguous(memory_format=layout) if one.dim() == rank else one for one in tensors
    ]
    output, gradients = output_and_gradients(ours, tensors)
    if name in ("softmax", "log_softmax", "avg_pool3d") or "_norm_" in name:
        assert output.stride() == stock(*tensors).stride()
    else:
        assert output.is_contiguous(memory_format=layout)
    assert [one.stride() for one in gradients] == [one.stride() for one in tensors]


@pytest.mark.parametrize("shape", [(4, 1, 3, 3), (4, 4, 1, 1), (1, 4, 3, 3), (4, 4, 1, 3)])
def test_ambiguous_channels_last_weights(shape):
    w = torch.empty(shape, memory_format=torch.channels_last).normal_().requires_grad_()
    x, groups = torch.randn(2, 4, 5, 5), 4 // shape[1]
    y = functional.conv2d(x, w, groups=groups)
    assert y.stride() == torch.conv2d(x, w, groups=groups).stride()
    assert torch.autograd.grad(y.sum(), w)[0].stride() == w.stride()


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(name, dtype, device):
    ours, stock, tensors = example(name, device, torch.float32, requires_grad=True)
    exact, exact_gradients = output_and_gradients(stock, tensors)
    mixed = tensors if name in CONVOLUTIONS else [tensors[0].to(dtype), *tensors[1:]]
    with torch.autocast(device, dtype):
        output, expected = ours(*mixed), stock(*mixed)
        assert ours(*[one.double() for one in tensors]).dtype == torch.float64
    composed = name in CONVOLUTIONS or name == "contrast_norm"
    assert output.dtype == (dtype if composed else expected.dtype)
    assert_close(output.float(), exact, rtol=0.03, atol=0.05)
    if name in CONVOLUTIONS:
        _, gradients = output_and_gradients(lambda *_: output, tensors)
        assert_close(gradients, exact_gradients, rtol=0.03, atol=0.05)


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_autocast_gives_lrn_pytorchs_type(rank, device):
    x = torch.ones((2,) * rank, device=device, dtype=torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        ours, stock = (f.local_response_norm(x, 2) for f in (functional, torch.nn.functional))
    assert ours.dtype == stock.dtype


def test_softmax_options():
    x = torch.randn(2, 3)
    assert_close(functional.softmax(x, 0, dtype=torch.float64), x.softmax(0, torch.float64))
    with pytest.warns(UserWarning, match="Implicit dimension") as caught:
        assert_close(functional.log_softmax(x), x.log_softmax(1))
    assert caught[0].filename == __file__


def test_windows_too_large_for_compact_indices(device):
    x = torch.randn(1, 2, 20, 20, device=device, requires_grad=True)
    pools = [lambda x, f=f: f.max_pool2d(x, 17, 3) for f in (functional, torch.nn.functional)]
    assert_close(*(output_and_gradients(pool, [x]) for pool in pools))


@pytest.mark.hands_over
def test_subclasses_and_inference_mode():
    class Tagged(torch.Tensor):
        pass

    x = torch.tensor([-1.0, 2.0])
    assert type(functional.relu(x.as_subclass(Tagged))) is Tagged
    with torch.inference_mode():
        assert functional.relu(x * 2, inplace=True).tolist() == [0, 4]


def test_memory_comes_from_pytorch():
    ours, _, tensors = example("conv2d", "cpu")
    assert ours(*tensors).untyped_storage().resizable()


def test_arguments_that_differ_only_slightly_get_their_own_plans():
    x = torch.randn(1, 1, 6, 6)
    for options in [((2, 3),), ((3, 2),), ([2, 3], 1), (torch.tensor(2),), (torch.tensor(3),)] * 2:
        plain = [int(one) if isinstance(one, torch.Tensor) else one for one in options]
        assert_close(functional.max_pool2d(x, *options), torch.max_pool2d(x, *plain))


def test_a_tensor_that_stands_for_a_number_is_read_at_each_call(device):
    x, mean = torch.full((2, 1), -4.0, device=device), torch.zeros(1, device=device)
    for value in (1.0, 0.5):
        number = torch.tensor(value)
        assert_close(functional.elu(x, number), functional.elu(x, value))
        functional.batch_norm(x, mean.zero_(), mean + 1, training=True, momentum=number)
        assert mean.item() == -4 * value
    for dim in (0, 1):
        assert_close(functional.softmax(x, torch.tensor(dim)), x.softmax(dim))


def test_copy(device):
    x = torch.randn(2, 3, 4, 5, dtype=torch.float64, device=device, requires_grad=True)
    y = lamina.torch.copy(x, torch.float32, order=(1, 2, 3, 0))
    assert y.stride() == (1, 40, 10, 2)
    assert_close(y, x.float(), rtol=0, atol=0)
    (dx,) = torch.autograd.grad(y, x, y)
    assert_close(dx, y.double(), rtol=0, atol=0)
    assert dx.is_contiguous()
    turned = lamina.torch.copy(x, order=(1, 2, 3, 0))
    assert torch.autograd.grad(turned, x, turned, retain_graph=True)[0].is_contiguous()
    assert torch.autograd.grad(turned, x, dx)[0].data_ptr() == dx.data_ptr()
    assert lamina.torch.copy(y).stride() == y.stride()
    assert_close(torch.func.vmap(lambda one: lamina.torch.copy(one, order=(-1, 0, 1)), 1, 1)(x), x)
    assert torch.autograd.gradcheck(lamina.torch.copy, (x, torch.complex128), fast_mode=True)


def test_winograd_runs_only_where_it_is_allowed():
    x, w = torch.zeros(1, 64, 24, 24), torch.randn(64, 64, 3, 3)
    x[..., 2, 2] = 1e20

    def leaks():
        return bool(functional.conv2d(x, w)[..., 3:, :].any())

    assert not leaks()
    with lamina.torch.allow_winograd():
        assert leaks()
    assert not leaks()
    with pytest.raises(TypeError, match=r"^allowed: "):
        lamina.torch.allow_winograd("no")


@pytest.mark.parametrize("part", [slice(None), slice(2, None)], ids=["whole", "view"])
def test_a_freed_storage_raises(part, device):
    whole = torch.ones(4, 3, device=device)
    x = whole[part]
    functional.relu(x)  # a cached plan must not excuse it
    whole.untyped_storage().resize_(0)
    for function in (functional.relu, functional.relu_, lamina.torch.sum):
        with pytest.raises(RuntimeError, match=r"^input: .* freed"):
            function(x)


def test_the_cache_of_plans_can_overflow():
    x = torch.randn(1100)
    assert all(functional.relu(x[:size]).equal(x[:size].relu()) for size in range(1, len(x)))


THREAD_COUNTS = """
import os, torch
from lamina.torch.functional import conv2d
x, w = torch.ones(8, 16, 64, 64), torch.ones(16, 16, 3, 3)
count = lambda: len(os.listdir("/proc/self/task"))
for threads in (1, 3):
    torch.set_num_threads(threads)
    x.exp()
    before = count()
    conv2d(x, w)
    print(count() - before)
"""


def test_kernels_run_on_pytorchs_threads():
    assert run_python("-c", THREAD_COUNTS, LAMINA_NUM_THREADS="8").split() == ["0", "0"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_convolve():
    x, w = torch.ones(8, 16, 64, 64), torch.ones(16, 16, 3, 3)
    expected = functional.conv2d(x, w)
    assert_close(expected, torch.full_like(expected, 144))
    if (child := os.fork()) == 0:
        try:
            signal.alarm(30)
            os._exit(int((functional.conv2d(x, w).numpy() != expected.numpy()).any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


X, W = torch.ones(1, 4, 5, 5), torch.ones(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (TypeError, "input", lambda: functional.relu(X.numpy())),
        (TypeError, "input", lambda: functional.relu(X.numpy(), inplace=True)),
        (TypeError, "input", lambda: functional.relu(X.bool())),
        (TypeError, "input", lambda: functional.softmax(X.cfloat().conj(), 0)),
        (TypeError, "input", lambda: functional.max_pool2d(None, 2)),
        (TypeError, "weight", lambda: functional.conv2d(X, None, padding="same")),
        (TypeError, "weight", lambda: functional.conv2d(X, W.double())),
        (ValueError, "weight", lambda: functional.conv2d(X, W[:, :3])),
        (ValueError, "weight", lambda: functional.local_conv2d(X, W)),
        (ValueError, "bias", lambda: functional.conv2d(X, W, torch.ones(2, 3, 3))),
        (ValueError, "groups", lambda: functional.conv2d(X, W, groups=0)),
        (ValueError, "stride", lambda: functional.conv2d(X, W, stride=0)),
        (TypeError, "stride", lambda: functional.conv2d(X, W, stride=1.0)),
        (ValueError, "kernel_size", lambda: functional.max_pool2d(X, 0)),
        (ValueError, "input", lambda: functional.local_response_norm(X[0, 0], 3)),
        (TypeError, "input", lambda: functional.softmax(X.numpy())),
        (TypeError, "dtype", lambda: functional.softmax(X, 0, dtype="cpu")),
        (ValueError, "dim", lambda: functional.softmax(X, -5)),
        (ValueError, "activation", lambda: functional.conv2d(X, W, activation="swish")),
        (ValueError, "kernel_size", lambda: functional.channel_max_pool(X, 5)),
        (ValueError, "stride", lambda: functional.channel_max_pool(X, 2, (1, 1))),
        (ValueError, "divisor_override", lambda: functional.avg_pool2d(X, 2, divisor_override=0)),
        (ValueError, "ceil_mode", lambda: functional.avg_pool2d(X, 2, 2, 0, True, output_size=2)),
        (ValueError, "output_size", lambda: functional.max_pool2d(X, 2, output_size=0)),
        (ValueError, "output_size", lambda: functional.adaptive_avg_pool2d(X, (1, 2, 3))),
        (TypeError, "input", lambda: functional.adaptive_avg_pool2d(None, (None, 2))),
        (ValueError, "size", lambda: functional.interpolate(X)),
        (ValueError, "size", lambda: functional.interpolate(X, 0)),
        (TypeError, "size", lambda: functional.interpolate(X, 2.5)),
        (ValueError, "scale_factor", lambda: functional.interpolate(X, None, 0.1)),
        (ValueError, "scale_factor", lambda: functional.interpolate(X, None, float("nan"))),
        (ValueError, "mode", lambda: functional.interpolate(X, 2, mode="cubic")),
        (ValueError, "input", lambda: functional.interpolate(X[0], 2, mode="bilinear")),
        (ValueError, "align_corners", lambda: functional.interpolate(X, 2, align_corners=True)),
        (ValueError, "antialias", lambda: functional.interpolate(X, 2, antialias=True)),
        (ValueError, "size", lambda: functional.contrast_norm(X, 0)),
        (TypeError, "alpha", lambda: functional.elu(X, "1")),
        (TypeError, "alpha", lambda: functional.elu(X, torch.ones(2))),
        (TypeError, "kernel_size", lambda: functional.avg_pool2d(X, torch.tensor([2, 2]))),
        (ValueError, "size", lambda: functional.contrast_norm(X, 0, constant_mean=True)),
        (ValueError, "tile", lambda: functional.conv2d_backward_filter_tiles(X, X, W.shape, 0)),
        (ValueError, "weight_shape", lambda: functional.conv2d_backward_filter_tiles(X, X, [], 1)),
        (ValueError, "order", lambda: lamina.torch.copy(X, order=(1, 0))),
        (TypeError, "dtype", lambda: lamina.torch.copy(X, "float16")),
        (TypeError, "input", lambda: functional.tanh_(X.long())),
        (TypeError, "input", lambda: functional.abs_(X.cfloat())),
    ],
)
def test_errors_name_the_argument(error, name, call):
    functional.conv2d(X, W)  # a cached plan must not excuse a near miss
    with pytest.raises(error, match=f"^{name}: "):
        call()


@pytest.mark.parametrize("box", [np.float32, np.longdouble, np.array, torch.tensor])
def test_a_number_in_a_box_counts_by_its_value(box):
    x = torch.randn(1, 2, 6, 6)
    for alpha in (0.5, 2.0, 0.5):
        assert_close(functional.elu(x, box(alpha)), torch.nn.functional.elu(x, alpha))
    with pytest.raises(TypeError, match=r"^alpha: "):
        functional.elu(x, box([0.5, 0.5]))
