"""Each way to install the Python package, into an environment that has nothing else."""

import email
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lamina
from support import ROOT

BUILD = Path(lamina.__file__).parents[2]
PREBUILT = ["-Ccmake.source-dir=tests/package/prebuilt", f"-Ccmake.define.BUILD={BUILD}"]
ISOLATED = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command):
    result = subprocess.run(command, env=ISOLATED, cwd="/", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(kind, folder, *flags):
    # CMake hangs with ThreadSanitizer preloaded.
    builder = ["env", "-u", "LD_PRELOAD", sys.executable, "-m", "build"]
    run(*builder, f"--{kind}", "--outdir", folder, *flags, ROOT)
    [archive] = folder.iterdir()
    return archive


def tracked(*patterns):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    listing = ["ls-files", "--cached", "--others", "--exclude-standard"]
    names = run("git", "-C", ROOT, *listing, *patterns).splitlines()
    return {name for name in names if (ROOT / name).exists()}


class Environment:
    def __init__(self, folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.python = folder / "bin/python"
        [self.packages] = folder.glob("lib/*/site-packages")

    def install(self, *arguments):
        # pip's cache would answer with the wheel of an earlier sdist of the same name.
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        run(*pip, "install", "--no-cache-dir", *arguments)

    def check(self):
        assert run(self.python, ROOT / "tests/package/consumer/from_python.py", "cpu")
        assert re.search("^cpu ", run(self.python, "-m", "lamina"), re.MULTILINE)
        assert not (self.packages / "torch").exists()
        maps = run(self.python, "-c", "import lamina; print(open('/proc/self/maps').read())")
        libraries = set(re.findall(r"\S*liblamina\S*", maps))
        assert libraries == {f"{self.packages}/lamina/liblamina.so.0"}


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The real wheel, except that its binaries are not compiled again."""
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("needs the build tree")
    return build("wheel", tmp_path_factory.mktemp("wheel"), "--no-isolation", *PREBUILT)


def check_contents(wheel):
    information = f"lamina-{lamina.__version__}.dist-info"
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.startswith(information)}
        metadata = email.message_from_bytes(archive.read(f"{information}/METADATA"))
        assert f"{information}/licenses/LICENSE" in archive.namelist()
    [extension] = [name for name in names if re.fullmatch(r"lamina/_core\..*\.so", name)]
    sources = {name.removeprefix("python/") for name in tracked("python/lamina")}
    assert names == {*sources, extension, "lamina/liblamina.so.0"}
    assert [one for one in metadata.get_all("Requires-Dist") if ";" not in one] == ["numpy>=1.26"]
    assert metadata.get_payload().startswith("# Lamina")
    python = "cp311-cp311" if sys.version_info < (3, 12) else "cp312-abi3"
    assert wheel.name == f"lamina-{lamina.__version__}-{python}-linux_{os.uname().machine}.whl"


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    check_contents(wheel)


def test_the_wheel_runs_with_only_numpy(wheel, environment):
    environment.install("--no-index", "--no-deps", "--no-compile", wheel)
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (environment.packages / folder.name).symlink_to(folder)
    environment.check()


def test_the_extension_exports_only_its_entry_point():
    exports = run("nm", "--dynamic", "--defined-only", "--just-symbols", lamina._core.__file__)
    assert exports.split() == ["PyInit__core"]


def test_the_sdist_holds_the_sources_and_nothing_else(tmp_path):
    with tarfile.open(build("sdist", tmp_path, "--no-isolation")) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == tracked(":!.ci") | {"PKG-INFO"}


# These download the build tools and NumPy. The three hold the same sources, so one compiles them.


@pytest.fixture(scope="module")
def package_index():
    asking = [sys.executable, "-m", "pip", "index", "versions", "--retries", "0", "numpy"]
    if subprocess.run(asking, capture_output=True).returncode != 0:
        pytest.skip("needs the network, for a package index")


@pytest.mark.release
def test_the_sdist_installs(package_index, environment, tmp_path):
    environment.install(build("sdist", tmp_path / "dist"))
    environment.check()


@pytest.mark.release
def test_the_checkout_installs(package_index, environment):
    environment.install(*PREBUILT, ROOT)
    environment.check()


@pytest.mark.release
def test_the_repository_installs(package_index, environment):
    environment.install(*PREBUILT, f"git+{ROOT.as_uri()}")
    environment.check()
