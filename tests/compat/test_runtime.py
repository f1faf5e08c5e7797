"""libTHlamina's tensors. ZCuda goes through libTHZC's own symbols wherever that has them."""

import ctypes as c
import gc
import itertools

import numpy as np
import pytest

from . import libraries, torch7
from .libraries import DEVICE_TYPES, HOST_TYPES
from .torch7 import DTYPES, StorageStruct, Tensor, assert_close, is_complex, refused

TYPES = HOST_TYPES + DEVICE_TYPES
NUMBERS = np.arange(24).reshape(2, 3, 4)
each_type = pytest.mark.parametrize("kind", TYPES)


def creator(torch, kind):
    return lambda name, *arguments: Tensor(
        torch, kind, torch.call(f"TH{kind}Tensor_{name}", *arguments)
    )


def read_list(torch, pointer):
    values = [torch.THLongStorage_get(pointer, i) for i in range(torch.THLongStorage_size(pointer))]
    torch.THLongStorage_free(pointer)
    return values


@each_type
def test_storages(torch, kind):
    def call(name, *arguments):
        return torch.call(f"TH{kind}Storage_{name}", *arguments)

    storage = call("new")
    struct = (torch7.ClStorageStruct if kind == "Cl" else StorageStruct).from_address(storage)
    assert (struct.data, struct.size, struct.refcount, struct.flag) == (None, 0, 1, 7)
    call("resize", storage, 3)
    call("fill", storage, 5)
    call("set", storage, 1, 9)
    call("resize", storage, 5000)
    assert [call("get", storage, i) for i in range(3)] == [5, 9, 5]
    assert (call("size", storage), call("data", storage)) == (5000, struct.data)
    call("retain", storage)
    assert struct.refcount == 2
    call("free", storage)
    assert struct.refcount == 1
    for index in (-1, 5000):
        with refused("out of range"):
            call("get", storage, index)
    with refused("size: cannot hold"):
        call("resize", storage, -1)

    libc = c.CDLL(None)
    libc.malloc.restype = c.c_void_p
    wrapped = call("newWithData", libc.malloc(16) if kind in HOST_TYPES else struct.data, 2)
    call("set", wrapped, 1, 4)
    assert call("get", wrapped if kind in HOST_TYPES else storage, 1) == 4
    call("free", wrapped)
    call("free", storage)


@each_type
def test_new_tensors(torch, kind):
    new = creator(torch, kind)
    empty = new("new")
    assert (empty.struct.rank, empty.struct.refcount, empty.struct.flag) == (-(kind == "Cl"), 1, 1)
    assert not (empty.struct.size or empty.struct.stride or empty.storage or empty.data())
    assert (empty.nDimension(), empty.nElement()) == (0, 0)
    for rank in range(1, 5):
        assert new(f"newWithSize{rank}d", *range(2, 2 + rank)).shape == (2, 3, 4, 5)[:rank]
    assert new("newWithSize4d", 3, 4, 0, 9).strides == (4, 1)
    gaps = new("newWithSize", (2, 3), (-1, 2))
    assert (gaps.strides, gaps.storage.size) == ((6, 2), 11)
    grown = new("newWithStorage", gaps.struct.storage, 10, (4,), None)
    assert (grown.storageOffset(), gaps.storage.size, gaps.storage.refcount) == (10, 14, 2)
    assert grown.data() == gaps.storage.data + 10 * DTYPES[kind]().itemsize
    assert torch.call(f"TH{kind}Tensor_storage", grown) == gaps.struct.storage
    grown.retain()
    grown.free()
    del grown
    assert gaps.storage.refcount == 1
    torch.call(f"TH{kind}Tensor_free", None)


@each_type
def test_views(torch, kind):
    tensor, view = torch.tensor(NUMBERS, kind), torch.empty(kind)
    assert (tensor.nDimension(), tensor.nElement(), tensor.size(1), tensor.stride(1)) == (
        3,
        24,
        3,
        4,
    )
    assert read_list(torch, tensor.newSizeOf()) == [2, 3, 4]
    assert read_list(torch, tensor.newStrideOf()) == [12, 4, 1]
    for name, arguments, wanted in [
        ("narrow", (2, 1, 2), NUMBERS[:, :, 1:3]),
        ("select", (1, 2), NUMBERS[:, 2]),
        ("transpose", (0, 2), NUMBERS.T),
    ]:
        assert_close(getattr(tensor, "new" + name.title())(*arguments), wanted, 0)
        view.set(tensor)
        getattr(view, name)(None, *arguments)
        assert_close(view, wanted, 0)
        assert not (view.isContiguous() or view.isSameSizeAs(tensor))
        for packed in (view.newClone(), view.newContiguous()):
            assert_close(packed.memory(), wanted.ravel(), 0)
            assert packed.isContiguous() and packed.isSameSizeAs(view)
    assert tensor.newContiguous().pointer == tensor.pointer
    assert tensor.newWithTensor().snapshot() == tensor.snapshot()
    assert_close(tensor.newView((-1, 8)), NUMBERS.reshape(3, 8), 0)
    view.setStorage(tensor.struct.storage, 5, (2, 2), (0, 1))
    assert_close(view, [[5, 6], [5, 6]], 0)


@each_type
def test_resizing(torch, kind):
    tensor = torch.tensor(NUMBERS, kind)
    view = tensor.newTranspose(0, 1)
    view.resize((3, 2, 4), None)
    view.resizeAs(view.newClone())
    assert view.strides == (4, 12, 1)
    view.resize((3, 2, 4), (-1, 4, -1))
    assert view.strides == (8, 4, 1)
    view.narrow(None, 0, 1, 1)
    for rank in range(1, 5):
        getattr(view, f"resize{rank}d")(*[3] * rank)
        assert (view.shape, view.struct.offset) == ((3,) * rank, 8)
    assert tensor.storage.size == 8 + 81
    assert_close(tensor, NUMBERS, 0)
    view.resize((0, 5), None)
    assert (view.shape, view.storage.size) == ((), 89)


@each_type
def test_elements(torch, kind):
    for rank in range(1, 5):
        tensor, index = torch.strided(np.ones((2,) * rank), kind), (1, 0, 1, 1)[:rank]
        getattr(tensor, f"set{rank}d")(*index, 7)
        assert getattr(tensor, f"get{rank}d")(*index) == tensor.numpy()[index] == 7
    value = 3 - 2j if is_complex(kind) else 2**62 + 1 if kind == "Long" else 3
    tensor.fill(value)
    assert tensor.memory().tolist() == [77, value] * 16 + [77]
    tensor.setStorage(tensor.struct.storage, 0, (5, 2), (0, 1))
    tensor.zero()
    assert tensor.memory()[:3].tolist() == [0, 0, 77]


@pytest.mark.parametrize("layout", ["tensor", "strided"])
@each_type
def test_copies_from_every_type(torch, kind, layout):
    make = getattr(torch, layout)
    for other in TYPES:
        values = NUMBERS * (1 - 2j if is_complex(other) else 5)
        source, tensor = make(values, other), make(np.zeros((8, 3)), kind)
        if is_complex(other) and not is_complex(kind):
            with refused("source: is complex", tensor):
                getattr(tensor, "copy" + other)(source)
        else:
            getattr(tensor, "copy" + other)(source)
            assert_close(tensor, values.reshape(8, 3), 0)


def test_conversions_to_integers_drop_fractions_and_wrap():
    torch = torch7.on("cpu")
    small = np.zeros(5, np.int8)
    torch.THCharTensor_copyDouble(small, np.array([-1.9, 2.9, 130, np.nan, 1e30]))
    assert small.tolist() == [-1, 2, -126, 0, 0]


@each_type
def test_overlapping_copies_read_first(torch, kind):
    tensor = torch.tensor(np.arange(1000) % 99, kind)
    tensor.newNarrow(0, 1, 999).copy(tensor.newNarrow(0, 0, 999))
    assert_close(tensor, np.r_[0, :999] % 99, 0)


def test_copies_cross_devices_and_take_the_callers_structs():
    values = NUMBERS.astype(np.float32)
    for here, there in itertools.product(map(torch7.on, libraries.devices()), repeat=2):
        source, tensor = there.strided(0 * values), here.tensor(np.zeros(24), "Cl")
        source.copyFloat(np.asfortranarray(values))
        tensor.copyCuda(source)
        received = np.zeros((4, 12))
        here.THDoubleTensor_copyCl(received[:, ::2], tensor)
        assert_close(received[:, ::2], values.reshape(4, 6), 0)
        tensor.resize1d(100)
        assert_close(tensor.numpy()[:24], values.ravel(), 0)


def test_refusals(torch):
    tensor, vector = torch.tensor(NUMBERS), torch.tensor([1, 2])
    storage = tensor.struct.storage
    for argument, message, call in [
        (2, "dimension: 3 is out of range", lambda: tensor.narrow(None, 3, 0, 1)),
        (3, "first: -1 is out of range", lambda: vector.narrow(tensor, 0, -1, 1)),
        (4, "size: 2 from 1 is out of range", lambda: tensor.newNarrow(0, 1, 2)),
        (3, "index: 2 is out of range", lambda: tensor.select(None, 0, 2)),
        (1, "cannot select on a vector", lambda: tensor.select(vector, 0, 0)),
        (2, "out of range", lambda: tensor.transpose(None, 0, -1)),
        (4, "out of range", lambda: tensor.set3d(0, 0, 4, 1)),
        (1, "must have 1 dimensions", lambda: tensor.get1d(0)),
        (2, "size: must not be NULL", lambda: tensor.resize(None, None)),
        (3, "stride: inconsistent", lambda: tensor.resize((2, 2), (1,))),
        (3, "offset", lambda: vector.setStorage(storage, -1, (2,), None)),
        (2, "cannot view", lambda: tensor.newView((5, -1))),
        (2, "sizes do not match", lambda: tensor.copy(vector)),
        (3, "sizes do not match", lambda: vector.cmul(tensor, vector)),
        (None, "the limit is 25", lambda: tensor.resize((1,) * 26, None)),
        (None, "too large", lambda: tensor.resize2d(2**40, 2**40)),
        (None, "too large", lambda: tensor.resize((3,), (2**62,))),
        (None, "allocate", lambda: tensor.resize1d(2**50)),
    ]:
        with refused(message, tensor, vector) as caught:
            call()
        assert caught.value.argument == argument


def test_a_storage_that_cannot_grow_or_has_shrunk_is_refused(torch):
    tensor = torch.tensor([1, 2, 3])
    torch.THCudaStorage_resize(tensor.struct.storage, 2)
    with refused("reaches outside its storage"):
        tensor.zero()
    tensor.resize1d(2)
    tensor.storage.flag = 5
    with refused("not resizable", tensor):
        tensor.mul(torch.tensor([1, 2, 3]), 2)


def test_results_that_overlap_keep_their_shapes(torch):
    images, output = torch.tensor(NUMBERS), torch.tensor(np.arange(30))
    scale = output.newNarrow(0, 5, 2)
    with refused("overlaps", output, scale):
        torch.THNN_CudaSpatialCrossMapLRN_updateOutput(images, output, scale, 3, 1, 1, 1)


def test_a_result_keeps_its_shape_when_another_cannot_be_allocated(torch):
    images, output = torch.tensor(NUMBERS), torch.empty()
    scale = torch.tensor([1])
    scale.resize1d(0)
    scale.struct.offset = 2**50
    for results in ((output, scale), (scale, output)):
        with refused("allocate", *results):
            torch.THNN_CudaSpatialCrossMapLRN_updateOutput(images, *results, 3, 1, 1, 1)


@pytest.mark.parametrize("grows", [False, True])
def test_a_storage_frees_only_memory_that_it_owns(torch, grows):
    tensor = torch.tensor(NUMBERS, "ZCuda")
    stream, data = tensor.stream(), tensor.storage.data
    tensor.storage.flag = 3
    if grows:
        tensor.resize1d(1000)
    del tensor
    others = [torch.tensor(-NUMBERS, "ZCuda") for _ in range(20)]
    assert data not in [other.storage.data for other in others]
    assert_close(libraries.download(stream, data, np.empty((2, 3, 4), np.complex64)), NUMBERS, 0)


def test_a_device_storage_may_be_the_callers_struct():
    torch = torch7.on(None)
    pairs = torch.tensor([1, 2, 3, 4])
    storage = StorageStruct(pairs.storage.data, 2, 0, 7)
    tensor = torch.THZCudaTensor_newWithStorage(c.addressof(storage), 0, (2,), None)
    torch.THZCudaTensor_conj(tensor, tensor)
    with refused("not resizable"):
        torch.THZCudaTensor_resize1d(tensor, 3)
    assert storage.refcount == 1
    torch.THZCudaTensor_free(tensor)
    assert storage.refcount == 0
    assert_close(pairs, [1, -2, 3, -4], 0)
    mirror = torch7.ClStorageStruct(size=2)
    with refused("must come from this library"):
        torch.THClTensor_newWithStorage(c.addressof(mirror), 0, (2,), None)


def test_the_bytes_in_use_return_to_where_they_were(torch):
    gc.collect()
    before = torch.THStorage_bytesInUse()
    tensor = torch.tensor([1, 2, 3])
    tensor.resize1d(10)
    assert torch.THStorage_bytesInUse() == before + 40
    del tensor
    assert torch.THStorage_bytesInUse() == before


def test_half_conversions_match_numpy():
    library = c.CDLL(str(libraries.path_of("THlamina")))
    library.THC_half2float.restype, library.THC_float2half.restype = c.c_float, c.c_ushort
    halves = np.r_[0:0x10000:7, 0x3FF, 0x400, 0x7BFF, 0x7C00, 0x8000].astype(np.uint16)
    floats = halves.view(np.float16).astype(np.float32)
    np.testing.assert_array_equal([library.THC_half2float(int(bits)) for bits in halves], floats)
    with np.errstate(all="ignore"):
        ties = (floats + (halves + 1).view(np.float16)) / 2
        values = np.r_[floats, ties, np.nextafter(ties, 0), 65519.99, 65520, 1e30].astype(
            np.float32
        )
        got = np.array([library.THC_float2half(c.c_float(value)) for value in values], np.uint16)
        np.testing.assert_array_equal(got.view(np.float16), values.astype(np.float16))


def test_streams(any_torch):
    torch = torch7.Torch(any_torch.device)
    torch.THCudaInit()
    name = libraries.engine().lamina_device_name(c.c_void_p(torch.THCState_laminaDevice()))
    assert name.decode().startswith(torch.device)
    assert torch.THClState_laminaDevice() == torch.THCState_laminaDevice()
    shared = torch.THCState_laminaStream()
    assert shared == any_torch.THCState_laminaStream() == torch.THClState_laminaStream()
    torch.THCState_reserveStreams(2, 1)
    torch.THCState_setCurrentStreamIndex(2)
    with refused("index: 3 is not a stream"):
        torch.THCState_setCurrentStreamIndex(3)
    assert (torch.THCState_getNumStreams(), torch.THCState_getCurrentStreamIndex()) == (2, 2)
    assert torch.THCState_laminaStream() != shared
    assert bool(torch.THCState_getCurrentStream()) == (torch.device != "cpu")
    tensor = torch.tensor([1, 2])
    tensor.fill(4)
    assert_close(tensor, [4, 4], 0)
    del tensor
    torch.THClState_synchronize()
    torch.THCudaShutdown()
    torch.THCState_free()
    torch.THClState_free()
    with refused("device: 'abacus'"):
        torch.THCState_allocOnDevice(b"abacus")
