"""Publishes the current results: the tables and the chart of docs/performance.md, the README's
figures, and a page of rows for each machine.

Every ratio is the peer's time over Lamina's, and every figure counts in some summary.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bench import titles
from bench.contest import Case
from bench.results import RESULTS, Figure, Results, grouped, mean
from bench.suites import SUITES

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
ROWS = PAGE.with_name("results")

BEGIN = "<!-- python -m bench.report writes from here -->"
END = "<!-- to here -->"

# What a figure's peer was, if it was not timed as the rules ask.
_CAVEATS = {
    "recorded": "PyTorch's recorded times",
    "without torch.compile": "eager PyTorch",
    "without OpenVINO": "ONNX Runtime",
}
_WITHOUT_GRAPHS = "step without graphs"


def _table(columns: Mapping[str, Callable[[Any], str]], rows: Iterable[Any]) -> str:
    """It leaves out the columns that no row fills."""
    rows = list(rows)
    filled = {name: cell for name, cell in columns.items() if any(map(cell, rows))}
    lines = [list(filled), ["---"] * len(filled)]
    lines += [[cell(row) for cell in filled.values()] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _number(value: float) -> str:
    return "" if not value else f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _milliseconds(us: float) -> str:
    return _number(us / 1e3) if not us or us >= 1e4 else f"{us / 1e3:#.3g}"


def _ratio(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 1 else f"*{ratio:.2f}x*"


class Group(NamedTuple):
    """The figures of one kind of work, in one type and layout, on one machine."""

    results: Results
    figures: list[Figure]

    @property
    def first(self) -> Figure:
        return self.figures[0]

    @property
    def timed(self) -> list[Figure]:
        return [figure for figure in self.figures if figure.us]

    @property
    def hardware(self) -> str:
        return self.results.machine["hardware"]

    @property
    def form(self) -> str:
        return f"{self.first.type} {self.first.layout.upper()}"

    @property
    def peer(self) -> str:
        notes = [titles.peer(self.first)]
        for timing, peer in _CAVEATS.items():
            count = sum(figure.peer_timing == timing for figure in self.figures)
            if count == len(self.figures):
                return peer
            if count:
                notes.append(f"{count} against {peer}")
        return "; ".join(notes)


def _groups(results: Results, networks: bool) -> list[Group]:
    figures = [one for one in results.figures if one.suite.startswith("networks") == networks]
    places = {suite: place for place, suite in enumerate(SUITES)}
    found = grouped(
        figures, lambda one: (places.get(one.suite, -1), titles.work(one), one.type, one.layout)
    )
    return [Group(results, found[key]) for key in sorted(found)]


def _networks(machines: list[Results]) -> list[Group]:
    return [group for results in machines for group in _groups(results, networks=True)]


def _steps(group: Group) -> list[Figure]:
    return [figure for figure in group.figures if figure.op != _WITHOUT_GRAPHS]


def _speed_up(figure: Figure | None) -> str:
    return "" if figure is None else _ratio(figure.ratio) if figure.us else "failed"


def _network_columns(group: Group) -> dict[str, Callable[[Figure], str]]:
    suite, device = group.first.suite, group.results.machine["device"]
    batches = {
        row["name"]: str(Case(suite, row, "", "", device, False, False).batch)
        for row in SUITES[suite].rows(device != "cpu")
    }
    eager = {figure.name: figure for figure in group.figures if figure.op == _WITHOUT_GRAPHS}
    return {
        "Network": lambda one: titles.network(one.name),
        "Batch": lambda one: batches.get(one.name, ""),
        "Peer, ms": lambda one: _milliseconds(one.peer_us),
        "Lamina, ms": lambda one: _milliseconds(one.us),
        "Speed-up": _speed_up,
        "Without CUDA graphs": lambda one: _speed_up(eager.get(one.name)),
        "Peer, MiB": lambda one: _number(one.peer_peak_mib),
        "Lamina, MiB": lambda one: _number(one.peak_mib if one.peer_peak_mib else 0),
    }


def _link_to_rows(results: Results) -> str:
    return f"[Every row]({ROWS.name}/{results.name}.md)"


def _network_sections(machines: list[Results]) -> Iterable[str]:
    for hardware, groups in grouped(_networks(machines), lambda group: group.hardware).items():
        yield f"### Networks on {hardware}\n"
        yield f"{groups[0].results.machine['software']}. {_link_to_rows(groups[0].results)}.\n"
        for group in groups:
            yield f"{titles.work(group.first)}, against {group.peer}, in {group.form}:\n"
            yield _table(_network_columns(group), _steps(group))


def _losing(group: Group) -> str:
    failed = len(group.figures) - len(group.timed)
    slower = sum(figure.ratio < 1 for figure in group.timed)
    return f"{slower} of {len(group.timed)}" + (f", and {failed} failed" if failed else "")


def _share_of_ceiling(group: Group) -> str:
    bounded = [figure for figure in group.timed if figure.floor_us]
    return f"{mean(bounded, lambda one: one.floor_us / one.us):.0%}" if bounded else ""


_SUMMARY: dict[str, Callable[[Group], str]] = {
    "Work": lambda group: titles.work(group.first),
    "Type, layout": lambda group: group.form,
    "Against": lambda group: group.peer,
    "Speed-up": lambda group: _ratio(mean(group.timed)) if group.timed else "failed",
    "Worst": lambda group: _ratio(min(one.ratio for one in group.timed)) if group.timed else "",
    "Slower in": _losing,
    "Of the ceiling": _share_of_ceiling,
}


def _layer_sections(machines: list[Results]) -> Iterable[str]:
    for results in machines:
        machine, groups = results.machine, _groups(results, networks=False)
        if not groups:
            continue
        rates = [f"{rate / 1e12:.3g} in {of}" for of, rate in machine["flops_per_second"].items()]
        yield f"### Layers on {machine['hardware']}\n"
        yield (
            f"{machine['software']}. Measured ceilings: {machine['bytes_per_second'] / 1e9:,.0f} "
            f"GB/s; TFLOP/s {', '.join(rates)}. {_link_to_rows(results)}.\n"
        )
        yield _table(_SUMMARY, groups)


def _gain(one_thread_us: float, us: float) -> str:
    return f"{one_thread_us / us:.1f}x" if one_thread_us else ""


_COLUMNS: dict[str, Callable[[Figure], str]] = {
    "Row": lambda one: one.name,
    "Pass": lambda one: one.op + (" (by cuFFT)" if one.kernel == "cufft" else ""),
    "Lamina µs": lambda one: f"failed: {one.failure}" if one.failure else _number(one.us),
    "Peer µs": lambda one: _number(one.peer_us),
    "Ratio": lambda one: _ratio(one.ratio) if one.us else "",
    "Floor µs": lambda one: _number(one.floor_us),
    "Of FMA peak": lambda one: f"{one.fma_percent:.0f}%" if one.fma_percent else "",
    "Over one thread": lambda one: _gain(one.one_thread_us, one.us),
    "Peer over one thread": lambda one: _gain(one.peer_one_thread_us, one.peer_us),
    "MiB": lambda one: _number(one.peak_mib),
    "Peer MiB": lambda one: _number(one.peer_peak_mib),
    "Operands' share": lambda one: f"{1 / one.memory_factor:.0%}" if one.memory_factor else "",
    "Peer": lambda one: one.peer + (f" ({one.peer_timing})" if one.peer_timing in _CAVEATS else ""),
}


def rows_page(results: Results) -> str:
    """Every figure of one machine."""
    text = (
        f"# {results.machine['hardware']}\n\n`make report` writes this page. "
        f"[Performance](../{PAGE.name}) has the summary, and "
        "[the benchmark's rules](../benchmark.md#rules) explain the columns.\n"
    )
    groups = grouped(results.figures, lambda one: (one.suite, one.type, one.layout.upper()))
    for title, figures in sorted(groups.items()):
        text += f"\n## {', '.join(title)}\n\n{_table(_COLUMNS, figures)}"
    return text


def _renewed(text: str, parts: Iterable[str]) -> str:
    return "\n".join([f"{text[: text.index(BEGIN)]}{BEGIN}\n", *parts, text[text.index(END) :]])


def page(text: str, machines: list[Results]) -> str:
    """docs/performance.md with its generated part renewed."""
    parts = [
        "## Whole networks\n",
        f"![Lamina's speed-up on whole networks, for each machine and peer]({CHART.name})\n",
        *_network_sections(machines),
        "## Single layers and transforms\n",
        "A speed-up is the geometric mean over a suite's layers and passes. *Of the ceiling* is "
        "Lamina's speed as a share of what the machine's memory and arithmetic allow.\n"
        "A table leaves out the suites that have not been run on its machine.\n",
        *_layer_sections(machines),
    ]
    return _renewed(text, parts)


def readme(text: str, machines: list[Results]) -> str:
    """The README with the GPU's networks in full, and a sentence for inference on each CPU."""
    parts = []
    for group in _networks(machines):
        kind = group.first.suite, group.first.type, group.first.layout
        if kind == ("networks", "bf16", "nhwc") and group.results.machine["device"] != "cpu":
            network, batch, peer, ours, speed_up, *_ = _network_columns(group).items()
            columns = dict([network, batch, ("`torch.compile`, ms", peer[1]), ours, speed_up])
            gain = mean([figure for figure in _steps(group) if figure.us])
            parts.append(
                f"One step on an {group.hardware}, in bfloat16, as a CUDA graph. "
                f"The geometric mean of the speed-ups is {gain:.2f}x.\n"
            )
            parts.append(_table(columns, _steps(group)))
        elif kind == ("networks_deployed", "fp32", "nchw") and group.timed:
            ratios = [figure.ratio for figure in group.timed]
            parts.append(
                f"On a CPU ({group.hardware}), float32 inference is {mean(group.timed):.2f}x as "
                f"fast as {group.peer}: from {min(ratios):.2f}x to {max(ratios):.2f}x over "
                f"{len(ratios)} networks and batch sizes.\n"
            )
    return _renewed(text, parts)


def draw(machines: list[Results], path: Path) -> None:
    """A bar for each table of networks, and a dot for each network."""
    import matplotlib.figure

    timed = [group._replace(figures=_steps(group)) for group in _networks(machines)]
    panels = grouped((group for group in timed if group.timed), lambda group: group.hardware)
    if not panels:
        return
    heights = [len(groups) for groups in panels.values()]
    size = 8, 0.45 * sum(heights) + 0.5 * len(panels) + 0.6
    chart = matplotlib.figure.Figure(figsize=size, layout="constrained")
    grid = chart.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)
    for (axes,), (hardware, groups) in zip(grid, panels.items(), strict=True):
        for place, group in enumerate(groups):
            middle, ratios = mean(group.timed), [figure.ratio for figure in group.timed]
            axes.barh(place, middle, 0.7, color="#8fbbe3")
            colours = ["#222222" if ratio >= 1 else "#d9480f" for ratio in ratios]
            axes.scatter(ratios, [place] * len(ratios), 14, colours, zorder=3)
            beside = axes.get_yaxis_transform()
            axes.text(1.01, place, f"{middle:.2f}x", transform=beside, va="center", weight="bold")
        labels = [f"{titles.work(one.first)}, {one.form}\nagainst {one.peer}" for one in groups]
        axes.set_yticks(range(len(groups)), [one.replace("`", "") for one in labels], fontsize=8.5)
        axes.set_ylim(len(groups) - 0.5, -0.5)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(hardware, loc="left", fontsize=10, weight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    chart.supxlabel(
        "Speed-up: higher is better. A dot is a network, and a bar is their geometric mean.",
        fontsize=9,
    )
    with matplotlib.rc_context({"svg.hashsalt": "lamina", "svg.fonttype": "none"}):
        chart.savefig(path, metadata={"Date": None})


def main() -> None:
    machines = Results.all_in(RESULTS)
    PAGE.write_text(page(PAGE.read_text(), machines))
    README.write_text(readme(README.read_text(), machines))
    ROWS.mkdir(exist_ok=True)
    for results in machines:
        (ROWS / f"{results.name}.md").write_text(rows_page(results))
    draw(machines, CHART)


if __name__ == "__main__":
    main()
