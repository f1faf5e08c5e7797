"""The `lamina` package: arrays, memory, threads and errors."""

import copy
import gc
import pickle
import sys
import threading
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import lamina
from lamina import _core
from support import run_python


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def test_numpy_in_gives_numpy_out():
    y = lamina.conv2d(ones(1, 2, 4, 5), ones(7, 2, 3, 3), np.arange(7, dtype=np.float32))
    assert type(y) is np.ndarray
    assert y.flags.writeable
    assert_array_equal(y, np.broadcast_to(18 + np.arange(7).reshape(7, 1, 1), (1, 7, 2, 3)))


def test_other_arrays_give_a_lamina_array():
    y = lamina.relu(torch.tensor([-1.0, 2.0]))
    assert isinstance(y, lamina.Array)
    assert (y.shape, y.dtype, y.device, y.ndim, y.size) == ((2,), np.float32, "cpu", 1, 2)
    assert np.asarray(y).tolist() == [0, 2]


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_memory_is_shared_both_ways(wrap):
    values = np.arange(24.0).reshape(4, 6)[1:, ::2]
    array = lamina.asarray(wrap(values), device="cpu")
    for view in (array.numpy(), np.from_dlpack(array), torch.from_dlpack(array).numpy()):
        assert (view.ctypes.data, view.strides) == (values.ctypes.data, values.strides)
    assert not np.shares_memory(np.from_dlpack(array, copy=True), values)
    assert not np.shares_memory(np.array(array), values)


def test_an_export_keeps_the_memory_alive_and_no_longer():
    values = ones(3)
    alive = weakref.ref(values)
    tensor = torch.from_dlpack(lamina.asarray(values))
    del values
    gc.collect()
    assert alive() is not None
    del tensor
    assert alive() is None


def test_a_device_works_after_running_out_of_memory(any_device):
    column = lamina.asarray(ones(2**22, 1), device=any_device)
    row = lamina.asarray(ones(1, 2**23), device=any_device)
    with pytest.raises(MemoryError, match=f"^output: {any_device} has no room"):
        lamina.add(column, row)
    assert_array_equal(lamina.add(row, row).numpy(), 2)


def test_read_only_arrays_stay_read_only():
    values = np.broadcast_to(np.float32(-1), (2, 3))
    assert_array_equal(lamina.relu(values), np.zeros((2, 3)))
    assert not lamina.asarray(values).numpy().flags.writeable


@pytest.mark.parametrize(
    "values",
    [
        np.arange(-3.0, 3).reshape(2, 3)[::-1, ::-1],
        np.arange(-3.0, 3).astype(">f8"),
        np.frombuffer(b"\0" + np.arange(-3.0, 3).tobytes(), offset=1),
        np.array([(1, -2.0), (3, 4.0)], "u1,f4")["f1"],
        np.float32(-2),
        np.zeros((0, 3)),
    ],
    ids=["reversed", "big-endian", "misaligned", "field", "scalar", "empty"],
)
def test_odd_numpy_arrays(values, any_device):
    assert_array_equal(lamina.relu(values), np.maximum(values, 0))
    assert_array_equal(lamina.asarray(values, device=any_device).numpy(), values)


def test_lazy_views_are_honoured():
    conjugate = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert lamina.relu(conjugate.imag).numpy().tolist() == [0, 4]
    assert lamina.asarray(conjugate).numpy().tolist() == [1 - 2j, 3 + 4j]
    for out in (conjugate, conjugate.imag):
        with pytest.raises(ValueError, match=r"^out: is a lazily"):
            lamina.copy(torch.zeros_like(out), out=out)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pickles_and_deep_copies_have_memory_of_their_own(dtype, any_device):
    array = lamina.asarray([1, 2], dtype, device=any_device)
    copies = copy.deepcopy(array), pickle.loads(pickle.dumps(array))
    lamina.copy(array, out=array, alpha=3)
    for one in copies:
        assert (one.device, one.dtype, one.numpy().tolist()) == (any_device, dtype, [1, 2])


@pytest.mark.parametrize("dtype", ["float16", "float64", "complex64", "uint8", "int32", "int64"])
def test_round_trip_keeps_values_and_layout(dtype, any_device):
    values = np.arange(120).astype(dtype).reshape(2, 3, 4, 5).transpose(0, 3, 1, 2)
    array = lamina.asarray(values, device=any_device)
    assert (array.device, array.dtype, array.strides) == (any_device, dtype, values.strides)
    assert_array_equal(array.numpy(), values, strict=True)


def test_bfloat16_reaches_numpy_as_float32(any_device):
    array = lamina.asarray([1.5, 257.0], "bfloat16", device=any_device)
    assert array.dtype == "bfloat16"
    assert_array_equal(array.numpy(), np.float32([1.5, 256]), strict=True)


def test_channels_last_in_gives_channels_last_out():
    x = ones(2, 6, 6, 3).transpose(0, 3, 1, 2)
    for y in (lamina.conv2d(x, ones(4, 3, 3, 3)), lamina.max_pool2d(x, 2), lamina.softmax(x, 1)):
        assert y.transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: partial(lamina.conv2d, x, w),
        lambda x, w: partial(lamina.conv2d, x, lamina.PackedFilter(w)),
        lambda x, w: partial(lamina.conv2d_backward_data, x, w, x.shape),
        lambda x, w: partial(lamina.conv2d_backward_filter, x, x, w.shape),
        lambda x, w: partial(lamina.conv_transpose2d, x, w),
        lambda x, w: partial(lamina.conv_transpose2d_backward_data, x, w),
        lambda x, w: partial(lamina.conv_transpose2d_backward_filter, x, x, w.shape),
    ],
)
def test_sums_of_integers_are_exact_unless_winograd_is_allowed(call):
    random = np.random.default_rng(0)
    x, w = (np.float32(random.integers(-3, 4, s)) for s in [(4, 64, 28, 28), (64, 64, 3, 3)])
    convolve = call(x, w)
    quick, exact = convolve(padding=1, allow_winograd=True), convolve(padding=1)
    assert_array_equal(exact, exact.round())
    assert 0 < abs(quick - exact).max() < 1e-4 * abs(exact).max()


def test_the_gil_is_released():
    x, w = ones(4, 32, 64, 64), ones(32, 32, 3, 3)
    lamina.conv2d(x, w)
    calls = 0

    def work():
        nonlocal calls
        for _ in range(50):
            lamina.conv2d(x, w)
            calls += 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so this thread runs again only when the worker lets go
    try:
        worker = threading.Thread(target=work)
        worker.start()
        calls_when_resumed = calls
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert calls_when_resumed < 50


LEAVES_A_DAEMON = """
import sys, threading, time
import numpy as np
import lamina

x, started = lamina.asarray(np.ones((2, 16, 48, 48), "f"), device=sys.argv[1]), threading.Event()

def work():
    for filters in range(1, 10**6):  # each shape is planned, and on a GPU compiled, anew
        w = lamina.asarray(np.ones((filters % 32 + 1, 16, 3, 3), "f"), device=x.device)
        started.set()
        lamina.conv2d(x, w)

class SlowToEnd:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)  # so that a short call returns while Python ends

threading.Thread(target=work, daemon=True).start()
started.wait()
time.sleep(0.05)
sys.modules["slow_to_end"] = SlowToEnd()
"""


def test_python_may_end_while_a_daemon_thread_is_in_a_call(any_device):
    run_python("-c", LEAVES_A_DAEMON, any_device, LAMINA_CACHE_DIR="/dev/null")


ENDS_AMID_A_LONG_CALL = """
import atexit, os, threading, time
atexit.register(time.sleep, float(os.environ["LINGER"]))  # runs after Lamina's own handler
import numpy as np
import lamina

y, state, started = np.zeros(2**25, "f"), threading.local(), threading.Event()

class Witness:
    def __del__(self, samples=y[:: 2**20], write=os.write):
        write(1, b"whole" if len(set(samples.tolist())) == 1 else b"in a call")

def work():
    state.witness = Witness()  # freed with the thread's stream
    started.set()
    while True:
        lamina.add(y, 1, out=y)

threading.Thread(target=work, daemon=True).start()
started.wait()
time.sleep(0.1)
"""


@pytest.mark.parametrize("linger", ["0", "0.1"])
def test_python_frees_nothing_of_a_daemon_thread_that_is_in_a_call(linger):
    assert run_python("-c", ENDS_AMID_A_LONG_CALL, LINGER=linger) == "whole"


ENDS_AMID_A_CALLBACK = """
import sys, threading, time
import numpy as np
import lamina

started = threading.Event()

class Number(np.float32):
    def item(self, sleep=time.sleep):  # the native launcher asks for this
        started.set()
        sleep(0.1)

class SlowToEnd:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

threading.Thread(target=lambda: lamina.add(np.ones(4, "f"), Number(1)), daemon=True).start()
started.wait()
sys.modules["slow_to_end"] = SlowToEnd()
"""


def test_python_may_end_while_a_call_of_a_daemon_thread_is_back_in_python():
    """Python's debug allocator aborts the process if an object is freed without the GIL."""
    run_python("-c", ENDS_AMID_A_CALLBACK, PYTHONMALLOC="debug")


def test_threads_do_not_disturb_each_other(any_device):
    w = lamina.asarray(ones(4, 4, 3, 3), device=any_device)
    results = {}

    def work(value):
        x = lamina.asarray(value * ones(2, 4, 9, 9), device=any_device)
        results[value] = {v for _ in range(20) for v in np.unique(lamina.conv2d(x, w).numpy())}

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {value: {36 * value} for value in range(4)}


X, W, Y = ones(1, 4, 5, 5), ones(2, 4, 3, 3), ones(1, 2, 3, 3)
LABELS = np.zeros(2, np.int64)
MASKED = np.ma.masked_equal(ones(1, 4, 5, 5), 1)

BAD_CALLS = [
    (TypeError, "input", lambda: lamina.relu([1.0])),
    (TypeError, "input", lambda: lamina.relu(None)),
    (TypeError, "input", lambda: lamina.relu(ones(2, dtype=np.int64))),
    (TypeError, "input", lambda: lamina.relu(ones(2, dtype=bool))),
    (TypeError, "input", lambda: lamina.relu(torch.ones(2, dtype=torch.int16))),
    (ValueError, "input", lambda: lamina.relu(torch.ones(2, requires_grad=True))),
    (ValueError, "input", lambda: lamina.relu(ones(*[1] * 9))),
    (ValueError, "grad_output", lambda: lamina.relu_backward(ones(3), ones(2))),
    (ValueError, "input", lambda: lamina.conv2d(ones(5, 5), W)),
    (ValueError, "weight", lambda: lamina.conv2d(X, ones(2, 3, 3, 3))),
    (ValueError, "weight", lambda: lamina.conv2d(X, ones(2, 4, 6, 6))),
    (ValueError, "weight", lambda: lamina.conv2d(X, ones(3), padding="same")),
    (ValueError, "weight", lambda: lamina.conv2d(X, ones(3, 3, 2, 4, 3, 3))),
    (ValueError, "weight", lambda: lamina.local_conv2d(X, W)),
    (ValueError, "weight", lambda: lamina.local_conv2d(X, ones(2, 3, 2, 4, 3, 3))),
    (TypeError, "weight", lambda: lamina.conv2d(X, W.astype(np.float64))),
    (ValueError, "bias", lambda: lamina.conv2d(X, W, ones(3))),
    (ValueError, "stride", lambda: lamina.conv2d(X, W, stride=0)),
    (ValueError, "stride", lambda: lamina.conv2d(X, W, stride=(1, 1, 1))),
    (ValueError, "stride", lambda: lamina.conv2d(X, W, stride=2**70)),
    (TypeError, "stride", lambda: lamina.conv2d(X, W, stride=1.5)),
    (ValueError, "padding", lambda: lamina.conv2d(X, W, padding=-1)),
    (ValueError, "padding", lambda: lamina.conv2d(X, W, padding="full")),
    (ValueError, "padding", lambda: lamina.conv2d(X, W, padding="same", stride=2)),
    (ValueError, "dilation", lambda: lamina.conv2d(X, W, dilation=0)),
    (ValueError, "groups", lambda: lamina.conv2d(X, W, groups=0)),
    (ValueError, "groups", lambda: lamina.conv2d(X, W, groups=3)),
    (ValueError, "input", lambda: lamina.sum(np.broadcast_to(np.float32(1), 2**49))),
    (ValueError, "output", lambda: lamina.interpolate(X, size=2**24)),
    (MemoryError, "output", lambda: lamina.conv2d(X, W, padding=2**29)),
    (MemoryError, "output", lambda: lamina.relu(np.broadcast_to(np.float64(1), (2**23, 2**23)))),
    (ValueError, "output_padding", lambda: lamina.conv_transpose2d(Y, W, output_padding=1)),
    (ValueError, "input_shape", lambda: lamina.conv2d_backward_data(Y, W, (1, 3, 5, 5))),
    (ValueError, "grad_output", lambda: lamina.conv2d_backward_data(Y, W, (1, 4, 9, 9))),
    (ValueError, "weight_shape", lambda: lamina.conv2d_backward_filter(Y, X, (2, 4, 3))),
    (TypeError, "weight_shape", lambda: lamina.conv2d_backward_filter(Y, X, W)),
    (ValueError, "kernel_size", lambda: lamina.max_pool2d(X, 6)),
    (ValueError, "padding", lambda: lamina.max_pool2d(X, 2, padding=2)),
    (TypeError, "indices", lambda: lamina.max_pool2d_backward(Y, np.float64(Y), (1, 2, 6, 6), 2)),
    (ValueError, "input_shape", lambda: lamina.avg_pool2d_backward(Y, (1, 3, 6, 6), 2)),
    (ValueError, "grad_output", lambda: lamina.avg_pool2d_backward(X, (1, 4, 4, 4), 2)),
    (ValueError, "input_shape", lambda: lamina.adaptive_avg_pool2d_backward(Y, (6, 6))),
    (ValueError, "grad_output", lambda: lamina.interpolate_backward(Y, (1, 2, 2, 2), 4)),
    (ValueError, "grad_output", lambda: lamina.response_norm_backward(Y, X, 3)),
    (ValueError, "alpha", lambda: lamina.elu_backward(X, X, -1, from_output=True)),
    (ValueError, "out", lambda: lamina.tanh(X, out=Y)),
    (ValueError, "size", lambda: lamina.local_response_norm(X, 0)),
    (TypeError, "alpha", lambda: lamina.local_response_norm(X, 3, "1")),
    (ValueError, "dim", lambda: lamina.softmax(X, 4)),
    (ValueError, "axis", lambda: lamina.sum(X, (1, -3))),
    (ValueError, "target", lambda: lamina.nll_loss(ones(3, 2), LABELS)),
    (ValueError, "reduction", lambda: lamina.nll_loss(ones(2, 2), LABELS, reduction="none")),
    (ValueError, "out", lambda: lamina.copy(X, out=np.broadcast_to(X, X.shape))),
    (ValueError, "out", lambda: lamina.copy(X[:, 1:], out=X[:, :-1])),
    (TypeError, "dtype", lambda: lamina.copy(X, "text")),
    (ValueError, "x", lambda: lamina.asarray([[1], [2, 3]])),
    (TypeError, "input", lambda: lamina.sum(MASKED)),
    (TypeError, "input", lambda: lamina.fft(MASKED > 0)),
    (TypeError, "other", lambda: lamina.add(X, np.ma.masked)),
    (TypeError, "out", lambda: lamina.relu(X, out=MASKED)),
    (TypeError, "mask", lambda: lamina.masked_fill(X, MASKED > 0, 0)),
    (TypeError, "target", lambda: lamina.nll_loss(ones(2, 2), np.ma.array(LABELS))),
    (TypeError, "weight", lambda: lamina.PackedFilter(MASKED)),
    (TypeError, "x", lambda: lamina.asarray(MASKED)),
    (TypeError, "x", lambda: lamina.asarray([(X, MASKED)])),
    (ValueError, "device", lambda: lamina.asarray(X, device="tpu")),
    (ValueError, "device", lambda: lamina.asarray(X, device="cuda:99")),
    (TypeError, "device", lambda: lamina.asarray(X, device=0)),
]


@pytest.mark.parametrize(("error", "name", "call"), BAD_CALLS)
def test_errors_name_the_argument(error, name, call):
    with pytest.raises(error, match=f"^{name}: "):
        call()


def test_errors_use_the_callers_names_throughout():
    with pytest.raises(TypeError, match=r"^weight: expected float32 like input, got float64$"):
        lamina.conv2d(X, W.astype(np.float64))


VECTOR = "x", _core.FLOAT32, (2,), (1,), 0


@pytest.mark.parametrize(
    ("error", "name", "fields", "operands"),
    [
        (TypeError, "allow_tf32", {"allow_tf32": 1}, [VECTOR] * 2),
        (ValueError, "axes", {"axes": [0] * 9}, [VECTOR] * 2),
        (ValueError, "operands", {}, [VECTOR] * 3),
        (ValueError, "strides", {}, [VECTOR, ("x", _core.FLOAT32, (2,), (1, 1), 0)]),
    ],
)
def test_the_native_planners_drop_nothing_that_they_are_given(error, name, fields, operands):
    with pytest.raises(error, match=f"^{name}: "):
        _core.fftshift(_core.Device("cpu"), fields, operands)


def test_devices_are_not_mixed():
    others = [name for name in lamina.devices() if name != "cpu"]
    if not others:
        pytest.skip("needs a second device")
    with pytest.raises(ValueError, match=f"^weight: is on {others[0]}, but input is on cpu"):
        lamina.conv2d(X, lamina.asarray(W, device=others[0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lamina.conv2d(x, x[:, :1]), "weight: the shape .* but input has 2$"),
        (lambda x: lamina.conv2d(x, np.float32(x)), "weight: expected float64 like input"),
        (lambda x: lamina.batch_norm(x, *np.ones((2, 2), "f2")), "running_mean: .* like input"),
        (lambda x: lamina.batch_norm(x, None, None, training=True, eps=np.inf), "eps: must be"),
        (lambda x: lamina.relu(x[..., 1:], out=x[..., :-1]), "out: overlaps input$"),
        (lambda x: lamina.fill(np.uint8(x), 256), "value: 256 cannot"),
        (lambda x: lamina.fill(np.int64(x), 2**63), "value: 9223372036854775808 cannot"),
        (lambda x: lamina.fill(np.int32(x), 0.5), "value: 0.5 cannot"),
    ],
)
def test_messages_use_the_callers_names(call, message):
    with pytest.raises((TypeError, ValueError), match=f"^{message}"):
        call(np.ones((1, 2, 3, 3)))
