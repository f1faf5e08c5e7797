"""The README and docs/: every sample runs, and every link and path leads somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import lamina
from idx_writer import write_data_set
from support import ROOT

BUILD = Path(lamina.__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

NOT_INHERITED = ("LAMINA_TUNING_FILE", "MAKEFLAGS")

# Shell commands that are quick, and change nothing outside their folder.
RUN_HERE = r"lamina |python -m lamina$|build/bin/conformance --device=cpu "
# The others, each with the file that runs it and the words there that do so.
RUN_ELSEWHERE = {
    r"pip install \.": ("tests/python/test_installing.py", "environment.install(*PREBUILT, ROOT)"),
    r"make wheel": ("Makefile", "check-wheel: wheel"),
    r"cmake -S \. -B build (\S+)": ("Makefile", r"cmake -S . -B $(BUILD) \1"),
    r"cmake --build build --parallel \d+": ("Makefile", "cmake --build $(BUILD) -j"),
    r"cmake --install build --prefix \S+": ("tests/package/install.cmake", "--install ${BUILD}"),
    r"LAMINA_DEVICE=cpu build/bin/(run_resnet)": ("tests/CMakeLists.txt", r"COMMAND \1"),
    r"luarocks --local (make \S+)": ("tests/lua/installed.cmake", r"\1"),
    r"luajit examples/lua/(\w+)\.lua": ("tests/lua/examples_test.lua", r"output_of('\1')"),
    r"python examples/phase_retrieval\.py .*": (
        "tests/python/test_phase_retrieval.py",
        "phase_retrieval.main()",
    ),
    r"python -m (examples.train_resnet)": ("tests/python/test_backend.py", "train_resnet.main()"),
    r"torchrun (--nproc-per-node 2) examples/train_distributed\.py": (
        "tests/python/test_distributed.py",
        r"torch.distributed.run \1",
    ),
}
# What is added to the ARGS of a make target, so that it ends in seconds.
SHORTENED = {
    "train": "--epochs 1 --data {folder}",
    "bench": "--row cifar-local3 resnet-5b --layout nhwc --type fp32 --no-compile",
    "bench-compat": "cifar-local3",
    "bench-vkfft": "2 16",
}
# The steps of a recipe that `make test` has taken already.
SET_UP = r"scripts/setup |cmake |make|cp |\S+ -m pip "


class Sample(NamedTuple):
    place: str
    language: str
    text: str


def samples_of(text, name):
    for block in FENCED.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        yield Sample(f"{name}:{line}", *block.groups())


def squeezed(text):
    return " ".join(text.split())


def built(path):
    if not (BUILD / path).exists():
        pytest.skip(f"needs {path} in the build tree")
    return BUILD / path


def run(command, folder):
    environment = {
        **{name: value for name, value in os.environ.items() if name not in NOT_INHERITED},
        "PATH": f"{BUILD}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LUA_PATH": f"{BUILD}/lua/?.lua;{BUILD}/lua/?/init.lua",
        "LUA_CPATH": f"{BUILD}/lua/?.so",
        "LAMINA_DEVICE": "cpu",
        "LAMINA_CACHE_DIR": f"{folder}/cache",
        "XDG_DATA_HOME": f"{folder}/data",
    }
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_compiled(sample, folder):
    compiler, standard = {"c": ("cc", "c99"), "cpp": ("c++", "c++20")}[sample.language]
    source, libraries = folder / f"sample.{sample.language}", built("lib/liblamina.so").parent
    source.write_text(sample.text)
    flags = [
        f"-std={standard}",
        "-Wall",
        "-Werror",
        f"-I{ROOT}/include",
        f"-I{ROOT}/compat/include",
    ]
    links = ["-llamina", *re.findall(r" (-l\w+)", sample.text)]
    run([compiler, *flags, source, f"-L{libraries}", f"-Wl,-rpath,{libraries}", *links], folder)
    run(["./a.out"], folder)


def check_lua(sample, folder):
    if not shutil.which("luajit"):
        pytest.skip("needs LuaJIT")
    built("lua/lamina")
    run(["luajit", "-e", sample.text], folder)


def check_make(words, folder):
    """Runs the target's own steps in a copy of the tree, since some rewrite its files."""
    target, *settings = words
    if target == "test":  # which is running
        return
    arguments = " ".join(setting.removeprefix("ARGS=") for setting in settings)
    if target == "bench-vkfft" and not Path("/usr/include/vkFFT.h").exists():
        pytest.skip("needs libvkfft-dev")
    if target == "bench-vkfft" and "opencl:0" not in lamina.devices():
        pytest.skip("needs an OpenCL device")
    built("bin/bench_compat" if target == "bench-compat" else "bin/train")
    write_data_set(folder)
    tree = folder / target
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build*"), dirs_exist_ok=True)
    arguments = re.sub(r"--epochs \d+", "", arguments)
    arguments += " " + SHORTENED.get(target, "").format(folder=folder)
    variables = [f"ARGS={arguments}", f"BUILD={BUILD}", f"VENV={sys.prefix}"]
    recipe = run(["make", "--just-print", target, *variables], tree).replace("\\\n", " ")
    steps = [step for step in recipe.splitlines() if not re.match(SET_UP, step)]
    assert steps
    for step in steps:
        run(["sh", "-c", step], tree)


def check_command(words, folder):
    command = " ".join(words)
    if words[0] == "make" and command not in RUN_ELSEWHERE:
        return check_make(words[1:], folder)
    if re.match(RUN_HERE, command):
        program = "python" if words[0] == "python" else built(f"bin/{Path(words[0]).name}")
        assert "[  PASSED  ] 0 tests" not in run([program, *words[1:]], folder)
        return
    for pattern, (runner, evidence) in RUN_ELSEWHERE.items():
        if match := re.fullmatch(pattern, command):
            assert match.expand(evidence) in squeezed((ROOT / runner).read_text()), runner
            return
    raise AssertionError(f"nothing runs `{command}`")


def check(sample, folder):
    if excerpt := re.match(r"(?://|/\*|#|--) (\w+/[\w/]+\.\w+)(?: \*/)?\n", sample.text):
        quoted = squeezed(sample.text[excerpt.end() :])
        assert quoted in squeezed((ROOT / excerpt[1]).read_text()), f"not in {excerpt[1]}"
    elif sample.language in ("c", "cpp"):
        check_compiled(sample, folder)
    elif sample.language == "python":
        exec(compile(sample.text, sample.place, "exec"), {})
    elif sample.language == "lua":
        check_lua(sample, folder)
    elif sample.language == "sh":
        for line in sample.text.replace("\\\n", " ").splitlines():
            for command in line.split(" && "):
                if words := shlex.split(command, comments=True):
                    check_command(words, folder)
    else:
        assert sample.language == "text", f"nothing runs a sample in '{sample.language}'"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults_of(page):
    """Broken links, paths of the tree that do not exist, and samples without a fence."""
    prose = FENCED.sub("", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link
    folders = "bench|cli|cmake|compat|docs|examples|include|python|scripts|src|tests"
    for path in re.findall(f"`((?:{folders})/[a-z0-9_./-]+)`", prose):
        if not (ROOT / path).exists():
            yield path
    yield from re.findall(r"\n\n {4}(\S.*)", prose)
    yield from re.findall(r"^ *((?:```|~~~).*)", prose, re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT))


SAMPLES = [sample for page in PAGES for sample in samples_of(page.read_text(), name_of(page))]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.place)
def test_a_sample_runs(sample, tmp_path, monkeypatch, fresh_compiler):
    monkeypatch.chdir(ROOT)
    check(sample, tmp_path)


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("tests/*/README.md"))], ids=name_of)
def test_links_and_paths_lead_somewhere(page):
    assert list(faults_of(page)) == []


def test_every_page_is_linked_to():
    linked = {
        (page.parent / path).resolve()
        for page in PAGES
        for path in re.findall(r"\]\(([^)#]+)", page.read_text())
    }
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in linked] == []


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("", "anything"),
        ("rust", "fn main() {}"),
        ("sh", "make test && echo done"),
        ("sh", "make nothing"),
        ("sh", "make train ARGS=--colour"),
        ("sh", "luajit examples/lua/missing.lua"),
        ("sh", "lamina paint"),
        ("c", "int main(void) { return 1; }"),
        ("cpp", "// src/ops/softmax.cpp\nint invented;"),
        ("lua", "assert(false)"),
        ("python", "assert False"),
    ],
)
def test_a_bad_sample_fails(language, text, tmp_path):
    (sample,) = samples_of(f"Prose.\n\n```{language}\n{text}\n```\n", "page")
    with pytest.raises(AssertionError):
        check(sample, tmp_path)


def test_a_bad_page_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[1](#a-b) [2](#c) [3](no.md) `src/no.cpp`\n\n    code()\n~~~c\n")
    assert list(faults_of(page)) == ["#c", "no.md", "src/no.cpp", "code()", "~~~c"]
