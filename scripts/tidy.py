"""Usage: python3 scripts/tidy.py BUILD_FOLDER JOBS

Runs clang-tidy on each C and C++ file, and through them on the project's headers.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A unity file stands for the sources that it includes; these hold no code of ours.
SKIPPED = re.compile(r"/kernel_sources\.cpp$|/check_kernels\.cpp$|/nanobind/|/cmake_pch\.")
# Clang cannot read what GCC precompiles, and lacks its options for scheduling.
ONLY_FOR_GCC = re.compile(r" -Winvalid-pch| -include \S*cmake_pch\S*| -fsched\S*")
# This one includes all the code that depends on the instruction set, so it is checked for each.
FOR_EVERY_SET = "/cpu/lib/transfer_kernel.cpp"
# From this version on the checks skip system headers, so precompiling those halves the time.
FAST_TIDY, FAST_CLANG = "clang-tidy-22", "clang++-22"
HEADERS = "algorithm array bit cmath complex functional map memory mutex numeric optional ranges"
# The build's list lacks these, which are compiled by other means.
OUTSIDE_THE_BUILD = ["bench/fma_peak.cpp", "tests/package/consumer/*.c*"]
VKFFT = "bench/peers/vkfft.cpp"


def tidy_command(folder: str) -> list[str]:
    if not (shutil.which(FAST_TIDY) and shutil.which(FAST_CLANG)):
        return ["clang-tidy"]
    compiled = f"{folder}/standard.pch"
    subprocess.run(
        [
            FAST_CLANG,
            "-std=c++20",
            "-fpch-instantiate-templates",
            "-xc++-header",
            "-",
            "-o",
            compiled,
        ],
        input="".join(f"#include <{header}>\n" for header in HEADERS.split()),
        text=True,
        check=True,
    )
    # The files differ in their optimisation and instruction set, which the headers do not mind.
    flags = ["-include-pch", compiled, "-Xclang", "-fno-validate-pch"]
    return [FAST_TIDY, *(f"--extra-arg={flag}" for flag in flags)]


def commands(build: Path) -> list[dict[str, str]]:
    chosen = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if not SKIPPED.search(entry["file"]):
            key = entry["command"] if entry["file"].endswith(FOR_EVERY_SET) else entry["file"]
            chosen[key] = {**entry, "command": ONLY_FOR_GCC.sub("", entry["command"])}
    return list(chosen.values())


def has_header(name: str) -> bool:
    probe = f"#if !__has_include(<{name}>)\n#error\n#endif\n"
    command = [os.environ.get("CXX", "c++"), "-xc++", "-E", "-"]
    run = subprocess.run(command, input=probe, capture_output=True, text=True, check=False)
    return run.returncode == 0


def other_commands(root: Path) -> list[dict[str, str]]:
    files = [file for pattern in OUTSIDE_THE_BUILD for file in root.glob(pattern)]
    if has_header("vkFFT.h"):
        files.append(root / VKFFT)
    else:
        print(f"skipped: clang-tidy on {VKFFT}, which needs libvkfft-dev")
    flags = ["-Wall", "-Wextra", f"-I{root}/include", f"-I{root}/compat/include"]

    def command(file: Path) -> str:
        compiler = ["cc", "-std=c99"] if file.suffix == ".c" else ["c++", "-std=c++20"]
        return shlex.join([*compiler, *flags, "-c", str(file)])

    return [{"directory": str(root), "file": str(one), "command": command(one)} for one in files]


def main() -> int:
    entries = commands(Path(sys.argv[1])) + other_commands(Path.cwd())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(int(sys.argv[2])) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(entries))
        tidy = tidy_command(folder)

        def passes(file: str) -> bool:
            program = tidy[:1] if file.endswith(".c") else tidy
            command = [*program, "-p", folder, "--quiet", "--config-file=.clang-tidy", file]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode != 0:
                print(run.stdout + run.stderr, flush=True)
            return run.returncode == 0

        results = list(pool.map(passes, sorted({entry["file"] for entry in entries})))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
