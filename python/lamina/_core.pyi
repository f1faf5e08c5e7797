from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

_Address: TypeAlias = tuple[int, int]
_Operand: TypeAlias = tuple[str, int, Sequence[int], Sequence[int], int]
_Planner: TypeAlias = Callable[[Device, dict[str, Any], Sequence[_Operand | None]], Plan]
_Exporter: TypeAlias = Callable[
    [object, int, Sequence[int], Sequence[int], tuple[int, int], tuple[int, int]], Any
]

FLOAT32: int
FLOAT64: int
FLOAT16: int
BFLOAT16: int
COMPLEX64: int
COMPLEX128: int
UINT8: int
INT32: int
INT64: int
MAX_RANK: int
ACTIVATION_RELU: int
POOL_AVERAGE: int
POOL_AVERAGE_UNPADDED: int
POOL_MAX_OF_NUMBERS: int
POOL_IMAGE: int
POOL_CHANNELS: int
TIES_FIRST: int
TIES_ALL: int
ROUND_FLOOR: int
ROUND_CEIL: int
ROUND_EXPLICIT: int
ROUND_ADAPTIVE: int
RESIZE_NEAREST: int
RESIZE_BILINEAR: int
GRID_DEFAULT: int
GRID_ALIGN_CORNERS: int
GRID_EXACT: int
GRID_CENTERED: int
LRN_EXTRA_BELOW: int
LRN_EXTRA_ABOVE: int
LRN_BLOCKED: int
REDUCE_NORM: int
NORM_BACKWARD: int
NORM_ORTHO: int
NORM_FORWARD: int
FILL: int
COPY: int
RELU: int
RELU_BACKWARD: int
ELU: int
ELU_BACKWARD: int
ELU_BACKWARD_FROM_OUTPUT: int
TANH: int
TANH_BACKWARD: int
BATCH_NORM: int
INSTANCE_NORM: int
GROUP_NORM: int
LAYER_NORM: int
RMS_NORM: int
BACKWARD: int
ACTIVATIONS: dict[str, int]
ABS_BACKWARD: int
ABS: int
ABS_SQUARED: int
ANGLE: int
REAL: int
IMAG: int
CONJ: int
SIGN: int
ADD: int
SUBTRACT: int
MULTIPLY: int
DIVIDE: int
POWER: int
POLAR: int
WITH_REAL: int
WITH_IMAG: int
ADD_SCALED: int
ADDCMUL: int
ADDCDIV: int
MASKED_FILL: int
DISPATCHER: int

conv_forward: _Planner
conv_backward_data: _Planner
conv_backward_filter: _Planner
fused_conv_forward: _Planner
fused_conv_backward_data: _Planner
fused_conv_transposed_forward: _Planner
fused_conv_transposed_backward_data: _Planner
linear_forward: _Planner
linear_backward_data: _Planner
linear_backward_filter: _Planner
pool_forward: _Planner
pool_backward: _Planner
pool_backward_by_value: _Planner
lrn_forward: _Planner
lrn_backward: _Planner
softmax_forward: _Planner
softmax_backward: _Planner
nll_loss_forward: _Planner
nll_loss_backward: _Planner
elementwise: _Planner
reduce: _Planner
resize_forward: _Planner
resize_backward: _Planner
response_norm_forward: _Planner
response_norm_backward: _Planner
response_norm_backward_from_output: _Planner
norm_forward: _Planner
norm_backward: _Planner
dot: _Planner
fft: _Planner
fftshift: _Planner
filter2_forward: _Planner
filter2_backward_filter: _Planner
rfft_forward: _Planner
rfft_backward: _Planner
rfilter2_forward: _Planner
rfilter2_backward_filter: _Planner
fft_conv_forward: _Planner
fft_conv_backward_data: _Planner
fft_conv_backward_filter: _Planner
sense_normal: _Planner
gather_patches: _Planner
scatter_patches: _Planner
patches_backward_probe: _Planner
project_modulus2_forward: _Planner
project_modulus2_backward: _Planner

export_writable: _Exporter
export_read_only: _Exporter

class Device:
    name: str
    description: str
    def __init__(self, name: str, /) -> None: ...

class Buffer:
    address: _Address
    def __init__(self, device: Device, size: int, /) -> None: ...

class Plan:
    name: str
    cache_share: float
    workspace_bytes: int

class Stream:
    native: int
    def __init__(self, device: Device, /) -> None: ...
    def synchronize(self) -> None: ...
    def upload(self, destination: _Address, source: int, size: int, /) -> None: ...
    def download(self, destination: int, source: _Address, size: int, /) -> None: ...
    def repeat(self, steps: Sequence[tuple[Plan, Sequence[_Address]]], count: int, /) -> None: ...
    def run(
        self, plan: Plan, operands: Sequence[_Address], alpha: float, beta: float, /
    ) -> None: ...

class PlanList:
    workspace_bytes: int
    def __init__(
        self,
        steps: Sequence[tuple[Plan, Sequence[tuple[int, int]], float, float]],
        brought: int,
        fixed: Sequence[_Address],
        /,
    ) -> None: ...
    def run(
        self, stream: Stream, brought: Sequence[_Address], workspace: _Address | None = None, /
    ) -> None: ...

def ask_for_huge_pages(start: int, bytes: int, /) -> None: ...

class Imported:
    writable: bool
    data: int
    shape: list[int]
    strides: list[int]
    type: tuple[int, int]

class Torch:
    allow_winograd: bool
    def __init__(self, torch: ModuleType, /) -> None: ...
    def route(self, arguments: tuple[Any, ...], /) -> int: ...

class Recipe:
    def __init__(
        self,
        device: Device,
        plan: Plan,
        allocators: Sequence[Callable[[], Any]],
        outputs: int,
        sources: Sequence[int],
        /,
    ) -> None: ...

class Repeater:
    def __init__(
        self,
        numpy_array: type,
        numpy_scalar: type,
        describe: Callable[[Any], Any],
        stream_of: Callable[[str], Stream],
        /,
    ) -> None: ...
    def repeat(self, positional: Any, keywords: dict[str, Any], /) -> Any: ...
    def remember(self, key: bytes, recipe: Recipe, returned: int | None, /) -> None: ...
    def forget_recipes(self) -> None: ...

class Launcher:
    def __init__(
        self,
        torch: Torch,
        prepare: Callable[..., Recipe],
        precision: Callable[[], str],
        operands: int,
        /,
    ) -> None: ...
    def launch(self, arguments: tuple[Any, ...], /) -> Any: ...
    def launch_for_graph(self, arguments: tuple[Any, ...], /) -> Any: ...
    def launch_or_route(self, arguments: tuple[Any, ...], grad_enabled: bool, /) -> Any: ...
    def forget_recipes(self) -> None: ...

def version() -> str: ...
def devices() -> list[Device]: ...
def device_report() -> str: ...
def clear_plan_cache() -> None: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def import_capsule(capsule: object, /) -> Imported: ...
def mark_as_copy(capsule: object, /) -> None: ...
def use_torch_threads() -> bool: ...
def use_own_threads() -> None: ...
