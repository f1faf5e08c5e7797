"""No pass allocates more than its results, what its gradient needs and its workspace."""

import ctypes
import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import lamina
import lamina.torch
from bench.timing import peak_bytes
from lamina._passes import elementwise, fft
from lamina.torch._allocators import _per_thread
from lamina.torch._launch import Pass
from lamina.torch._operators.registry import PASSES
from support import EXAMPLES, example

# Bytes for each element of the output, which a layer keeps for its gradient or makes on the way.
EXTRA = {"conv2d_relu": 4, "project_modulus2": 4}
EXTRA |= dict.fromkeys(("max_pool1d", "max_pool2d", "max_pool3d", "channel_max_pool"), 1)
# A float32 mean and deviation for each group or channel of each of the 1,024 images.
STATISTICS = {"group_norm_of_two": 1024 * 2 * 8, "instance_norm_training": 1024 * 3 * 8}
SMALL = 4096  # for other statistics, and for CUDA's rounding of each allocation


class Workspaces(TorchDispatchMode):
    largest = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "lamina":
            plan = PASSES[operator.name().removeprefix("lamina::")].plan(*args)
            self.largest = max(self.largest, plan.workspace_bytes)
        return operator(*args, **(kwargs or {}))


OF_SEVERAL_PASSES = {"multiply", "norm", "sense_normal", "vdot_of_parts"}  # in their gradients


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - OF_SEVERAL_PASSES))
def test_tensors(name, device):
    ours, _, (x, *others) = example(name, device, torch.float32)
    tensors = [torch.cat([x] * 512), *others]
    leaves = [one.detach().requires_grad_() for one in tensors]
    grad = torch.ones_like(ours(*tensors))

    def forward():
        return ours(*tensors)

    def both():
        y = ours(*leaves)
        return y, torch.autograd.grad(y, leaves, grad)

    gradients = sum(one.nbytes for one in leaves) + EXTRA.get(name, 0) * grad.numel()
    if name == "local_conv2d" and device == "cuda":
        gradients += tensors[0].nbytes + grad.nbytes  # the batch-last copies that its passes share
    for form, results in [(forward, grad.nbytes), (both, grad.nbytes + gradients)]:
        with Workspaces() as workspaces:
            form()
        extra = STATISTICS.get(name, 0) + workspaces.largest + SMALL
        assert grad.nbytes <= peak_bytes(form, device) <= results + extra


@pytest.mark.parametrize(
    "call",
    [
        lambda z: lamina.fft2(z),
        lambda z: lamina.fft2(z.real),
        lambda z: lamina.fft(z[..., ::2], 64),
        lambda z: lamina.filter2(z, z[0]),
        lambda z: lamina.multiply(z, z.real[0]),
        lambda z: lamina.abs_backward(z.real, z),
        lambda z: lamina.contrast_norm(z.real, 3),
        lambda z: lamina.batch_norm(z.real, None, None, training=True),
    ],
)
def test_arrays(call):
    z = np.ones((32, 32, 64), np.complex64)
    result = call(z)
    tracemalloc.start()
    call(z)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nbytes <= peak <= result.nbytes + 4 * SMALL


class HeapStatistics(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


def heap_bytes():
    if count := getattr(ctypes.CDLL(None), "__sanitizer_get_current_allocated_bytes", None):
        count.restype = ctypes.c_size_t
        return count()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapStatistics
    fields = mallinfo().fields
    return fields[4] + fields[7]  # mapped apart, and in use in the arenas


@pytest.mark.parametrize("package", [lamina, lamina.torch])
def test_plans_can_be_released(package):
    package.clear_plan_cache()
    z = torch.ones(100_003, dtype=torch.complex128)
    (lamina.fft if package is lamina else lamina.torch.fft.fft)(z)
    held = heap_bytes()
    package.clear_plan_cache()
    assert held - heap_bytes() > z.nbytes


def test_an_unused_pass_is_collected():
    kernel = Pass(elementwise.relu)
    assert kernel.launch((torch.tensor([-1.0, 2.0]),)).tolist() == [0, 2]
    kernel = weakref.ref(kernel)
    gc.collect()
    assert kernel() is None


def test_the_operators_start_afresh_when_their_plans_would_fill_the_cache():
    def held_after(count):
        lamina.torch.clear_plan_cache()
        for stride in range(1, count + 1):
            lamina.torch.fft.fft(z[::stride][:length])
        lamina._core.clear_plan_cache()  # the library's own, not the launchers'
        held = heap_bytes()
        lamina.torch.clear_plan_cache()
        return held - heap_bytes()

    length = 175_003  # eight such plans fill it
    z = torch.zeros(9 * length, dtype=torch.complex128)
    one = held_after(1)
    assert 6 * one < held_after(8) < min(9 * one, 256 << 20)
    assert held_after(9) < 2 * one


def test_a_plans_share_is_what_it_takes_of_the_cache(monkeypatch, capfd):
    def is_planned(size):
        capfd.readouterr()
        lamina.relu(lamina.asarray(np.ones(size)))  # an Array's plan is not held in Python
        return "uses" in capfd.readouterr().err

    primes = [10_007, 175_003]  # the second one's share is at the limit
    transform = Pass(fft.transform)
    signals = [torch.ones(length, dtype=torch.complex128) for length in primes]
    shares = [transform.plan(z, [0], False, 0, False).cache_share for z in signals]
    least = Pass(elementwise.relu).plan(torch.ones(1)).cache_share
    assert least < shares[0] < shares[1] == 1 / 8
    room = round((1 - sum(shares)) / least)
    lamina.clear_plan_cache()
    for size in range(1, room + 2):  # one too many
        lamina.relu(np.ones(size))
    for length in primes:
        lamina.fft(np.ones(length, np.complex128))
    monkeypatch.setenv("LAMINA_LOG", "1")
    assert [is_planned(2), is_planned(1)] == [False, True]


@pytest.mark.release
def test_memory_levels_off_over_many_shapes():
    lamina.torch.clear_plan_cache()
    before, most = heap_bytes(), 0
    for shapes in range(1, 5001):
        lamina.torch.fft.fft(torch.zeros(8, 500 + shapes, dtype=torch.complex128))
        lamina.torch.functional.conv1d(torch.zeros(1, 4, 8 + shapes), torch.zeros(4, 4, 3))
        most = max(most, heap_bytes() - before)
        if shapes % 1000 == 0:
            print(f"{shapes} shapes: {(heap_bytes() - before) >> 20} MiB, at most {most >> 20}")
    assert 32 << 20 < most < 256 << 20


def test_a_thread_keeps_one_workspace_until_asked():
    x, w = torch.ones(1, 256, 16, 16), torch.ones(256, 256, 3, 3)
    lamina.torch.clear_plan_cache()
    conv2d = lamina.torch.functional.conv2d
    expected, kept = conv2d(x, w), _per_thread.workspace
    assert torch.equal(conv2d(x, w), expected)
    assert kept is not None and _per_thread.workspace is kept
    small = x[:, :16], w[:16, :16]
    assert peak_bytes(lambda: [conv2d(x, w), conv2d(*small)], "cpu") <= (
        kept.nbytes + expected.nbytes + conv2d(*small).nbytes
    )
    lamina.torch.clear_plan_cache()
    assert _per_thread.workspace is None
