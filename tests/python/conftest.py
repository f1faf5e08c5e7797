import logging
import os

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
