"""The back end with `freezing`: constant weights, and lists of plans on a CPU."""

import copy
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from compiled import (
    FAMILIES,
    WIRINGS,
    RandomGraph,
    Wired,
    check,
    randomise,
    two_blocks,
)

pytestmark = [pytest.mark.hands_over, pytest.mark.usefixtures("fresh_compiler")]


@pytest.mark.parametrize("as_option", [True, False], ids=["option", "global setting"])
def test_freezing_leaves_only_the_layers_and_tells_models_apart(as_option, kernels, graphs):
    with torch._inductor.config.patch(freezing=not as_option):
        for _ in range(2):
            options = {"freezing": True} if as_option else None
            check(Wired(Wired.block), torch.randn(2, 8, 6, 6), training=False, options=options)
    assert len(graphs) == 2
    for graph in graphs:
        assert len(graph.find_nodes(op="placeholder")) == 1
        assert "rsqrt" not in str(graph)


FROZEN = dict(training=False, options={"freezing": True})


def calls_in(graph):
    names = [str(node.target) for node in graph.nodes if node.op == "call_function"]
    return [name for name in names if not re.search("getitem|permute|reshape|view|clone", name)]


@pytest.mark.parametrize("family", ["resnet", "convnext", "efficientnet"])
def test_a_frozen_network_on_a_cpu_is_one_list_of_plans(family, kernels, graphs):
    make, shape = FAMILIES[family]
    model = make().to(memory_format=torch.channels_last)
    check(
        model, *[torch.randn(shape).to(memory_format=torch.channels_last) for _ in "ab"], **FROZEN
    )
    assert calls_in(graphs[0]) == ["lamina.kernel_list.default"]


@pytest.mark.parametrize("name", WIRINGS)
def test_a_frozen_wiring(name, kernels):
    check(Wired(WIRINGS[name]), *torch.randn(2, 2, 8, 5, 6), **FROZEN)


@pytest.mark.parametrize("seed", range(8))
def test_a_frozen_random_graph(seed, kernels):
    check(RandomGraph(seed), torch.randn(3, 8, 4, 5), **FROZEN)


def test_freezing_takes_no_state_and_no_input_for_a_weight(kernels):
    class Stateful(Wired):
        def forward(self, x, buffers):
            self.image.add_(1)
            torch._dynamo.graph_break()
            return self.conv(x + self.image) + self.other(buffers[0] * 2)

    stock, x, buffers = Stateful(None), torch.randn(2, 8, 5, 6), [torch.empty(2, 8, 5, 6)]
    compiled = torch.compile(copy.deepcopy(stock), backend="lamina", options={"freezing": True})
    with torch.no_grad():
        for _ in range(3):
            buffers[0].normal_()
            assert_close(compiled(x, buffers), stock(x, buffers), rtol=1e-4, atol=1e-4)


def test_frozen_weights_may_move_in_memory(kernels):
    model, x = Wired(Wired.block).to(memory_format=torch.channels_last), torch.randn(2, 8, 5, 6)
    compiled = torch.compile(model.eval(), backend="lamina", options={"freezing": True})
    with torch.no_grad():
        before = compiled(x)
        for weight in model.share_memory().parameters():
            weight.data = weight.data.clone()
        _overwriting = [torch.full_like(one, torch.nan) for one in [*model.parameters()] * 8]
        torch.set_num_threads((threads := torch.get_num_threads()) + 1)  # so it packs again
        try:
            assert_close(compiled(x), before)
        finally:
            torch.set_num_threads(threads)


def test_threads_share_a_frozen_model():
    model, batches = randomise(Wired(two_blocks)).eval(), torch.randn(8, 2, 8, 6, 6)
    compiled = torch.no_grad()(torch.compile(model, backend="lamina", options={"freezing": True}))
    compiled(batches[0])
    with ThreadPoolExecutor(8) as pool:
        found = [*pool.map(compiled, [*batches] * 10)]
    assert_close(found, [model(x) for x in batches] * 10, rtol=1e-4, atol=1e-4)
