"""What a suite hands to the harness."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

WORKLOADS = json.loads(Path(__file__).with_name("workloads.json").read_text())

# tf32 is float32 with TF32 products allowed, on both sides.
DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "tf32": torch.float32,
    "fp32": torch.float32,
    "fp64": torch.float64,
}
# The largest error allowed, relative to the largest value. Both sides' rounding counts towards it.
TOLERANCES = {"bf16": 2e-2, "fp16": 4e-3, "tf32": 4e-3, "fp32": 2e-4, "fp64": 1e-10}
# The error of a whole network is held to that of PyTorch, in the same precision.
MOST_TIMES_PYTORCHS_ERROR = 2
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

Form = Callable[[], Any]
Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """One row of a suite, in one type and layout."""

    suite: str
    row: Row
    type: str
    layout: str
    device: str
    recorded: bool  # take the peers' times from bench/recorded
    compile: bool  # count torch.compile among the peers

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def batch(self) -> int:
        return self.row["n"] if self.on_gpu else max(self.row["n"] // 16, 1)

    def memory_format(self, rank: int) -> torch.memory_format:
        if rank == 5 and self.layout == "nhwc":
            return torch.channels_last_3d
        return LAYOUTS[self.layout] if rank == 4 else torch.contiguous_format

    def random(self, *shape: int) -> Tensor:
        options: dict[str, Any] = {"device": self.device, "dtype": DTYPES[self.type]}
        tensor = torch.empty(shape, memory_format=self.memory_format(len(shape)), **options)
        tensor.as_strided([tensor.numel()], [1]).normal_()  # a CPU fills flat tensors much faster
        return tensor

    def __str__(self) -> str:
        return f"{self.suite} {self.row['name']} {self.type} {self.layout}"


@dataclass
class Contest:
    """One figure: Lamina against the fastest of the peer's forms."""

    op: str
    ours: Form
    peers: dict[str, Form]
    check: Callable[[], float]  # the error of our result
    flops: float = 0
    bytes: float = 0
    kind: str = ""  # of layer, for targets and titles that single one out
    kernel: str = ""
    tolerance_scale: float = 1  # for results that pass through many layers
    # What to run ahead, while other processes use the GPU too, if not just our form.
    ahead: list[Form] = field(default_factory=list)
    # Above 0, this many calls in a row are timed by the host's clock, without graphs or flushes.
    eager_calls: int = 0
    report_each_call: bool = False
    # Above 0, each form runs the job this many times and waits, and the host's clock times that.
    own_runs: int = 0
    peer_left_out: str = ""  # one that the rules count among this contest's peers
    check_runs_all: bool = False  # so no form needs another run to warm it up
    on_one_thread_too: bool = False
    separate_pools: bool = False  # a peer has threads of its own, which PyTorch's would hold up
    # Where memory has a target: the bytes of the operands and of the results.
    operand_bytes: int = 0
    result_bytes: int = 0
    # Our peak bytes and the peer's, where PyTorch's allocator does not see them.
    memory: Callable[[], tuple[int, int]] | None = None


@dataclass(frozen=True)
class Suite:
    rows: Callable[[bool], list[Row]]  # takes whether the device is a GPU
    contests: Callable[[Case], Iterator[Contest]]
    runs_ahead: bool = True  # not if the device has no room for many of its cases at once
    compiles_peers: bool = False  # with torch.compile
    worst_first: bool = False  # a run ends with a list of its worst figures
    strict_products: bool = False  # tf32 serves convolutions alone, as by default in PyTorch


def error_between(results: Any, references: Any) -> float:
    """The largest difference, relative to the largest value of its tensor."""
    if isinstance(results, Tensor):
        results, references = [results], [references]
    errors = [
        (difference / reference.abs().max()).where(difference != 0, 0)
        for result, reference in zip(results, references, strict=True)
        for difference in [(widened(result) - reference).abs_().max()]
    ]
    return torch.stack(errors).max().item()


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def layer_contests(
    case: Case,
    name: str,
    ours: Callable[..., Tensor],
    peers: dict[str, Callable[..., Tensor]],
    inputs: list[Tensor],
    output_shape: tuple[int, ...],
) -> tuple[Contest, Contest]:
    """A layer's forward pass, and both passes through autograd.

    The first peer is the one that is compiled. It is also the reference, on row-major tensors of at
    least float32: for channels-last ones, some of PyTorch's pooling and norms give wrong gradients.
    """
    first = next(iter(peers.values()))
    if case.compile:
        peers = {**peers, "torch.compile": torch.compile(first, dynamic=False)}
    grad = case.random(*output_shape)

    def for_reference(tensor: Tensor) -> Tensor:
        return widened(tensor).contiguous()

    def forward(function: Callable[..., Tensor], tensors: list[Tensor]) -> Form:
        return lambda: function(*tensors)

    def both(function: Callable[..., Tensor], tensors: list[Tensor]) -> Form:
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        cast = grad if tensors is inputs else for_reference(grad)
        return lambda: torch.autograd.grad(function(*leaves), leaves, cast)

    def contest(op: str, bind: Callable[..., Form]) -> Contest:
        form = bind(ours, inputs)
        forms = {peer: bind(function, inputs) for peer, function in peers.items()}
        return Contest(
            f"{name} {op}".strip(),
            form,
            forms,
            lambda: error_between(form(), bind(first, [*map(for_reference, inputs)])()),
            ahead=[form, forms["torch.compile"]] if case.compile else [],
            peer_left_out="" if case.compile else "torch.compile",
        )

    return contest("forward", forward), contest("forward+backward", both)
