"""Lamina through OpenCL, against the same passes through CUDA on the same card, or against CLBlast.

PyTorch has no OpenCL. So the passes that a layer makes are recorded on meta tensors, and then
planned, checked and timed alike on both of Lamina's devices.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import lamina
from bench.contest import DTYPES, LAYOUTS, WORKLOADS, Case, Contest, Row, Suite, error_between
from bench.peers import clblast
from bench.suites import conv, maps, norms
from lamina import _array
from lamina._devices import get_device
from lamina.torch import functional
from lamina.torch._launch import Pass
from lamina.torch._operators.registry import PASSES
from lamina.torch._tensors import layout_of

_RUNS = 10  # in a row, so that waiting for the last costs little
_LONG_FLOPS = 1e11  # a pass that is run only twice
_RANDOM_ELEMENTS = 1 << 22


class _Step(NamedTuple):
    kernel: Pass
    arguments: tuple[Any, ...]
    results: tuple[Tensor, ...]


class _Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[_Step] = []

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = operator(*args, **(kwargs or {}))
        if operator.namespace == "lamina":
            many = results if isinstance(results, tuple) else (results,)
            self.steps.append(_Step(PASSES[operator.name().removeprefix("lamina::")], args, many))
        return results


class _Replay:
    def __init__(self, steps: list[_Step], device: str) -> None:
        self._device = get_device(device).name  # with its index
        self._arrays: dict[int, lamina.Array] = {}
        self._steps = []
        for kernel, arguments, results in steps:
            call = kernel.describe(*arguments)
            inputs = zip(kernel.tensors, arguments, strict=False)
            arrays = {name: self._array(one, True) for name, one in inputs if one is not None}
            for output, result in zip(call.outputs, results, strict=True):
                arrays[output.name] = self._array(result, False)
            places = [
                arrays[one.name]._address if one else (0, 0) for one in call.operands.values()
            ]
            self._steps.append((call.plan(get_device(device), {}), places))
            self._last = arrays[call.outputs[0].name]

    def _array(self, tensor: Tensor, is_input: bool) -> lamina.Array:
        """An input that no pass has made is random. A large one repeats one image."""
        key = tensor.untyped_storage()._cdata
        if key not in self._arrays:
            array = self._arrays[key] = _array._empty(layout_of(tensor, "array"), self._device)
            if is_input:
                random = np.random.default_rng(len(self._arrays))
                shape = tensor.shape if tensor.numel() <= _RANDOM_ELEMENTS else tensor.shape[-3:]
                values = random.standard_normal(shape, np.float32)
                lamina.copy(lamina.asarray(values, device=self._device), out=array)
        return self._arrays[key]

    def kernels(self) -> str:
        return " ".join(plan.name for plan, _ in self._steps)

    def run(self, count: int) -> None:
        _array.stream_of(self._device).repeat(self._steps, count)

    def result(self) -> Tensor:
        self.run(1)
        return torch.from_numpy(lamina.sum(self._last, 0).numpy())


class _Clblast(_Replay):
    """Has the arrays of one forward convolution, and runs CLBlast's on them."""

    def __init__(self, steps: list[_Step], device: str, row: Row) -> None:
        super().__init__(steps, device)
        self._row = row

    def run(self, count: int) -> None:
        stream = _array.stream_of(self._device)
        x, w, y = (array._address[0] for array in self._arrays.values())
        for _ in range(count):
            clblast.convolve(stream.native, self._row, x, w, y)
        stream.synchronize()


def _twin(device: str) -> str | None:
    """The OpenCL device that is the same card."""
    card = "" if device == "cpu" else torch.cuda.get_device_name()
    names = (name for name in lamina.devices() if name.startswith("opencl"))
    return next((name for name in names if card in get_device(name).description), None)


def _if_twinned(rows: list[Row]) -> Callable[[bool], list[Row]]:
    return lambda on_gpu: rows if on_gpu and _twin("cuda") else []


def _empty(case: Case, *shape: int) -> Tensor:
    layout = LAYOUTS[case.layout]
    return torch.empty(shape, memory_format=layout, dtype=DTYPES[case.type], device="meta")


def _contest(
    case: Case, op: str, steps: list[_Step], size: int, flops: int = 0, by_clblast: bool = False
) -> Contest:
    twin, runs = str(_twin(case.device)), 2 if by_clblast or flops > _LONG_FLOPS else _RUNS
    ours = _Replay(steps, twin)
    peer = _Clblast(steps, twin, case.row) if by_clblast else _Replay(steps, case.device)

    def check() -> float:
        return error_between(ours.result(), peer.result())

    return Contest(
        op,
        partial(ours.run, runs),
        {"CLBlast" if by_clblast else "Lamina on CUDA": partial(peer.run, runs)},
        check,
        flops=flops,
        bytes=size,
        kernel=ours.kernels(),
        ahead=[check],
        own_runs=runs,
        check_runs_all=True,
    )


def _maps(case: Case) -> Iterator[Contest]:
    name, x = case.row["map"], _empty(case, *maps.shape_of(case))
    layer, inputs = maps.layer(name, functional, x)
    with _Recording() as forward:
        y = layer(*inputs)
    with _Recording() as both:
        leaves = [one.requires_grad_() for one in inputs]
        torch.autograd.grad(layer(*leaves), leaves, _empty(case, *y.shape))

    recordings = {"forward": forward, "forward+backward": both}
    for op, size in zip(recordings, maps.floor_bytes(name, x, y), strict=True):
        yield _contest(case, f"{name} {op}", recordings[op].steps, size)


def _norms(case: Case) -> Iterator[Contest]:
    row, images = case.row, _empty(case, *norms.shape_of(case))
    x, dy = (norms.as_normalised(row, one) for one in (images, torch.empty_like(images)))
    inputs = x, *norms.parameters(images)
    arguments = norms.forward_arguments(row, *inputs)
    forward = _Step(norms.FORWARD, arguments, norms.FORWARD.fake(*arguments))
    arguments = norms.backward_arguments(row, dy, *inputs, *forward.results[1:3])
    backward = _Step(norms.BACKWARD, arguments, norms.BACKWARD.fake(*arguments))

    passes = {"forward": [forward], "forward+backward": [forward, backward]}
    for (op, steps), size in zip(passes.items(), norms.floor_bytes(row, x), strict=True):
        yield _contest(case, op, steps, size)


def _convolutions(case: Case, by_clblast: bool = False) -> Iterator[Contest]:
    row, side = case.row, conv.output_size(case.row)
    x = _empty(case, row["n"], row["c"], row["hw"], row["hw"])
    w = _empty(case, row["k"], row["c"] // row.get("groups", 1), row["r"], row["r"])
    dy = _empty(case, row["n"], row["k"], side, side)
    size, flops = x.nbytes + w.nbytes + dy.nbytes, 2 * dy.numel() * w[0].numel()
    for op, values in conv.arguments(row, x, w, dy).items():
        if not by_clblast or (op, case.type, case.layout) == ("forward", "fp32", "nchw"):
            step = _Step(conv.PASSES[op], values, (conv.PASSES[op].fake(*values),))
            yield _contest(case, op, [step], size, flops, by_clblast)


_DEPTHWISE = [
    row for row in WORKLOADS["conv_grouped"] if row["groups"] == row["c"] and row["r"] <= 7
]

MAPS = Suite(_if_twinned(maps.rows(WORKLOADS["maps"])), _maps)
NORMS = Suite(_if_twinned(WORKLOADS["norms"]), _norms)
DENSE = Suite(_if_twinned(WORKLOADS["conv_dense"]), _convolutions)
DEPTHWISE = Suite(_if_twinned(_DEPTHWISE), _convolutions)
CLBLAST = Suite(
    lambda on_gpu: DENSE.rows(on_gpu) if clblast.library() else [],
    partial(_convolutions, by_clblast=True),
)
