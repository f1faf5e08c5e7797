import logging
import os
from collections import Counter

import hypothesis
import pytest
import torch

import lamina

# PoCL's optimiser takes seconds for a kernel that then runs for microseconds.
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

# Otherwise pytest gives this logger a handler, and the compiler then dumps every graph.
logging.getLogger("torch.__trace").propagate = True

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Each device that PyTorch and Lamina share."""
    return request.param


@pytest.fixture(params=lamina.devices())
def any_device(request):
    return request.param


@pytest.fixture(autouse=True)
def _seeded_and_strict():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


@pytest.fixture(autouse=True)
def _on_laminas_kernels(request, caplog):
    """A comparison with PyTorch proves nothing if PyTorch computed both sides."""
    caplog.set_level(logging.DEBUG, "lamina")
    yield
    if not request.node.get_closest_marker("hands_over"):
        calls = [one.getMessage() for one in caplog.get_records("call") if one.name == "lamina"]
        assert not [one for one in calls if "only PyTorch can overwrite" not in one]


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def graphs():
    """Those that the `kernels` fixture has run."""
    return []


@pytest.fixture
def kernels(monkeypatch, graphs):
    """Runs the back end's graphs as they are, and counts their kernels."""
    from lamina.torch import _private
    from lamina.torch._compiler import launches  # which imports the compiler
    from lamina.torch._compiler.graphs import kernels_of

    found = Counter()

    def interpret(graph, *_, **__):
        graphs.append(graph.graph)
        for kernel in kernels_of(graph.graph):
            found[launches.summary(kernel.name, kernel.arguments()).removeprefix("lamina::")] += 1
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    monkeypatch.setattr(_private, "compile_graph", interpret, raising=False)
    with torch._inductor.config.patch(fx_graph_cache=False):
        yield found
