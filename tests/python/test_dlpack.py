"""The corners of DLPack that no one library's arrays reach."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import lamina
from support import run_python

READ_ONLY, IS_COPIED = 1, 2
SIMULATOR = Path(lamina.__file__).parents[2] / "simulator"


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type", ctypes.c_uint8 * 2),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    ]


def contents(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    return Managed.from_address(get_pointer(capsule, b"dltensor_versioned"))


class Producer:
    """Exports an array's memory, with some fields of the capsule replaced."""

    def __init__(self, values, **fields):
        self.capsule = lamina.asarray(values).__dlpack__(max_version=(1, 0))
        for name, value in fields.items():
            setattr(contents(self.capsule), name, value)

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, max_version=None):
        return self.capsule


def test_absent_strides_mean_row_major_and_the_offset_counts_bytes():
    values = np.arange(7.0)
    producer = Producer(values[:6].reshape(2, 3), strides=None, byte_offset=8)
    assert_array_equal(lamina.relu(producer), [[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("fields", "words"), [({"major": 2}, "version"), ({"lanes": 2}, "vectors")]
)
def test_what_would_be_misread_is_refused(fields, words):
    with pytest.raises(ValueError, match=f"^input: .*{words}"):
        lamina.relu(Producer(np.ones(4), **fields))


def test_a_capsule_is_used_once():
    producer = Producer(np.ones(4))
    lamina.relu(producer)
    with pytest.raises(ValueError, match=r"^input: .*unused"):
        lamina.relu(producer)


@pytest.mark.parametrize("flags", [READ_ONLY, IS_COPIED])
def test_results_go_only_where_their_owner_may_see_them(flags):
    values = np.ones(4)
    assert_array_equal(lamina.relu(Producer(values, flags=flags)), values)
    with pytest.raises(ValueError, match=r"^out: is read-only"):
        lamina.add(values, values, out=Producer(values, flags=flags))


def test_a_copy_says_that_it_is_one(any_device):
    array = lamina.asarray(np.ones(4, np.float32), device=any_device)
    for options, copied in [
        ({}, False),
        ({"copy": True}, True),
        ({"dl_device": (1, 0)}, any_device != "cpu"),
    ]:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
        assert contents(capsule).flags == (IS_COPIED if copied else 0)


def test_an_old_consumer_gets_no_way_to_write_to_a_read_only_array():
    values = np.arange(4.0)
    values.flags.writeable = False
    array, old = lamina.asarray(values), Producer(values)
    old.capsule = array.__dlpack__()
    seen = lamina.asarray(old).numpy()
    assert_array_equal(seen, values)
    assert not np.shares_memory(seen, values)
    with pytest.raises(BufferError, match=r"^max_version"):
        array.__dlpack__(copy=False)


@pytest.mark.skipif(not (SIMULATOR / "libcuda.so.1").exists(), reason="needs the CUDA simulator")
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_an_array_on_another_gpu_than_the_current_one_is_awaited(library):
    program = Path(__file__).with_name("two_gpus.py")
    run_python(program, library, LD_LIBRARY_PATH=str(SIMULATOR), LAMINA_SIM_GPUS="2")


@pytest.mark.parametrize("bytes_left", [0, 639 * 4])
def test_a_view_past_the_end_of_its_storage_is_refused(bytes_left):
    flat = torch.ones(1000, dtype=torch.float32)
    weight, x = flat[64:640].view(8, 8, 3, 3), torch.ones(8, 8, 3, 3)
    negated, mask = torch._neg_view(weight), flat.view(torch.bool)[2560 - 3 : 2560]
    flat.untyped_storage().resize_(640 * 4)
    assert lamina.conv2d(x, weight).numpy().max() == 72
    flat.untyped_storage().resize_(bytes_left)
    for name, call in [
        ("weight", lambda: lamina.conv2d(x, weight)),
        ("weight", lambda: lamina.PackedFilter(weight)),
        ("input", lambda: lamina.relu(negated)),
        ("out", lambda: lamina.relu(x, out=weight)),
        ("mask", lambda: lamina.masked_fill(x, mask, 0)),
        ("x", lambda: lamina.asarray(weight)),
    ]:
        with pytest.raises(ValueError, match=f"^{name}: needs 2560 bytes .* has {bytes_left}$"):
            call()
