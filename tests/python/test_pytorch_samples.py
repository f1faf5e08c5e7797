"""PyTorch's own samples, on each function and module of ours that has a namesake there.

`make test` takes a seeded slice of them, and `make check-pytorch` all.
"""

import copy
import logging
import random
from functools import partial
from unittest import mock

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only

import lamina.torch
from lamina.torch import fft, functional, nn
from support import public

with mock.patch("torch.backends.disable_global_flags"):  # or no other test could set one
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

pytestmark = [pytest.mark.hands_over, pytest.mark.filterwarnings("ignore")]

FUNCTIONS = (
    public(lamina.torch)
    | public(functional)
    | {f"nn.functional.{name}": one for name, one in public(functional).items()}
    | {f"fft.{name}": one for name, one in public(fft).items()}
    | dict(pow=lamina.torch.power, sgn=lamina.torch.sign, conj_physical=lamina.torch.conj)
)
OPERATIONS = {
    op.formatted_name: (op, FUNCTIONS[name])
    for op in op_db
    for name in [op.name, *(alias.name for alias in op.aliases)]
    if name in FUNCTIONS
}
MODULES = {
    (info.name, training): info
    for info in module_db
    for training in {True, not info.train_and_eval_differ}
    if info.name.removeprefix("nn.") in nn.__all__
}
# Lamina has no kernel for these, so PyTorch takes all their samples.
ALL_HANDED_OVER = ("rounding", "bicubic", "area", "nuc", "complex")


def on_the_cpu(stock):
    def call(*arguments, **options):
        return stock(*each_tensor(torch.Tensor.cpu, arguments), **options).cuda()

    return call


def exact_hardsigmoid(_):
    def call(x, inplace=False):
        y = torch.nn.functional.relu6(x + 3) / 6
        return x.copy_(y) if inplace else y

    return call


def by_its_channels_last_kernel(stock):
    def call(x, *arguments, **options):
        y = stock(x, *arguments, **options)
        if x.dtype != torch.float32 or options.get("antialias"):
            return y
        wide = x.repeat(1, 4, 1, 1).contiguous(memory_format=torch.channels_last)
        return torch.empty_like(y).copy_(stock(wide, *arguments, **options)[:, : x.shape[1]])

    return call


# Where PyTorch's float64 result cannot settle a difference, and what gives the right function.
WRONG_IN_PYTORCH = {
    # The gradient of padded channels-last images differs from that of contiguous ones.
    ("nn_functional_avg_pool1d", "cuda"): on_the_cpu,
    ("nn_functional_avg_pool2d", "cuda"): on_the_cpu,
    ("nn.AvgPool1d", "cuda"): on_the_cpu,
    ("nn.AvgPool2d", "cuda"): on_the_cpu,
    # The factor of 1/6 is rounded to float32.
    ("nn_functional_hardswish", "cuda"): on_the_cpu,
    ("nn.Hardswish", "cuda"): on_the_cpu,
    ("nn_functional_hardsigmoid", "cuda"): exact_hardsigmoid,
    ("nn_functional_hardsigmoid", "cpu"): exact_hardsigmoid,
    # Its planar kernel rounds a coordinate twice. Its other one rounds once, as ours do.
    ("nn_functional_interpolate_bilinear", "cpu"): by_its_channels_last_kernel,
}


def is_complex_and_huge(x):
    return x.is_complex() and not (x.abs() < 1e10).all()


# Extreme inputs on which PyTorch is wrong, or its own kernels disagree. They are left out.
BEYOND_PYTORCH = {
    # It multiplies by alpha even if that is 1, which makes NaN of the part beside an infinity.
    **dict.fromkeys(("add", "sub"), is_complex_and_huge),
    # Which parts of an overflow are NaN depends on the order of the products. Its 0 ** 0 is NaN.
    "mul": is_complex_and_huge,
    "pow": lambda x: x.is_complex() and not ((x != 0) & (x.abs() < 30)).all(),
    # At NaN, its eager and compiled gradients differ. The exact hardsigmoid is made of relu6.
    **dict.fromkeys(
        ("nn_functional_elu", "nn_functional_relu6", "nn_functional_hardsigmoid"),
        lambda x: x.isnan().any(),
    ),
    # Its second derivative at 0 is NaN, though its first is 0.
    **dict.fromkeys(("sgn", "angle"), lambda x: x.is_complex() and not widest(x).all()),
    # Its gradient has the wrong sign for a negative modulus, and is 0 for a modulus of 0.
    "polar": lambda x: (x <= 0).any(),
}

# A rounding or two of each type, relative to the largest finite value of a result.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 1e-5, torch.float64: 1e-11}


def each_tensor(function, tree):
    return tree_map_only(torch.Tensor, function, tree)


def is_inexact(value):
    return torch.is_tensor(value) and (value.is_floating_point() or value.is_complex())


def widest(tensor):
    if not is_inexact(tensor):
        return tensor
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def twin(tensor):
    """A new leaf with the same values and strides."""
    memory = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    memory.set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )
    memory = memory.conj() if tensor.is_conj() else memory
    return memory.requires_grad_(tensor.requires_grad)


def reordered(order, tensor):
    """The same values, with the axes in another order in memory."""
    if tensor.dim() < 2:
        return tensor
    axes = order(list(range(tensor.dim())))
    result = torch.empty_permuted(tensor.shape, axes, dtype=tensor.dtype, device=tensor.device)
    return result.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


CHANNELS_LAST = partial(reordered, lambda axes: [0, *axes[2:], 1])
TRANSPOSED = partial(reordered, lambda axes: [*axes[:-2], axes[-1], axes[-2]])


def pattern(like):
    """Values that every type holds exactly."""
    steps = torch.arange(like.numel(), device=like.device).view(like.shape)
    values = (steps % 7 - 2) / 4
    return (values + 1j * (steps % 3 - 1) if like.is_complex() else values).to(like.dtype)


def gradients(outputs, leaves):
    outputs = [one for one in outputs if one.requires_grad]
    if not outputs or not leaves:
        return [torch.zeros_like(one) for one in leaves]
    weights = [pattern(one) for one in outputs]
    return torch.autograd.grad(outputs, leaves, weights, create_graph=True, materialize_grads=True)


def run(function, call, derivatives):
    """The results, the arguments afterwards, and that many orders of gradients."""
    arguments, options = call = each_tensor(twin, call)
    tensors = [one for one in tree_leaves(call) if torch.is_tensor(one)]
    leaves = [one for one in tensors if one.requires_grad]
    outputs = tree_leaves(function(*arguments, **options))
    found = {"result": outputs, "argument": tensors}
    for order in range(derivatives if leaves else 0):
        outputs = found[f"gradient {order + 1}"] = gradients(outputs, leaves)
    return found


def run_forward_mode(function, call):
    def dual(tensor):
        primal = twin(tensor).detach().contiguous()
        return forward_ad.make_dual(primal, pattern(primal)) if tensor.requires_grad else primal

    with forward_ad.dual_level():
        arguments, options = each_tensor(dual, call)
        outputs = map(forward_ad.unpack_dual, tree_leaves(function(*arguments, **options)))
        return {"tangent": [torch.zeros_like(y) if dy is None else dy for y, dy in outputs]}


def are_near(ours, theirs, dtype):
    """Element by element. Values that are not finite must be the same."""
    if not is_inexact(ours):
        return ours == theirs
    parts = [widest(one.detach()).resolve_conj() for one in (ours, theirs.to(ours.dtype))]
    ours, theirs = (
        torch.view_as_real(one) if one.is_complex() else one[..., None] for one in parts
    )
    finite = theirs[theirs.isfinite()].abs()
    scale = max(finite.max().item(), 1) if finite.numel() else 1
    tolerance = TOLERANCES[dtype.to_real()] * scale
    return torch.isclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True).all(-1)


def check_layout(ours, theirs):
    """Only the two usual orders are promised."""
    orders = torch.contiguous_format, torch.channels_last, torch.channels_last_3d
    if not any(theirs.is_contiguous(memory_format=order) for order in orders):
        return
    steps = [
        [one.stride(i) for i in range(one.dim()) if one.shape[i] > 1] for one in (ours, theirs)
    ]
    assert not ours.numel() or steps[0] == steps[1], f"strides {steps[0]}, not {steps[1]}"


def compare(runner, ours, stock, call):
    """Where the two differ by more than rounding, ours must have PyTorch's float64 result."""
    try:
        expected = runner(stock, call)
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    found, exact = runner(ours, call), None
    types = [one.dtype.to_real() for one in tree_leaves((call, expected)) if is_inexact(one)]
    coarsest = max(types, key=TOLERANCES.get, default=torch.float32)
    for kind in expected:
        for place, (a, b) in enumerate(zip(found[kind], expected[kind], strict=True)):
            # Lamina's complex results have at least 64 bits.
            wanted = torch.complex64 if b.is_complex() and a.itemsize == 8 > b.itemsize else b.dtype
            assert (a.shape, a.dtype, a.device) == (b.shape, wanted, b.device), kind
            if kind == "result":
                check_layout(a, b)
            near = are_near(a, b, coarsest)
            if not near.all():
                exact = exact or runner(stock, each_tensor(widest_leaf, call))
                near |= are_near(a, exact[kind][place], coarsest)
            assert near.all(), f"{kind} {place}: {a[~near][:4]}, not {b[~near][:4]}"
    return True


def widest_leaf(tensor):
    return widest(tensor.detach()).requires_grad_(tensor.requires_grad)


def under_autocast(function, device):
    def call(*arguments, **options):
        with torch.autocast(device, torch.bfloat16):
            return function(*arguments, **options)

    return call


def compiled(function):
    def call(*arguments, **options):
        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, backend="aot_eager")(*arguments, **options)

    return call


def trials(name, ours, stock, call, dtype, device):
    """Each way to run a sample: its name, and the arguments of `compare`."""
    pytorchs, stock = stock, WRONG_IN_PYTORCH.get((name, device), lambda same: same)(stock)
    derivatives = 2 if dtype in (torch.float64, torch.complex128) else 1
    for order in range(derivatives, -1, -1):  # as far as PyTorch goes
        plain = partial(run, derivatives=order)
        if compare(plain, stock, stock, call):
            break
    yield "as given", (plain, ours, stock, call)
    if dtype in (torch.float32, torch.complex64):
        for way, layout in [("channels-last", CHANNELS_LAST), ("transposed", TRANSPOSED)]:
            yield way, (plain, ours, stock, each_tensor(layout, call))
    if dtype in (torch.float32, torch.bfloat16):
        yield "autocast", (plain, under_autocast(ours, device), under_autocast(stock, device), call)
    if dtype in (torch.float64, torch.complex128):
        yield "forward mode", (run_forward_mode, ours, pytorchs, call)  # which ours hands over


class Tally:
    def __init__(self, caplog):
        caplog.set_level(logging.DEBUG, "lamina")
        self.log, self.agreed, self.on_lamina, self.failures = caplog, 0, 0, []

    def add(self, name, *trial):
        self.log.clear()
        try:
            ran = compare(*trial)
        except Exception as error:
            call = each_tensor(lambda one: f"{one.dtype}{list(one.shape)}", trial[-1])
            self.failures.append(f"{name}, {call}: {type(error).__name__}: {str(error)[:300]}")
            return
        refusals = self.refusals()
        if ran and name == "as given" and refusals and not self.refuses_fakes(*trial[1:]):
            self.failures.append(f"only a planner refuses it: {refusals[0]}")
            return
        self.agreed += ran
        self.on_lamina += ran and not refusals

    def refusals(self):
        return [one.getMessage() for one in self.log.records if one.name == "lamina"]

    def refuses_fakes(self, ours, stock, call):
        """The compiler has to learn of a refusal from tensors that have no data."""
        self.log.clear()
        with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.no_grad():
            try:
                arguments, options = each_tensor(mode.from_tensor, call)
                stock(*arguments, **options)
            except Exception:  # then PyTorch cannot compile it either
                return True
            ours(*arguments, **options)
        return bool(self.refusals())

    def check(self, name):
        total = self.agreed + len(self.failures)
        print(f"\n{name}: {self.agreed} of {total} agree, {self.on_lamina} on Lamina's kernels")
        assert not self.failures, "\n".join(self.failures[:: len(self.failures) // 12 + 1])
        if total == 0:
            pytest.skip("PyTorch runs none of its own samples on this device")
        assert self.on_lamina > 0 or name.endswith(ALL_HANDED_OVER)


def some(items, count):
    if count is None:
        return items  # one at a time, as some are large
    items = list(items)
    return random.Random(0).sample(items, min(count, len(items)))


def stock_of(op):
    """PyTorch's transforms leave their axes in whichever order suits it. Ours are row-major."""
    if not op.name.startswith("fft"):
        return op.op
    return lambda *arguments, **options: op.op(*arguments, **options).contiguous()


def calls_of(op, device, extreme=False):
    samples = op.reference_inputs if extreme else op.sample_inputs
    for dtype in sorted(op.supported_dtypes(device), key=str):
        differentiable = dtype in op.supported_backward_dtypes(device)
        if extreme and op.name == "addcmul":  # it would ask for the gradients of integers
            differentiable = False
        for sample in samples(device, dtype, requires_grad=differentiable):
            operands = [sample.input] if op.name == "polar" else [sample.input, *sample.args]
            is_beyond = BEYOND_PYTORCH.get(op.formatted_name, lambda _: False)
            if not any(is_beyond(one) for one in operands if torch.is_tensor(one)):
                yield dtype, ((sample.input, *sample.args), sample.kwargs)


def extent(count):
    return pytest.mark.parametrize(
        "count",
        [pytest.param(count, id="slice"), pytest.param(None, id="all", marks=pytest.mark.release)],
    )


@extent(24)
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_function(name, count, device, caplog):
    (op, ours), tally = OPERATIONS[name], Tally(caplog)
    for dtype, call in some(calls_of(op, device, extreme=count is None), count):
        for way, trial in trials(name, ours, stock_of(op), call, dtype, device):
            tally.add(way, *trial)
    tally.check(name)


@pytest.mark.release
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_compiled_function(name, device, caplog):
    (op, ours), tally = OPERATIONS[name], Tally(caplog)
    calls = list(calls_of(op, device))
    for _, call in some(calls, 4) + some([one for one in calls if one[0] == torch.float32], 2):
        pair = compiled(ours), compiled(stock_of(op))
        tally.add("compiled", partial(run, derivatives=0), *pair, call)
    tally.check(name)


def with_state(module):
    """The module as a function, whose first argument is its parameters and buffers."""

    def call(state, *arguments, **options):
        return torch.func.functional_call(module, state, arguments, options)

    return call


@extent(6)
@pytest.mark.parametrize(("name", "training"), MODULES)
def test_a_module(name, training, count, device, caplog):
    info, tally = MODULES[name, training], Tally(caplog)
    for dtype in info.dtypes:
        samples = info.module_inputs_func(info, device, dtype, True, training)
        for sample in some(samples, count):
            made, given = sample.constructor_input, sample.forward_input
            stock = info.module_cls(*made.args, **made.kwargs).to(device, dtype).train(training)
            ours = copy.deepcopy(stock)
            ours.__class__ = getattr(nn, type(stock).__name__)
            call = (stock.state_dict(keep_vars=True), *given.args), given.kwargs
            for way, trial in trials(
                name, with_state(ours), with_state(stock), call, dtype, device
            ):
                tally.add(way, *trial)
    tally.check(name)
