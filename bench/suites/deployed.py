"""Inference on a CPU: a frozen network against its export in ONNX Runtime and OpenVINO."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module

import lamina.torch
from bench import machine, models
from bench.contest import DTYPES, MOST_TIMES_PYTORCHS_ERROR, TOLERANCES, Case, Contest, Form, Suite
from bench.peers import runtimes
from bench.timing import resident_bytes


@torch.no_grad()
def _times_pytorchs_error(network: Module, images: Tensor, ours: Form) -> float:
    """On the first, middle and last images, since float64 is slow."""
    some = sorted({0, len(images) // 2, len(images) - 1})
    right = copy.deepcopy(network).double()(images[some].double())
    rounding = right.norm() * torch.finfo(images.dtype).eps  # which PyTorch may escape by luck
    theirs = torch.maximum((network(images[some]) - right).norm(), rounding)
    return ((ours()[some] - right).norm() / theirs).item()


def _release_packed_filters() -> None:
    """And the workspace. What another thread has allocated goes back to the system only as it is
    freed, and would otherwise serve again without being counted."""
    machine.keep_freed_memory(False)
    lamina.torch.clear_plan_cache()
    machine.keep_freed_memory()


def _contests(case: Case) -> Iterator[Contest]:
    network = models.build(case.row["source"]).eval()
    models.expose_layers(network)
    images = case.random(case.batch, *case.row["image"])
    starters = runtimes.starters(network, images.float(), case.type)
    if not starters:
        return
    network.to(DTYPES[case.type])
    frozen = torch.compile(network, backend="lamina", options={"freezing": True}, dynamic=False)
    ours = partial(torch.no_grad()(frozen), images)

    def memory() -> tuple[int, int]:
        _release_packed_filters()
        our_bytes, theirs = resident_bytes(lambda: ours), starters.get("onnxruntime")
        _release_packed_filters()
        return our_bytes, resident_bytes(theirs) if theirs else 0

    yield Contest(
        "step",
        ours,
        {name: start() for name, start in starters.items()},
        partial(_times_pytorchs_error, network, images, ours),
        tolerance_scale=MOST_TIMES_PYTORCHS_ERROR / TOLERANCES[case.type],
        peer_left_out="" if "openvino" in starters else "OpenVINO",
        separate_pools=True,
        memory=memory,
    )


SUITE = Suite(lambda _: models.DEPLOYED, _contests)
SAMPLE = Suite(lambda _: models.deployed_sample(), _contests)
