"""Arrays on any device, and running a pass on them."""

import ctypes
import math
import threading
from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lamina import _core
from lamina._devices import get_device
from lamina._passes import conv, elementwise
from lamina._passes.call import STRICT, Call, Settings
from lamina._passes.layout import DTYPES, Layout, require_dtype
from lamina._producers import exportable, is_lazy_view, on_its_gpu, refuse_masks

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "opencl": 4}
_DLPACK_PINNED_HOST = 3
_DLPACK_TYPES = {dtype.dlpack: name for name, dtype in DTYPES.items()}
_DLPACK_BOOL = (6, 8)

_WIDER = {
    "int8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "float64",
}

_per_thread = threading.local()

# While a PlanList calls its function, this takes the passes and none of them runs.
recording: ContextVar[Any] = ContextVar("recording", default=None)


class Borrowed(NamedTuple):
    """Owns the memory of another library's array."""

    producer: Any
    imported: _core.Imported


class Ran(NamedTuple):
    plan: _core.Plan
    operands: list["Array | None"]
    outputs: list["Array"]
    result: Any  # as `run` returned it


# While it is set, each pass adds itself. None stands for a step that a plan alone cannot repeat.
watching: ContextVar[list[Ran | None] | None] = ContextVar("watching", default=None)


def _note(step: Ran | None) -> None:
    if (steps := watching.get()) is not None:
        steps.append(step)


def _refuse_while_recording(name: str, action: str) -> None:
    """For what would happen only once, where each call of the list would need it again."""
    if recording.get() is not None:
        raise ValueError(f"{name}: the function of a PlanList cannot {action}")


def stream_of(device: str) -> _core.Stream:
    """Each thread has its own streams, and so its own scratch memory."""
    streams = vars(_per_thread)
    if device not in streams:
        streams[device] = _core.Stream(get_device(device))
    return streams[device]


class Array:
    """A strided array on one device, as `asarray` and the operations return it.

    It has no arithmetic of its own. `torch.from_dlpack` and `cupy.from_dlpack` view it without a
    copy. One that stands for an argument inside a `PlanList` has no values, and raises `ValueError`
    when they are read.
    """

    def __init__(
        self, layout: Layout, device: str, address: tuple[int, int], owner: Any, writable: bool
    ) -> None:
        self._layout = layout
        self._device = device
        self._address = address
        self._owner = owner
        self._writable = writable

    @property
    def device(self) -> str:
        """One of the names that `devices` gives."""
        return self._device

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """A NumPy type, or "bfloat16", which NumPy lacks."""
        name = self._layout.dtype
        return name if name == "bfloat16" else np.dtype(name)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as in NumPy."""
        return _byte_strides(self._layout)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._layout.rank

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def numpy(self) -> np.ndarray[Any, Any]:
        """The values on the host: a view if they are there already. bfloat16 becomes float32."""
        self._require_values()
        if self._layout.dtype == "bfloat16":
            return _converted(self, "float32").numpy()
        return np.from_dlpack(_moved(self, "cpu"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False and (self.device != "cpu" or self._layout.dtype == "bfloat16"):
            raise ValueError(f"copy: NumPy cannot view {self!r}")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, index = self.device.partition(":")
        return _DLPACK_DEVICES[kind], int(index or 0)

    def __dlpack__(
        self,
        *,
        stream: Any = None,  # no work on an array is ever pending, so no stream has to wait
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        self._require_values()
        array = self
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or dl_device[0] != _DLPACK_DEVICES["cpu"]:
                raise BufferError(f"dl_device: the array is on {self.device}")
            array = _moved(self, "cpu")
        elif copy:
            array = _converted(self, self._layout.dtype)
        elif not self._writable and (max_version is None or max_version[0] < 1):
            if copy is False:
                raise BufferError("max_version: before 1.0, DLPack has no read-only arrays")
            array = _converted(self, self._layout.dtype)
        _, dtype, shape, strides = array._layout
        export = _core.export_writable if array._writable else _core.export_read_only
        place = array.__dlpack_device__()
        exported = export(array, sum(array._address), shape, strides, DTYPES[dtype].dlpack, place)
        capsule = exported.__dlpack__(max_version=max_version)
        if array is not self:
            _core.mark_as_copy(capsule)
        return capsule

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and deep copies carry the values, since the address dies with its owner."""
        return partial(asarray, device=self.device), (self.numpy(), self._layout.dtype)

    def __repr__(self) -> str:
        return f"lamina.Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def _require_values(self) -> None:
        _note(None)
        _refuse_while_recording("array", "read values, or move them to another device")


class StandIn(Array):
    """An argument of a PlanList's function, or the result of a pass in it. It has no memory."""

    def __init__(self, layout: Layout, device: str, recorder: Any, aligned_like: int = 0) -> None:
        super().__init__(layout, device, (0, aligned_like % 16), None, writable=True)
        self.recorder = recorder
        self.is_written = False

    def _require_values(self) -> None:
        super()._require_values()
        raise ValueError("array: has no values outside the function of its PlanList")


class PackedFilter(Array):
    """A read-only copy of a weight, which convolutions pack only once. It is for inference.

    Pass it in place of the weight, whose shape, type and device it has. Later changes to the weight
    do not reach it.

    Raises:
        TypeError: weight is not a NumPy or DLPack array.
    """

    def __init__(self, weight: Any) -> None:
        _refuse_while_recording("weight", "pack a filter; pack it beforehand")
        array = view(weight, "weight")
        copy = _converted(array, array._layout.dtype)
        super().__init__(copy._layout, copy.device, copy._address, copy._owner, writable=False)
        self._plans: dict[str, _core.Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedFilter, (_converted(self, self._layout.dtype),)

    def _plan(self, call: Call, alignments: dict[str, int], settings: Settings) -> _core.Plan:
        key = repr((call, [address % 16 for address in alignments.values()], settings))
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= conv.MOST_PACKINGS:
                self._plans.clear()
            call = conv.with_constant_filter(call)
            plan = self._plans[key] = call.plan(get_device(self.device), alignments, settings)
        return plan


def _byte_strides(layout: Layout) -> tuple[int, ...]:
    return tuple(stride * DTYPES[layout.dtype].size for stride in layout.strides)


def _byte_count(layout: Layout) -> int:
    return math.prod(int(size) for size in layout.shape) * DTYPES[layout.dtype].size


def _empty(layout: Layout, device: str) -> Array:
    try:
        if device != "cpu":
            buffer = _core.Buffer(get_device(device), _byte_count(layout))
            return Array(layout, device, buffer.address, buffer, writable=True)
        # NumPy's allocator asks for huge pages, and its arrays keep it alive through `base`.
        memory = np.empty(_byte_count(layout), np.uint8)
    except MemoryError:
        raise MemoryError(f"{layout.name}: {device} has no room for {layout.shape}") from None
    return Array(layout, device, (memory.ctypes.data, 0), memory, writable=True)


def _from_numpy(values: np.ndarray[Any, Any], name: str) -> Array:
    dtype = values.dtype.name
    size = require_dtype(dtype, name).size
    address = values.ctypes.data
    if values.dtype.isnative and not any(place % size for place in (address, *values.strides)):
        strides = tuple(stride // size for stride in values.strides)
        layout = Layout(name, dtype, values.shape, strides)
        return Array(layout, "cpu", (address, 0), values, values.flags.writeable)
    _refuse_while_recording(name, "use an array that is misaligned or in a foreign byte order")
    # Writing to this copy would not reach the caller's array.
    readable = _from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"), name)
    readable._writable = False
    return readable


def _export(producer: Any, **options: Any) -> Any:
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return producer.__dlpack__(**options)


def _from_dlpack(producer: Any, name: str, booleans: bool = False) -> Array:
    _refuse_while_recording(name, "use another library's array, unless it is an argument")
    producer = exportable(producer, name)
    kind, index = producer.__dlpack_device__()
    try:
        if kind in (_DLPACK_DEVICES["cpu"], _DLPACK_PINNED_HOST):
            device, capsule = "cpu", _export(producer)
        elif kind == _DLPACK_DEVICES["cuda"]:
            device = f"cuda:{index}"
            with on_its_gpu(producer, index):
                # The producer makes this stream wait for its own work.
                capsule = _export(producer, stream=stream_of(device).native)
        else:
            raise ValueError(f"{name}: is on a device of DLPack type {kind}, not the CPU or CUDA")
        imported = _core.import_capsule(capsule)
    except BufferError as error:
        raise ValueError(f"{name}: {error}") from error
    names = {**_DLPACK_TYPES, _DLPACK_BOOL: "uint8"} if booleans else _DLPACK_TYPES
    dtype = names.get(imported.type) or str(getattr(producer, "dtype", imported.type))
    size = require_dtype(dtype, name).size
    # CuPy divides negative byte strides as unsigned numbers, which wrapping to 64 bits undoes.
    strides = tuple(ctypes.c_int64(stride * size).value // size for stride in imported.strides)
    layout = Layout(name, dtype, tuple(imported.shape), strides)
    owner = Borrowed(producer, imported)
    return Array(layout, device, (imported.data, 0), owner, imported.writable)


def view(value: Any, name: str) -> Array:
    """An argument as an Array, without a copy."""
    if isinstance(value, Array):
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        refuse_masks(value, name)
        return _from_numpy(np.asarray(value), name)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name}: expected a NumPy or DLPack array, got {type(value).__name__}")
    return _from_dlpack(value, name)


def writable(value: Any, name: str) -> Array:
    """An argument as an Array, whose changes the caller will see."""
    array = view(value, name)
    if not array._writable:
        raise ValueError(f"{name}: is read-only, misaligned, in a foreign byte order or copied")
    if is_lazy_view(value):
        raise ValueError(f"{name}: is a lazily negated or conjugated view")
    if isinstance(array, StandIn):
        array.is_written = True
    return array


def as_mask(value: Any, name: str) -> Any:
    """Booleans as bytes, without a copy; other arrays as they are."""
    if "bool" not in str(getattr(value, "dtype", "")):
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        refuse_masks(value, name)
        return np.asarray(value).view(np.uint8)
    return _from_dlpack(value, name, booleans=True)


def as_numbers(value: Any, name: str) -> Any:
    """As as_mask, and on the host, integers of a type that the library lacks in one that it has."""
    kind = str(getattr(value, "dtype", "")).rpartition(".")[2]
    if not isinstance(value, (np.ndarray, np.generic)):
        if kind not in _WIDER or value.__dlpack_device__()[0] != _DLPACK_DEVICES["cpu"]:
            return as_mask(value, name)
        return view(as_numbers(np.from_dlpack(value), name), name)
    if value.dtype.kind not in "iu" or value.dtype.name not in _WIDER:
        return as_mask(value, name)
    refuse_masks(value, name)
    _refuse_while_recording(name, f"use an array of {value.dtype.name}")
    return np.asarray(value, _WIDER[value.dtype.name])


def layout_of(value: Any, name: str) -> Layout:
    return view(value, name)._layout._replace(name=name)


def as_type(value: Any, name: str, dtype: str) -> Any:
    """The argument itself if it has the type, or else a copy."""
    same = layout_of(value, name).dtype == dtype
    return value if same else run(elementwise.copy, {name: value}, dtype)


def _converted(array: Array, dtype: str) -> Array:
    return run(elementwise.copy, {"input": array}, dtype)


def _moved(array: Array, device: str) -> Array:
    if array.device == device:
        return array
    array._require_values()
    if "cpu" not in (array.device, device):
        return _moved(_moved(array, "cpu"), device)
    packed = array._layout.similar(array._layout.name)
    axes = zip(packed.shape, packed.strides, array._layout.strides, strict=True)
    if array.size and any(size > 1 and wanted != stride for size, wanted, stride in axes):
        array = _converted(array, packed.dtype)
    moved = _empty(packed, device)
    if device == "cpu":
        stream_of(array.device).download(sum(moved._address), array._address, _byte_count(packed))
    else:
        stream_of(device).upload(moved._address, sum(array._address), _byte_count(packed))
    return moved


def dtype_name(dtype: Any) -> str:
    try:
        name = "bfloat16" if dtype == "bfloat16" else np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    require_dtype(name, "dtype")
    return name


def asarray(x: Any, dtype: Any = None, *, device: str | None = None) -> Array:
    """x as an Array. It shares x's memory unless the type or the device has to change.

    x is a NumPy or DLPack array, or anything that `numpy.asarray` takes, and its shape is kept.
    dtype is a NumPy type or "bfloat16". device is one of `devices`.

    Raises:
        ValueError: The device is unknown or absent, or x cannot be made an array.
        TypeError: The type is one that Lamina lacks, such as int16.
    """
    wanted = None if dtype is None else dtype_name(dtype)
    if isinstance(x, np.ndarray) or not hasattr(x, "__dlpack__"):
        try:
            values = np.asarray(x, "float64" if wanted == "bfloat16" else wanted)
        except (TypeError, ValueError) as error:
            raise ValueError(f"x: {error}") from None
        refuse_masks(x, "x")  # only now, since NumPy has refused any list that holds itself
        x = values
    array = view(x, "x")
    if array is not x and array.device != "cpu":
        # Only this thread's stream waits for the producer, and the Array may go anywhere.
        stream_of(array.device).synchronize()
    if wanted not in (None, array._layout.dtype):
        array = _converted(array, str(wanted))
    return array if device is None else _moved(array, get_device(device).name)


def run(
    describe: Callable[..., Call],
    inputs: dict[str, Any],
    *parameters: Any,
    out: Any = None,
    optional: Collection[str] = ("bias",),
    settings: Settings = STRICT,
    alpha: float = 1,
    beta: float = 0,
) -> Any:
    """Runs a pass to its end. The results are NumPy arrays if all the inputs are, or else out."""
    arrays = {
        name: view(value, name)
        for name, value in inputs.items()
        if value is not None or name not in optional
    }
    if out is not None:
        arrays["out"] = writable(out, "out")
    first = next(iter(arrays))
    device = arrays[first].device
    for name, array in arrays.items():
        if array.device != device:
            raise ValueError(f"{name}: is on {array.device}, but {first} is on {device}")
    layouts = {name: array._layout._replace(name=name) for name, array in arrays.items()}
    call = describe(*map(layouts.get, inputs), *parameters)
    if out is not None:
        call = call.into(layouts["out"])
    alignments = {name: sum(array._address) for name, array in arrays.items()}
    if isinstance(weight := inputs.get("weight"), PackedFilter):
        plan = weight._plan(call, alignments, settings)
    else:
        plan = call.plan(get_device(device), alignments, settings)

    recorder = recording.get()
    allocate = _empty if recorder is None else partial(StandIn, recorder=recorder)
    outputs = [allocate(layout, device) for layout in call.outputs]
    named = arrays | {output._layout.name: output for output in outputs}
    operands = [named[layout.name] if layout else None for layout in call.operands.values()]
    if recorder is None:
        addresses = [(0, 0) if array is None else array._address for array in operands]
        stream_of(device).run(plan, addresses, alpha, beta)
    else:
        recorder.add(plan, named, operands, alpha, beta)

    results: list[Any] = outputs if out is None else [out]
    plain = [
        one for one in inputs.values() if one is not None and not isinstance(one, PackedFilter)
    ]
    if out is None and recorder is None and are_numpy(plain):
        results = [_own_numpy(output) for output in outputs]
    result = results[0] if len(results) == 1 else tuple(results)
    _note(Ran(plan, operands, outputs, result) if results and (alpha, beta) == (1, 0) else None)
    return result


def are_numpy(values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, (np.ndarray, np.generic)) for value in values)


def _own_numpy(output: Array) -> np.ndarray[Any, Any]:
    try:
        dtype = np.dtype(output._layout.dtype)
    except TypeError:
        raise TypeError("dtype: NumPy has no bfloat16; pass a lamina.Array") from None
    strides = output.strides if output.size else None
    return np.ndarray(output.shape, dtype, output._owner, strides=strides)
