"""What users saved with an earlier release still opens, and gives the same results.

Never write these files again: a new format gets a new folder.
"""

import pytest
import torch
from torch.testing import assert_close

import lamina.torch
from support import ROOT

STORED = ROOT / "tests/stored/pytorch-1"
RESULTS = torch.load(STORED / "results.pt")


def load(name):
    return torch.load(STORED / f"{name}.pt", weights_only=False)


@pytest.mark.parametrize("name", ["converted", "packed", "traced", "from_t7"])
def test_a_pickled_model(name, device):
    model, (x, expected) = load(name).to(device), RESULTS[name]
    y = model(x.to(device))
    assert_close(y.cpu(), expected)
    y.sum().backward()
    assert all(one.grad is not None for one in model.parameters())


def test_a_state_dict():
    model, (x, expected) = load("converted"), RESULTS["converted"]
    for tensor in model.state_dict().values():
        tensor.zero_()
    model.load_state_dict(torch.load(STORED / "state_dict.pt"))
    assert_close(model(x), expected)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="PyTorch 2.16 exported this program")
def test_an_exported_program():
    program, (x, expected) = torch.export.load(STORED / "exported.pt2"), RESULTS["exported"]
    assert torch.ops.lamina.conv.default in {node.target for node in program.graph.nodes}
    assert_close(program.module()(x), expected, rtol=1e-4, atol=1e-4)


def test_the_stored_layers_are_laminas():
    assert all(
        isinstance(load(name)[0], lamina.torch.nn.Conv2d) for name in ("converted", "packed")
    )
