"""The package as Python finds it: its imports, its device report, NVRTC, stub and docstrings."""

import ast
import inspect
import re
import sys
from pathlib import Path

import pytest

import lamina
import lamina.torch
from support import run_python

PACKAGE = Path(lamina.__file__).parent


def test_importing_needs_only_numpy():
    assert run_python("-c", "import sys, lamina; print('torch' in sys.modules)") == "False\n"


def test_the_module_prints_the_device_report():
    report = run_python("-m", "lamina")
    assert report == lamina.device_report()
    assert all(re.search(f"^{name} ", report, re.MULTILINE) for name in lamina.devices())


WITH_A_DRIVER = """
import ctypes, types, lamina
def tell_version(version):
    version._obj.value = {version}
load, driver = ctypes.CDLL, types.SimpleNamespace(cuDriverGetVersion=tell_version)
ctypes.CDLL = lambda name, *mode: driver if name == "libcuda.so.1" else load(name, *mode)
lamina._devices._load_wheel_nvrtc()
print(open("/proc/self/maps").read())
"""


def test_the_nvrtc_of_a_wheel_is_found_if_it_suits_the_driver():
    wheels = [path for one in sys.path for path in Path(one).glob("nvidia/*/lib/libnvrtc.so.13")]
    if not wheels:
        pytest.skip("needs the nvidia-cuda-nvrtc wheel")
    for version, found in [(13000, True), (12080, False)]:
        maps = run_python("-c", WITH_A_DRIVER.format(version=version))
        assert (str(wheels[0].resolve()) in maps) == found


def test_the_stub_lists_the_extensions_names():
    tree = ast.parse((PACKAGE / "_core.pyi").read_text())
    declared = {node.target.id for node in tree.body if isinstance(node, ast.AnnAssign)}
    declared |= {node.name for node in tree.body if hasattr(node, "name")}
    assert {name for name in declared ^ set(dir(lamina._core)) if name[0] != "_"} == set()
    assert (PACKAGE / "py.typed").exists()


NEVER_REFUSE = {"clear_plan_cache", "device_report", "devices", "disable", "enable", "T7Object"}


@pytest.mark.parametrize(
    "module",
    [lamina, lamina.torch, lamina.torch.fft, lamina.torch.functional, lamina.torch.nn],
    ids=lambda module: module.__name__,
)
def test_every_public_name_documents_itself_and_its_errors(module):
    for name in module.__all__:
        value = getattr(module, name)
        assert value.__doc__, name
        if not inspect.ismodule(value) and name not in NEVER_REFUSE:
            assert re.search(r"Raises:|\braises\b", value.__doc__), name
