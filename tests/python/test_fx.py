"""Symbolic tracing with torch.fx."""

import copy
import inspect
import pickle

import pytest
import torch
from torch.fx import symbolic_trace
from torch.testing import assert_close

import lamina.torch
from lamina.torch import convert, fft, functional, nn, pack_filters
from lamina.torch.functional import conv2d, relu_
from support import EXAMPLES, example, output_and_gradients, public
from test_modules import MODULES, copies

TOOLS = ("allow_winograd", "clear_plan_cache", "convert", "load_t7", "pack_filters", "revert")
TOOLS += ("read_t7", "T7Object")
TOOLS += ("disable", "enable", "report")
FUNCTIONS = {
    name: function
    for name, function in (public(lamina.torch) | public(functional) | public(fft)).items()
    if callable(function) and name not in TOOLS
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_function_is_one_node(function):
    parameters = inspect.signature(function).parameters.values()
    required = sum(one.default is one.empty for one in parameters)
    graph = symbolic_trace(lambda x: function(*[x] * required)).graph
    assert [node.target for node in graph.nodes] == ["x", function, "output"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_traced_function_has_the_same_gradients(name, device):
    ours, stock, tensors = example(name, device, requires_grad=True)
    traced = symbolic_trace(lambda inputs: ours(*[inputs[i] for i in range(len(tensors))]))
    assert_close(
        output_and_gradients(lambda *inputs: traced(inputs), tensors),
        output_and_gradients(stock, tensors),
    )


@pytest.mark.parametrize(("name", "arguments", "options"), MODULES)
def test_a_traced_module_matches_the_stock_one(name, arguments, options):
    stock = torch.nn.Sequential(getattr(torch.nn, name)(*arguments, **options))
    traced = symbolic_trace(convert(copy.deepcopy(stock), force=True))
    x = torch.randn(2, 4, 9) if name.endswith("1d") else torch.randn(2, 4, 7, 6)
    for module in (traced, *copies(traced)):
        assert_close(module(x), stock(x))


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.down = torch.nn.Conv2d(3, 4, 3, stride=2, padding=1, bias=False)
        self.norm = torch.nn.BatchNorm2d(4, momentum=None)
        self.relu = torch.nn.ReLU(inplace=True)
        self.up = torch.nn.ConvTranspose2d(4, 3, 3, stride=2, padding=1)

    def forward(self, x):
        return x + self.up(self.relu(self.norm(self.down(x))), output_size=x.size())


@pytest.mark.parametrize("prepare", [lambda model: model, pack_filters])
def test_a_traced_network_trains_and_then_evaluates(prepare):
    stock = Network().double()
    traced = symbolic_trace(prepare(convert(copy.deepcopy(stock), force=True)))
    for size in (7, 8):
        x = torch.randn(2, 3, size, size, dtype=torch.float64)
        for model in (traced, stock):
            model.zero_grad()
            model(x).square().mean().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()
    assert_close(traced.state_dict(), stock.state_dict())
    assert_close(pickle.loads(pickle.dumps(traced)).eval()(x), stock.eval()(x))


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 2, 3, padding="same"),
        nn.LocallyConnected2d(4, 2, 5, 3),
        nn.ChannelMaxPool(2),
        nn.ResponseNorm(3),
        nn.ContrastNorm(3),
        nn.Upsample(7),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_a_layer_may_be_the_root(layer):
    x = torch.randn(2, 4, 5, 5)
    assert torch.equal(symbolic_trace(layer)(x), layer(x))


def test_only_the_weight_need_be_symbolic():
    x, w = torch.randn(1, 2, 4, 4), torch.randn(3, 2, 3, 3)
    assert_close(symbolic_trace(lambda w: relu_(conv2d(x, w)))(w), torch.conv2d(x, w).relu())
