"""The speeds that Lamina aims at: geometric means of peer time / our time, or of another score.

`python -m bench.targets` holds the current results to them. They are for those who work on the
kernels, and are not published.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from bench.results import RESULTS, Figure, Results, grouped, mean


def speed(figure: Figure) -> float:
    return figure.ratio


def _over_floor(figure: Figure) -> float:
    return figure.us / figure.floor_us


def _over_peer(figure: Figure) -> float:
    return 1 / figure.ratio


def _over_peer_or_floor(figure: Figure) -> float:
    return figure.us / max(figure.peer_us, figure.floor_us)


def _against_eager(figure: Figure) -> float:
    return figure.eager_us / figure.us


def _memory(figure: Figure) -> float:
    return figure.memory_factor


def _gain_from_threads(figure: Figure) -> float:
    return figure.one_thread_us / figure.us


def _peers_gain_from_threads(figure: Figure) -> float:
    return figure.peer_one_thread_us / figure.peer_us


class Target(NamedTuple):
    label: str
    suite: str
    type: str
    layout: str
    figures: int  # how many a whole run gives
    mean: float | None = None
    worst_row: float | None = None
    chooses: Callable[[Figure], bool] = lambda _: True
    score: Callable[[Figure], float] = speed
    is_cost: bool = (
        False  # the score is a multiple of some time, or size, and the goals are its limits
    )
    or_peers: Callable[[Figure], float] | None = None  # reaching this score's mean will do too

    def covers(self, figure: Figure) -> bool:
        return self[1:4] == (figure.suite, figure.type, figure.layout) and self.chooses(figure)


def _rgb(figure: Figure) -> bool:
    return figure.kind == "few_channels"


def _huge(figure: Figure) -> bool:
    return figure.name == "replknet-dw31"


def _class(name: str) -> Callable[[Figure], bool]:
    return lambda figure: figure.kind == name


def _op(name: str) -> Callable[[Figure], bool]:
    return lambda figure: figure.op == name


def _not(chooses: Callable[[Figure], bool]) -> Callable[[Figure], bool]:
    return lambda figure: not chooses(figure)


_GROUPED = "Grouped and depthwise to 7x7"
_LOCAL = "Locally connected, both passes"
_MAPS = "Memory-bound layers"
_SAMPLE = "Random layers of real networks"
_SWEEP = "Recorded and random layers, both passes"
_DEPLOYED = "Inference, against ONNX Runtime and OpenVINO"
_NETWORKS = "Whole networks, against torch.compile"
_EPOCH = "Fashion-MNIST epoch, eager"
_BOTH = _op("forward+backward")


def _maps(ending: str = "") -> Callable[[Figure], bool]:
    return lambda figure: figure.kind != "relu" and figure.op.endswith(ending)


def _cost(
    label: str,
    suite: str,
    figures: int,
    limit: float,
    score: Callable[[Figure], float],
    ending: str = "",
) -> Target:
    return Target(
        f"{_MAPS}, {label}", suite, "", "", figures, limit, None, _maps(ending), score, True
    )


_AGAINST_PEERS = Target(_MAPS, "maps", "fp32", "", 44, None, 0.9, _maps())
_SCALING = _cost("time for each image at ten times the batch", "maps_scaling", 11, 1, _over_peer)
_GPU_MAPS = [
    target._replace(type=type, layout=layout)
    for target in (
        _AGAINST_PEERS,
        _cost("forward, time over the floor", "maps", 22, 1.3, _over_floor, "forward"),
        _cost("both passes, time over the floor", "maps", 22, 1.5, _over_floor, "backward"),
        _cost("OpenCL's time over CUDA's", "maps_opencl", 44, 1.15, _over_peer),
        _SCALING,
    )
    for type, layout in (("bf16", "nhwc"), ("fp32", "nchw"))
]
_AGAINST_EAGER = _AGAINST_PEERS._replace(
    label=f"{_MAPS}, against eager PyTorch",
    mean=3,
    worst_row=None,
    chooses=lambda figure: figure.eager_us > 0 and _maps()(figure),
    score=_against_eager,
)

_NORMS = Target("Norms with activations", "norms", "", "", 28)
_GPU_NORMS = [
    *(
        target._replace(type="bf16", layout=layout)
        for target in (
            _NORMS._replace(mean=1.5),
            _NORMS._replace(
                label="Norms, time over the floor",
                mean=1.25,
                worst_row=1.6,
                score=_over_floor,
                is_cost=True,
            ),
        )
        for layout in ("nhwc", "nchw")
    ),
    Target(
        "Norms, OpenCL's time over CUDA's",
        "norms_opencl",
        "bf16",
        "nhwc",
        28,
        1.15,
        score=_over_peer,
        is_cost=True,
    ),
]
_VOLUME_MAPS = Target("Pooling, resizing and norms of volumes", "volume_maps", "", "", 18)
_GPU_VOLUME_MAPS = [
    target._replace(type="bf16", layout=layout)
    for target in (
        _VOLUME_MAPS,
        Target(
            "The same, both passes, time over the floor",
            "volume_maps",
            "",
            "",
            9,
            1.3,
            None,
            _maps("backward"),
            _over_floor,
            True,
        ),
    )
    for layout in ("nhwc", "nchw")
]

_DENSE_VOLUMES = Target("Dense on volumes", "conv_volumes", "", "", 17, chooses=_class("volumes"))
_DEPTHWISE_VOLUMES = Target(
    "Depthwise on volumes", "conv_volumes", "", "", 6, chooses=_class("depthwise_volumes")
)
_SAMPLE_VOLUMES = Target("Random layers of networks for video", "sample_volumes", "", "", 24)
_GPU_VOLUMES = [
    _DENSE_VOLUMES._replace(type="bf16", layout="nhwc", mean=1.8, worst_row=1),
    _DENSE_VOLUMES._replace(type="bf16", layout="nchw", mean=1.8),
    _DEPTHWISE_VOLUMES._replace(type="bf16", layout="nhwc", mean=25),
    _DEPTHWISE_VOLUMES._replace(type="bf16", layout="nchw"),
    _SAMPLE_VOLUMES._replace(type="fp16", layout="nhwc"),
]

_OPENCL = [
    target._replace(layout=layout, score=_over_floor, is_cost=True)
    for target in (
        Target("Dense through OpenCL, time over the floor", "conv_opencl", "fp32", "", 54, 1.7),
        Target(
            "Depthwise through OpenCL, time over the floor", "depthwise_opencl", "fp32", "", 9, 2, 2
        ),
    )
    for layout in ("nchw", "nhwc")
]
_CLBLAST = Target(
    "Dense forward through OpenCL, against CLBlast", "conv_clblast", "fp32", "nchw", 18, 1, 1
)


_BLOCKS = [
    Target(
        f"Fused convolution, {label}, time over the plain one's or the floor",
        "conv_blocks",
        "bf16",
        "nhwc",
        figures,
        1.1,
        None,
        _op(op),
        _over_peer_or_floor,
        True,
    )
    for label, op, figures in (
        ("inference", "inference", 17),
        ("training", "forward", 15),
        ("gate and sums", "backward_data", 13),
    )
]


def _fft(label: str, op: str, mean: float | None = None) -> Target:
    return Target(f"Complex 2-D FFT, {label}", "fft2", "fp32", "nchw", 6, mean, None, _op(op))


def _ffts(plain: float, centred: float, filter: float, projection: float) -> list[Target]:
    return [
        _fft("plain", "plain", plain),
        _fft("centred", "centred", centred),
        _fft("centred, both passes", "centred forward+backward", centred),
        _fft("filter", "filter", filter),
        _fft("filter, both passes", "filter forward+backward", filter),
        _fft("modulus projection", "projection", projection),
    ]


def _transforms(*means: float) -> list[Target]:
    kinds = dict(zip(_TRANSFORM_ROWS, means, strict=True))
    return [
        Target(
            label.format(kind),
            suite,
            "fp32",
            "nchw",
            rows or _TRANSFORM_ROWS[kind],
            mean,
            None,
            _op(kind),
        )
        for label, suite, rows in [
            ("{}", "transforms", 0),
            ("{}, other sizes", "sample_transforms", 3),
        ]
        for kind, mean in kinds.items()
    ]


_TRANSFORM_ROWS = {
    "rfft2": 3,
    "rfilter2": 3,
    "fft_conv1d": 2,
    "centred 3-D": 3,
    "sense_normal": 1,
    "ptychography": 1,
}

_CPU_BOTH_LAYOUTS = [
    Target("Dense", "conv_dense", "fp32", "", 54, 1.1, 0.8),
    Target("Dense", "conv_dense", "bf16", "", 54),
    Target(_GROUPED, "conv_grouped", "fp32", "", 18, 1.5, None, _not(_huge)),
    Target(_GROUPED, "conv_grouped", "bf16", "", 18, None, None, _not(_huge)),
    Target("Depthwise 31x31", "conv_grouped", "fp32", "", 3, 8, None, _huge),
    Target("Depthwise 31x31", "conv_grouped", "bf16", "", 3, None, None, _huge),
    Target("Dense and grouped, one image", "conv_one_image", "fp32", "", 60),
    _DENSE_VOLUMES._replace(type="fp32", mean=1, worst_row=0.9),
    _DEPTHWISE_VOLUMES._replace(type="fp32", mean=2),
    _SAMPLE_VOLUMES._replace(type="fp32"),
    Target(_SAMPLE, "sample", "fp32", "", 36),
    Target("Training networks, against torch.compile", "networks", "fp32", "", 6, 1.5, 1),
    Target(_DEPLOYED, "networks_deployed", "fp32", "nchw", 12, 1.3, 1),
    Target("Eight other networks", "networks_deployed_sample", "fp32", "nchw", 8, 1.15, 0.9),
    Target(_DEPLOYED, "networks_deployed", "bf16", "nchw", 12, 1),
    Target(
        "Memory of inference, over ONNX Runtime's",
        *("networks_deployed", "fp32", "nchw", 12, 1),
        chooses=lambda figure: figure.peer_peak_mib > 0,
        score=lambda figure: figure.peak_mib / figure.peer_peak_mib,
        is_cost=True,
    ),
    _AGAINST_PEERS,
    _AGAINST_EAGER,
    _NORMS._replace(type="fp32", worst_row=1),
    _NORMS._replace(
        label="Norms, against eager PyTorch", type="fp32", mean=2, score=_against_eager
    ),
    _VOLUME_MAPS._replace(type="fp32"),
]
_LOCAL_MEMORY = Target(
    "Locally connected, peak memory over operands and results",
    "local",
    "fp32",
    "nchw",
    10,
    worst_row=1.2,
    chooses=lambda figure: figure.memory_factor > 0,
    score=_memory,
    is_cost=True,
)
_THREADS = Target(
    "Large dense rows, all threads over one",
    "conv_scaling",
    "fp32",
    "nhwc",
    15,
    mean=11,  # for 16 threads
    score=_gain_from_threads,
    or_peers=_peers_gain_from_threads,
)

TARGETS = {
    "cuda": [
        Target("Dense, RGB input", "conv_dense", "bf16", "nhwc", 12, 3, None, _rgb),
        Target("Dense, the others", "conv_dense", "bf16", "nhwc", 42, 1, 0.8, _not(_rgb)),
        Target("Dense", "conv_dense", "bf16", "nchw", 54, 1.6),
        Target("Dense", "conv_dense", "tf32", "nchw", 54, 1.25),
        Target(_GROUPED, "conv_grouped", "bf16", "nhwc", 18, 1.8, None, _not(_huge)),
        Target(_GROUPED, "conv_grouped", "bf16", "nchw", 18, 3.5, None, _not(_huge)),
        Target(_GROUPED, "conv_grouped", "tf32", "nchw", 18, None, None, _not(_huge)),
        Target("Depthwise 31x31", "conv_grouped", "bf16", "nhwc", 3, 25, None, _huge),
        Target("Depthwise 31x31", "conv_grouped", "bf16", "nchw", 3, None, None, _huge),
        *_GPU_VOLUMES,
        *_BLOCKS,
        Target("Linear layers", "linear", "bf16", "nchw", 15, None, 1),
        Target("Linear layers", "linear", "tf32", "nchw", 15, None, 1),
        Target(_LOCAL, "local", "bf16", "nchw", 5, 5, None, _BOTH),
        Target(_LOCAL, "local", "tf32", "nchw", 5, 3, None, _BOTH),
        *_OPENCL,
        _CLBLAST,
        *_GPU_MAPS,
        *_GPU_NORMS,
        *_GPU_VOLUME_MAPS,
        *_ffts(0.97, 3, 2.2, 2.2),
        *_transforms(1.8, 4, 6.3, 4, 7, 4),
        Target(_SAMPLE, "sample", "fp16", "nhwc", 36),
        Target(_NETWORKS, "networks", "bf16", "nhwc", 9, 2, None, _op("step")),
        Target(
            "The same without CUDA graphs", "networks", "bf16", "nhwc", 9, 1, 1, _not(_op("step"))
        ),
        Target(_NETWORKS, "networks", "fp16", "nhwc", 9, 1, 1, _op("step")),
        Target(_NETWORKS, "networks", "tf32", "nchw", 9, 1, 1, _op("step")),
        Target("Twelve other networks", "networks_sample", "bf16", "nhwc", 12, 1.6, 1, _op("step")),
        Target("Eager networks with enable()", "networks_eager", "bf16", "nhwc", 9, 1.7, 1.1),
        Target(_SWEEP, "sweep", "tf32", "nchw", 467, 2, 0.9),
        Target(_SWEEP, "sweep", "bf16", "nhwc", 467, 2, 0.9),
        Target(_EPOCH, "epoch", "tf32", "nchw", 1),
    ],
    "cpu": [
        *(target._replace(layout=one) for target in _CPU_BOTH_LAYOUTS for one in ("nchw", "nhwc")),
        Target("Locally connected", "local", "fp32", "nchw", 10, 3),
        _LOCAL_MEMORY,
        _THREADS,
        _SCALING._replace(type="fp32", layout="nchw"),
        *_ffts(1, 2.5, 1.5, 2),
        _fft("plain, against FFTW", "plain, FFTW"),
        *_transforms(1.3, 2, 2, 2.5, 3, 3),
        *[
            Target("Through `scipy.fft`", "scipy_fft", type, "nchw", 24, 2, 1)
            for type in ("fp32", "fp64")
        ],
        Target(_SWEEP, "sweep", "fp32", "nchw", 467, 1.5, 0.9),
        Target(_SWEEP, "sweep", "bf16", "nhwc", 467, 1.5, 0.9),
        Target(_EPOCH, "epoch", "fp32", "nchw", 1),
    ],
}


def _row(figure: Figure) -> tuple[str, str]:
    """The layers of `maps` share their rows' names, and one must not hide behind the others."""
    is_map = figure.suite.startswith("maps")
    return figure.name, figure.op.split()[0] if is_map else figure.kind


def verdict(target: Target, results: Results) -> str:
    covered = [figure for figure in results.figures if target.covers(figure)]
    figures = [figure for figure in covered if figure.us]
    if not figures:
        return "failed" if covered else "not run"
    middle = mean(figures, target.score)
    rows = [mean(row, target.score) for row in grouped(figures, _row).values()]
    if target.is_cost:
        worst = max(rows)
        met = middle <= (target.mean or inf) and worst <= (target.worst_row or inf)
    else:
        worst = min(rows)
        least = min(target.mean or 0, mean(figures, target.or_peers) if target.or_peers else inf)
        met = middle >= least and worst >= (target.worst_row or 0)
    word = "met" if met and figures == covered else "missed"
    if len(covered) < target.figures:
        word += f" on {len(covered)} of {target.figures}"
    sign = "<=" if target.is_cost else ">="
    scores = [("mean", middle, target.mean), ("worst row", worst, target.worst_row)]
    return f"{word}: " + ", ".join(
        f"{name} {score:.2f}" + (f" ({sign} {goal:g})" if goal else "")
        for name, score, goal in scores
    )


def main() -> None:
    for results in Results.all_in(RESULTS):
        print(results.machine["hardware"])
        for target in TARGETS[results.machine["device"]]:
            if target.mean or target.worst_row:
                print(
                    f"  {target.label}, {target.type} {target.layout}: {verdict(target, results)}"
                )


if __name__ == "__main__":
    main()
