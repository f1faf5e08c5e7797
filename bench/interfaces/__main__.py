"""Times a small and a large call through each interface: python -m bench.interfaces

The call multiplies two square float32 arrays, element by element, into a third. C, C++ and Lua
run as programs of their own, from the build folder.
"""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lamina
import lamina.torch

_CALLS = {64: 500, 2048: 20}  # in a round, for each side of the arrays
_ROUNDS = 9

# From the side and the calls, the seconds of each round and then one element of the result.
Timer = Callable[[int, int], list[float]]


def _program(command: list[Any], device: str, build: Path, side: int, calls: int) -> list[float]:
    lua = {
        "LUA_PATH": f"{build}/lua/?.lua;{build}/lua/?/init.lua;;",
        "LUA_CPATH": f"{build}/lua/?.so;;",
    }
    whole = [*map(str, (*command, device, side, calls, _ROUNDS))]
    output = subprocess.check_output(whole, env=os.environ | lua | {"LAMINA_DEVICE": device})
    return [*map(float, output.split())]


def _in_python(
    full: Callable[..., Any], multiply: Callable[..., Any], side: int, calls: int
) -> list[float]:
    """Reading an element waits for the device."""
    a, b, y = (full((side, side), value) for value in (2.0, 3.0, 0.0))
    seconds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        for _ in range(calls):
            result = multiply(a, b, y)
        first = float(result[0, 0])
        seconds.append(time.perf_counter() - start)
    return [*seconds, first]


def _interfaces(device: str, build: Path) -> Iterator[tuple[str, list[Timer]]]:
    """Each with Lamina's call, and the library's own if it has one."""
    commands = {"C": [build / "bin/multiply_c"], "C++": [build / "bin/multiply_cpp"]}
    if luajit := shutil.which("luajit"):
        commands["LuaJIT"] = [Path(luajit), Path(__file__).with_name("multiply.lua")]
    for name, command in commands.items():
        yield name, [partial(_program, command, device, build)]

    name = "NumPy" if device == "cpu" else "CuPy"
    if importlib.util.find_spec(name.lower()):
        arrays = importlib.import_module(name.lower())
        forms = [lambda a, b, y, of=of: of.multiply(a, b, out=y) for of in (lamina, arrays)]
        full = partial(arrays.full, dtype=np.float32)
        yield name, [partial(_in_python, full, form) for form in forms]
    forms = [lambda a, b, _, of=of: of.multiply(a, b) for of in (lamina.torch, torch)]
    yield "PyTorch", [partial(_in_python, partial(torch.full, device=device), one) for one in forms]


def _microseconds(timer: Timer, side: int, calls: int) -> str:
    _, *seconds, first = timer(side, calls)  # the first round plans
    if first != 6:
        raise ArithmeticError(f"wrong result: 2 x 3 gave {first}")
    return f"{1e6 * statistics.median(seconds) / calls:,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.interfaces", description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--build", type=Path, default=Path("build"), help="default: build")
    options = parser.parse_args()
    print("Microseconds for each call, and in brackets for the library's own.")
    print(f"{'':8}", *(f"{f'{side} x {side}':>20}" for side in _CALLS))
    for name, timers in _interfaces(options.device, options.build.absolute()):
        cells = [[_microseconds(one, *size) for one in timers] for size in _CALLS.items()]
        texts = [ours + "".join(f" ({one})" for one in own) for ours, *own in cells]
        print(f"{name:8}", *(f"{text:>20}" for text in texts), flush=True)


if __name__ == "__main__":
    main()
