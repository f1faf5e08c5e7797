"""The originals' recorded outputs, on every device."""

import json

import numpy as np
import pytest

from . import libraries, torch7


def cases(name):
    lines = (libraries.ROOT / "tests/golden" / name).read_text().splitlines()
    return [json.loads(line) for line in lines]


CCN2, TORCH7 = cases("ccn2.jsonl"), cases("torch7.jsonl")
LRN = [case for case in TORCH7 if case["module"] == "SpatialCrossMapLRN"]
CLNN = [case for case in TORCH7 if case not in LRN]
LRN_TOLERANCES = {"Cuda": 1e-5, "CudaDouble": 1e-12, "CudaHalf": 1e-2}


def generated(shape, j, seed):
    mixed = (np.arange(np.prod(shape)) * 2654435761 + (j + 1) * 40503 + seed * 97) % 2**32
    return ((mixed >> 8) / 2**23 - 1).reshape(shape)


def call(torch, function, scalars, tensors, kind="Cuda"):
    """Tensors that are not given start empty, and are added."""
    for c_type, name in torch7.find(function)[1]:
        if c_type.endswith("Tensor*") and name not in tensors:
            tensors[name] = torch.empty(kind)
    torch.call(function, **scalars, **tensors)
    return tensors


@pytest.mark.parametrize("case", CCN2, ids=lambda case: f"{case['function']}-{case['seed']}")
def test_ccn2(any_torch, case):
    torch, inputs = any_torch, case["inputs"]
    tensors = {
        name: torch.tensor(generated(recipe["shape"], recipe["j"], case["seed"]))
        for name, recipe in inputs.items()
        if "j" in recipe
    }
    for name, recipe in inputs.items():
        if "derived" in recipe:
            images = tensors["images"]
            mean = call(torch, "convLocalAvgPool", recipe["avg_pool_args"], {"images": images})
            tensors[name] = torch.tensor(images.numpy() - mean["target"].numpy())
    if forward := case.get("forward"):
        given = {theirs: tensors[ours] for theirs, ours in forward["tensors"].items()}
        made = call(torch, forward["function"], forward["args"], given)
        tensors |= {
            name: made[recipe["from_forward"]]
            for name, recipe in inputs.items()
            if "from_forward" in recipe
        }
    call(torch, case["function"], case["args"], tensors)

    for name, wanted in case["outputs"].items():
        got = tensors[name].numpy()
        assert list(got.shape) == wanted["shape"]
        places, values = np.transpose(wanted["samples"])
        tolerance = 5e-5 * max(1, abs(values).max())
        np.testing.assert_allclose(got.flat[places.astype(int)], values, rtol=0, atol=tolerance)
        assert abs(got).sum(dtype=float) == pytest.approx(wanted["sum_abs"], rel=5e-5)


def passes(case):
    trains = case["module"] == "SpatialConvolutionMM"
    names = ["updateOutput", "updateGradInput"] + ["accGradParameters"] * trains
    return [f"{case['module']}_{name}" for name in names]


def replay(torch, case, kind, tolerance):
    def array(entry):
        return np.array([float(value) for value in entry["data"]]).reshape(entry["shape"])

    tensors = {name: torch.tensor(array(entry), kind) for name, entry in case["inputs"].items()}
    for name in passes(case):
        call(torch, f"THNN_{kind}{name}", case["params"], tensors, kind)
    for name, entry in case["outputs"].items():
        wanted = array(entry)
        if name == "indices":
            torch7.assert_close(tensors[name], wanted.reshape(-1, *wanted.shape[-3:]), 0)
        else:
            torch7.assert_close(tensors[name], wanted, tolerance)


@pytest.mark.parametrize("case", CLNN, ids=lambda case: f"{case['module']}-{case['id']}")
def test_clnn(any_torch, case):
    replay(any_torch, case, "Cl", 1e-5)


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        pytest.param(case, kind, id=f"{kind}-{case['id']}")
        for case in LRN
        for kind in LRN_TOLERANCES
        if kind != "CudaHalf" or "half_exact" in case["tags"]
    ],
)
def test_lrn(any_torch, case, kind):
    replay(any_torch, case, kind, LRN_TOLERANCES[kind])


def test_the_cases_reach_every_function_of_the_originals():
    assert {case["function"] for case in CCN2} == set(libraries.declared("ccn2"))
    reached = {f"THNN_Cl{name}" for case in CLNN for name in passes(case)}
    assert len(reached) == 17 and reached < set(libraries.declared("THCLNN"))
    assert any("half_exact" in case["tags"] for case in LRN)
