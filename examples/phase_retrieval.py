"""Reconstructs a specimen from the moduli of its diffraction patterns, and writes a picture of it.

In ptychography, a small beam called the probe visits overlapping places on a specimen. At each, a
detector records how strong the diffracted waves are, but not their phases. The phases can be found
by imposing the moduli and the overlaps in turn (relaxed averaged alternating reflections).

    python examples/phase_retrieval.py --device cpu --output leaf.png
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib.figure
import numpy as np
from tqdm import tqdm

import lamina

FEEDBACK = 0.9
STEPS_PER_ROUND = 30
PLACES_PER_SIDE = 19


class Scan(NamedTuple):
    corners: lamina.Array
    probe: lamina.Array
    moduli: lamina.Array


def make_leaf(size: int) -> np.ndarray:
    """Its thickness, from 0 to 1."""
    y, x = np.mgrid[-1.2 : 1.2 : size * 1j, -1.2 : 1.2 : size * 1j]
    along = (x - y) / 3.4 + 0.5  # from 0 at the stalk to 1 at the tip
    across = np.abs((x + y) / 3.4 - 0.06 * np.sin(np.pi * along))
    half_width = 0.3 * np.sin(np.pi * along.clip(0, 1) ** 0.7) * (1.1 - 0.3 * along)
    midrib = np.exp(-((across / 0.014) ** 2))
    veins = np.cos(7 * np.pi * (along - 1.3 * across + across**2)) ** 24
    outline = (across < half_width) & (np.abs(along - 0.5) < 0.5)
    return outline * (0.3 + 0.25 * along + 0.45 * np.maximum(midrib, 0.8 * veins))


def measure(specimen: np.ndarray, device: str) -> Scan:
    """Scans with a defocused beam. The outermost patches overhang the specimen."""
    size, width = len(specimen), len(specimen) // 4
    y, x = np.mgrid[-1 : 1 : width * 1j, -1 : 1 : width * 1j]
    beam = np.exp(-((2 * (x**2 + y**2)) ** 2) + 0.2j * width * (x**2 + y**2))
    line = np.linspace(0, size, PLACES_PER_SIDE) - width / 2
    places = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    # On a regular grid, a pattern with the grid's period would leave no trace in the moduli.
    places += np.random.default_rng(0).uniform(-width / 16, width / 16, places.shape)
    corners = lamina.asarray(places.round(), "int32", device=device)
    probe = lamina.asarray(beam, "complex64", device=device)
    waves = lamina.gather_patches(lamina.asarray(specimen, device=device), corners, probe)
    return Scan(corners, probe, lamina.abs(lamina.fft2(waves)))


def reconstruct(scan: Scan, shape: tuple[int, ...]) -> Iterator[lamina.Array]:
    """Yields the first guess, and then the estimate after each step."""
    corners, probe, moduli = scan
    estimate = lamina.asarray(np.ones(shape, np.complex64), device=probe.device)
    waves = lamina.gather_patches(estimate, corners, probe)
    exposure = lamina.scatter_patches(waves, corners, probe, shape)
    while True:
        yield estimate
        overlapping = lamina.gather_patches(estimate, corners, probe)
        change = lamina.subtract(overlapping, waves)
        measured = lamina.project_modulus2(lamina.add(overlapping, change), moduli)
        correction = lamina.subtract(lamina.subtract(measured, overlapping), change)
        waves = lamina.add_scaled(overlapping, correction, value=FEEDBACK)
        estimate = lamina.divide(lamina.scatter_patches(waves, corners, probe, shape), exposure)


def mismatch(estimate: lamina.Array, scan: Scan) -> float:
    """The relative L2 error of the estimate's patterns."""
    patterns = lamina.fft2(lamina.gather_patches(estimate, scan.corners, scan.probe))
    difference = lamina.subtract(lamina.abs(patterns), scan.moduli)
    return float(lamina.norm(difference).numpy() / lamina.norm(scan.moduli).numpy())


def aligned(estimate: np.ndarray, specimen: np.ndarray) -> np.ndarray:
    """No pattern shows a phase that all pixels share."""
    return estimate * np.exp(1j * np.angle(np.vdot(estimate, specimen)))


def draw(panels: dict[str, np.ndarray], path: Path) -> None:
    figure = matplotlib.figure.Figure(figsize=(2.2 * len(panels), 2.4), layout="constrained")
    for axes, (title, pixels) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--device", default="cpu", help="cpu, cuda or opencl (default: %(default)s)")
    add("--size", type=int, default=256, help="pixels on a side (default: %(default)s)")
    add("--rounds", type=int, default=6, help=f"of {STEPS_PER_ROUND} steps (default: %(default)s)")
    add("--output", type=Path, default="phase_retrieval.png", help="default: %(default)s")
    options = parser.parse_args()
    if not 32 <= options.size <= 8192:
        parser.error("--size: must be from 32 to 8192")
    if options.rounds < 1:
        parser.error("--rounds: must be at least 1")
    if not options.output.parent.is_dir():
        parser.error(f"--output: there is no folder {options.output.parent}")

    # The leaf absorbs a little, and delays the wave by its thickness in radians.
    specimen = np.exp((1j - 0.3) * make_leaf(options.size)).astype(np.complex64)
    try:
        scan = measure(specimen, options.device)
    except (ValueError, RuntimeError) as refusal:
        parser.error(str(refusal))
    brightness = np.log1p(np.fft.fftshift(scan.moduli.numpy()[PLACES_PER_SIDE**2 // 2]))
    panels = {f"One of {PLACES_PER_SIDE**2} patterns": brightness / brightness.max()}

    steps = options.rounds * STEPS_PER_ROUND
    estimates = reconstruct(scan, specimen.shape)
    for step, estimate in zip(tqdm(range(steps + 1), leave=False), estimates, strict=False):
        if step % STEPS_PER_ROUND == 0:
            tqdm.write(f"step {step:5}  error in the moduli {mismatch(estimate, scan):.2e}")
        if step in (1, steps):
            image = aligned(estimate.numpy(), specimen)
            panels["After one step" if step == 1 else f"After {step} steps"] = np.angle(image)
    print(f"error in the image {np.linalg.norm(image - specimen) / np.linalg.norm(specimen):.2e}")
    draw(panels | {"The specimen's phase": np.angle(specimen)}, options.output)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
