"""What only a GPU can show."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lamina.torch
from lamina.torch import functional
from support import EXAMPLES, example

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

A_WHILE = 200_000_000  # clock cycles


def test_kernels_follow_the_current_stream():
    x, w = torch.zeros(2, 8, 9, 9, device="cuda"), torch.ones(8, 8, 3, 3, device="cuda")
    functional.conv2d(x, w)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        assert functional.conv2d(x.fill_(2), w).unique().tolist() == [144]


@pytest.mark.parametrize("name", EXAMPLES)
def test_graph_capture(name):
    ours, stock, tensors = example(name, "cuda", torch.float32, requires_grad=True)

    def step(function):
        output = function(*tensors)
        return output.detach(), torch.autograd.grad(output, tensors, output.cos())

    step(ours)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step(ours)
    for _ in range(2):
        for tensor in tensors:
            tensor.detach().normal_()
        graph.replay()
        assert_close(results, step(stock), rtol=1e-4, atol=1e-4)


def test_the_tf32_flag_is_followed():
    x = torch.full((8, 64, 32, 32), 1 + 2**-15, device="cuda")
    w = torch.ones(64, 64, 3, 3, device="cuda")
    for allowed, expected in [
        (False, 576 * (1 + 2**-15)),
        (True, 576),
        (False, 576 * (1 + 2**-15)),
    ]:
        torch.backends.cudnn.allow_tf32 = allowed
        assert_close(
            functional.conv2d(x, w), torch.full_like(x, expected)[..., 2:, 2:], rtol=1e-5, atol=0
        )


@pytest.mark.parametrize(
    ("filter_shape", "groups"), [((3, 32, 1, 1), 1), ((32, 1, 3, 3), 32), ((32, 3, 3, 3), 1)]
)
def test_layers_with_few_weights_stay_strict_under_tf32(filter_shape, groups):
    x = torch.ones(8, 64, 64, filter_shape[1] * groups, device="cuda").permute(0, 3, 1, 2)
    w = torch.full(filter_shape, 1 + 2**-15, device="cuda")
    torch.backends.cudnn.allow_tf32 = True
    y = functional.conv2d(x, w, groups=groups)
    assert_close(y, torch.full_like(y, w[0].numel() * (1 + 2**-15)), rtol=1e-6, atol=0)


@pytest.mark.parametrize("allowed", [False, True])
def test_without_cudnn_tf32_follows_the_matmul_flag(allowed):
    x = torch.full((8, 64, 32, 32), 1 + 2**-15, device="cuda")
    torch.backends.cuda.matmul.allow_tf32 = allowed
    with torch.backends.cudnn.flags(enabled=False, allow_tf32=not allowed):
        y = functional.conv2d(x, torch.ones(64, 64, 3, 3, device="cuda"))
    assert_close(y, torch.full_like(y, 576 * (1 if allowed else 1 + 2**-15)), rtol=1e-5, atol=0)


def test_autocast_widens_what_would_overflow():
    x = torch.full((1024,), 4096, dtype=torch.float16, device="cuda")
    with torch.autocast("cuda"):
        assert lamina.torch.sum(x).item() == 2**22
        assert lamina.torch.norm(x).item() == 2**17
        assert lamina.torch.power(x, 2)[0].item() == lamina.torch.abs_squared(x)[0].item() == 2**24


def test_devices_are_not_mixed():
    with pytest.raises(ValueError, match=r"^weight: is on cpu, but input is on cuda:0"):
        functional.conv2d(torch.ones(1, 3, 3, device="cuda"), torch.ones(1, 1, 3, 3))


def test_cupy_arrays_are_shared():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(-6, 6, dtype="float32").reshape(3, 4)[:, ::-2]
    array = lamina.asarray(x)
    assert array.device == "cuda:0"
    assert cupy.from_dlpack(array).data.ptr == x.data.ptr
    np.testing.assert_array_equal(array.numpy(), x.get())
    np.testing.assert_array_equal(cupy.from_dlpack(lamina.relu(x)).get(), np.maximum(x.get(), 0))


def test_arrays_wait_for_their_producers_stream():
    x = torch.zeros(1000, device="cuda")
    lamina.sum(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        assert lamina.sum(x.fill_(1)).numpy() == 1000


def test_an_array_is_ready_for_any_consumer():
    x = torch.zeros(1000, device="cuda")
    lamina.asarray(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        array = lamina.asarray(x.fill_(1))
    assert torch.from_dlpack(array).cpu().sum() == 1000


def test_the_passes_of_a_local_layer_share_their_copies():
    x = torch.randint(-2, 3, (8, 4, 5, 5), device="cuda").float().requires_grad_()
    w = torch.randint(-2, 3, (3, 3, 8, 4, 3, 3), device="cuda").float().requires_grad_()

    def derivatives(layer, device):
        y = layer(x.to(device), w.to(device))
        first = torch.autograd.grad(y, (x, w), y, create_graph=True)
        return first, torch.autograd.grad(sum(one.sum() for one in first), (x, w))

    torch.backends.cudnn.allow_tf32 = False
    ours = derivatives(functional.local_conv2d, "cuda")
    assert_close(ours, derivatives(functional.local_conv2d, "cpu"), rtol=0, atol=0)
    assert ours[0][0].is_contiguous()
    assert functional.local_conv2d(x, w).is_contiguous()
    compiled = torch.compile(functional.local_conv2d, backend="aot_eager", fullgraph=True)
    assert_close(torch.autograd.grad(y := compiled(x, w), (x, w), y), ours[0], rtol=0, atol=0)
