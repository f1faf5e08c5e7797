"""The Torch7 libraries through ctypes, typed by their headers.

Tensors are filled and read through their structs and liblamina, so that no test of the runtime's
copies rests on those copies.
"""

import contextlib
import ctypes as c
import functools

import numpy as np
import pytest

from . import libraries
from .libraries import HOST_TYPES

DTYPES = {
    "Byte": np.uint8, "Char": np.int8, "Short": np.int16, "Int": np.int32, "Long": np.int64,
    "Float": np.float32, "Double": np.float64, "ZFloat": np.complex64, "Cuda": np.float32,
    "CudaHalf": np.float16, "CudaDouble": np.float64, "ZCuda": np.complex64, "Cl": np.float32,
}  # fmt: skip


def is_complex(kind):
    return kind.startswith("Z")


class TorchError(Exception):
    def __init__(self, message, argument=None):
        super().__init__(message)
        self.argument = argument


class Half(c.Structure):
    _fields_ = (("bits", c.c_ushort),)


class Complex(c.Structure):
    _fields_ = (("real", c.c_float), ("imag", c.c_float))


class DoubleComplex(c.Structure):
    _fields_ = (("real", c.c_double), ("imag", c.c_double))


C_TYPES = {
    "void": None, "bool": c.c_bool, "unsigned char": c.c_ubyte, "signed char": c.c_byte,
    "short": c.c_short, "int": c.c_int, "long": c.c_long, "ptrdiff_t": c.c_long, "float": c.c_float,
    "double": c.c_double, "THHalf": Half, "float _Complex": Complex,
    "double _Complex": DoubleComplex, "char*": c.c_char_p,
}  # fmt: skip

COUNTED = (("refcount", c.c_int), ("flag", c.c_byte))


class StorageStruct(c.Structure):
    """As Torch7's FFI declares it, without the last field."""

    _fields_ = (("data", c.c_void_p), ("size", c.c_long), *COUNTED,
                ("allocator", c.c_void_p), ("context", c.c_void_p))  # fmt: skip


class ClStorageStruct(c.Structure):
    _fields_ = (("device", c.c_int), ("data", c.c_void_p), ("cl", c.c_void_p),
                ("wrapper", c.c_void_p), ("size", c.c_long), *COUNTED)  # fmt: skip


class TensorStruct(c.Structure):
    _fields_ = (("size", c.POINTER(c.c_long)), ("stride", c.POINTER(c.c_long)), ("rank", c.c_int),
                ("storage", c.c_void_p), ("offset", c.c_long), *COUNTED)  # fmt: skip


failures = []


@c.CFUNCTYPE(None, c.c_char_p, c.c_void_p)
def on_error(message, _):
    failures.append(TorchError(message.decode()))


@c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)
def on_bad_argument(argument, message, _):
    failures.append(TorchError(message.decode(), argument))


@functools.cache
def find(name):
    """A function, from the first library that declares it, and its parameters."""
    libraries.load("THlamina").THSetDefaultErrorHandler(on_error, None)
    libraries.load("THlamina").THSetDefaultArgErrorHandler(on_bad_argument, None)
    library = next(
        library
        for library in ("ccn2", "THCLNN", "THCUNN", "THZC", "THlamina")
        if name in libraries.declared(library)
    )
    result, parameters = libraries.declared(library)[name]
    function = getattr(libraries.load(library), name)
    function.restype = C_TYPES.get(result, c.c_void_p)
    function.argtypes = [C_TYPES.get(kind, c.c_void_p) for kind, _ in parameters]
    return function, parameters


def built_by_the_caller(array):
    """A host tensor on an array with positive strides. Neither of its structs is counted."""
    strides = [stride // array.itemsize for stride in array.strides]
    span = 1 + sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    storage = StorageStruct(array.ctypes.data, span)
    row = c.c_long * array.ndim
    tensor = TensorStruct(row(*array.shape), row(*strides), array.ndim, c.addressof(storage))
    tensor.keeps = (array, storage)
    return c.pointer(tensor)


def to_c(kind, value):
    if isinstance(value, Tensor):
        return value.pointer
    if isinstance(value, np.ndarray):
        return built_by_the_caller(value)
    if isinstance(value, list | tuple):
        values = (c.c_long * len(value))(*value)
        storage = StorageStruct(c.addressof(values), len(value))
        storage.keeps = values
        return c.pointer(storage)
    if kind == "THHalf":
        return Half(int(np.float16(value).view(np.uint16)))
    return Complex(value.real, value.imag) if kind == "float _Complex" else value


def from_c(value):
    if isinstance(value, Half):
        return float(np.uint16(value.bits).view(np.float16))
    return complex(value.real, value.imag) if isinstance(value, Complex | DoubleComplex) else value


class Torch:
    """torch.name(...) calls the C function, with a state on one device if it takes one."""

    def __init__(self, device=None):
        self.device = device
        self.states = {"THCState*": None, "THClState*": None}
        if device:
            self.states = {
                "THCState*": self.THCState_allocOnDevice(device.encode()),
                "THClState*": self.THClState_allocOnDevice(device.encode()),
            }

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self.call, name)

    def call(self, name, /, *positional, **named):
        function, parameters = find(name)
        given = iter(positional)
        values = []
        for kind, parameter in parameters:
            if kind in self.states:
                values.append(self.states[kind])
            else:
                values.append(to_c(kind, named[parameter] if parameter in named else next(given)))
        assert not list(given)
        result = from_c(function(*values))
        if failures:
            failure = failures.pop()
            assert not result
            raise failure
        return result

    def empty(self, kind="Cuda"):
        return Tensor(self, kind, self.call(f"TH{kind}Tensor_new"))

    def view(self, kind, memory, offset, shape, strides):
        """A tensor on a new storage, which holds memory."""
        memory = np.ascontiguousarray(memory, DTYPES[kind])
        storage = self.call(f"TH{kind}Storage_newWithSize", memory.size)
        pointer = self.call(f"TH{kind}Tensor_newWithStorage", storage, offset, shape, strides)
        self.call(f"TH{kind}Storage_free", storage)
        tensor = Tensor(self, kind, pointer)
        libraries.upload(tensor.stream(), tensor.storage.data, memory)
        return tensor

    def tensor(self, values, kind="Cuda"):
        return self.view(kind, values, 0, np.shape(values), None)

    def strided(self, values, kind="Cuda"):
        """Column-major, with an offset and with a gap after each element."""
        values = np.asarray(values)
        memory = np.full(2 * values.size + 1, 77, DTYPES[kind])
        memory[1::2] = values.ravel("F")
        strides = [2 * int(np.prod(values.shape[:axis])) for axis in range(values.ndim)]
        return self.view(kind, memory, 1, values.shape, strides)


class Tensor:
    """Owns one reference. tensor.name(...) calls the function of its type, with itself first."""

    def __init__(self, torch, kind, pointer):
        self.torch, self.kind, self.pointer = torch, kind, pointer
        self.struct = TensorStruct.from_address(pointer)

    def __del__(self):
        self.free()

    def __getattr__(self, name):
        def method(*arguments):
            result = self.torch.call(f"TH{self.kind}Tensor_{name}", self, *arguments)
            is_tensor = name.startswith("new") and not name.endswith("Of")
            return Tensor(self.torch, self.kind, result) if is_tensor else result

        return method

    @property
    def shape(self):
        return tuple(self.struct.size[: max(self.struct.rank, 0)])

    @property
    def strides(self):
        return tuple(self.struct.stride[: max(self.struct.rank, 0)])

    @property
    def storage(self):
        layout = ClStorageStruct if self.kind == "Cl" else StorageStruct
        return self.struct.storage and layout.from_address(self.struct.storage)

    def stream(self):
        torch = on("cpu") if self.kind in HOST_TYPES else self.torch
        name = "THClState" if self.kind == "Cl" else "THCState"
        return c.c_void_p(torch.call(f"{name}_laminaStream"))

    def memory(self):
        """All of the storage."""
        if not self.storage:
            return np.empty(0)
        array = np.empty(self.storage.size, DTYPES[self.kind])
        return libraries.download(self.stream(), self.storage.data, array)

    def numpy(self):
        memory = self.memory()[self.struct.offset :]
        strides = [stride * memory.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(memory, self.shape or (0,), strides or None).copy()

    def snapshot(self):
        return self.shape, self.strides, self.struct.offset, self.memory().tobytes()


@functools.cache
def on(device):
    return Torch(device)


@contextlib.contextmanager
def refused(message, *tensors):
    """Expects an error that matches message, and that leaves the tensors as they were."""
    before = [tensor.snapshot() for tensor in tensors]
    with pytest.raises(TorchError, match=message) as caught:
        yield caught
    assert [tensor.snapshot() for tensor in tensors] == before


def check_refusals(torch, function, cases, kind="Cuda"):
    target = torch.tensor([[1, 2, 3], [4, 5, 6]], kind)

    def make(one):
        if isinstance(one, tuple):
            return torch.tensor(np.ones(one), kind)
        return target if one is ... else one

    for message, *arguments in cases:
        arguments = [make(one) for one in arguments]
        tensors = [one for one in arguments if isinstance(one, Tensor)]
        with refused(f"^{function}: .*{message}", *tensors):
            torch.call(function, *arguments)


def assert_close(got, wanted, tolerance=1e-5):
    got = got.numpy() if isinstance(got, Tensor) else got
    assert np.shape(got) == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
