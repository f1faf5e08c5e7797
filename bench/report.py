"""Turns the current results into the summary and the chart of docs/performance.md, a page of rows
for each machine, and the list of shape classes that `lamina.torch.convert` leaves alone."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from math import inf
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.results import RESULTS, Figure, Results
from bench.targets import TARGETS, Target, speed

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
ROWS = PAGE.with_name("results")
LOSSES = ROOT / "python" / "lamina" / "torch" / "losses.json"

BEGIN = "<!-- python -m bench.report writes from here -->"
END = "<!-- to here -->"

_CAVEATS = {"recorded": "against recorded times", "without torch.compile": "against eager alone"}


def _grouped(figures: Iterable[Figure], key: Callable[[Figure], Any]) -> dict[Any, list[Figure]]:
    groups = defaultdict(list)
    for figure in figures:
        groups[key(figure)].append(figure)
    return groups


def _mean(figures: list[Figure], score: Callable[[Figure], float] = speed) -> float:
    return geometric_mean(map(score, figures))


def losses(machines: list[Results]) -> dict[str, dict[str, list[str]]]:
    """A class loses if it fails, or its mean is under 1, in any type on any machine.

    The two 16-bit types share their kernels, and count as one. On a CPU their losses are listed
    apart, as the peer has matrix units for them that it lacks for float32.
    """
    found: dict[str, dict[str, list[str]]] = {}
    for results in machines:
        classed = (figure for figure in results.figures if figure.shape_class)
        groups = _grouped(
            classed, lambda one: (one.layout, one.shape_class, one.type.replace("fp16", "bf16"))
        )
        for (layout, shape_class, type), figures in groups.items():
            if any(figure.failure for figure in figures) or _mean(figures) < 1:
                device = results.machine["device"]
                apart = (device, type) == ("cpu", "bf16")
                layouts = found.setdefault("cpu 16-bit" if apart else device, {})
                layouts[layout] = sorted({shape_class, *layouts.get(layout, [])})
    return found


def _table(heading: list[str], lines: list[list[str]]) -> str:
    return "".join(
        f"| {' | '.join(line)} |\n" for line in [heading, ["---"] * len(heading), *lines]
    )


def _number(value: float) -> str:
    return "" if not value else f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _ratio(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 1 else f"*{ratio:.2f}x*"


def _measured(results: Results, target: Target) -> list[Figure]:
    return [figure for figure in results.figures if target.covers(figure) and figure.us]


def _row(figure: Figure) -> tuple[str, str]:
    """The layers of `maps` share their rows' names, and one must not hide behind the others."""
    return figure.name, figure.op.split()[0] if figure.suite.startswith(
        "maps"
    ) else figure.shape_class


def _goal(target: Target, figures: list[Figure]) -> str:
    goals = [f"{'at most ' if target.is_cost else ''}{target.mean:g}x"] if target.mean else []
    if target.worst_row:
        goals.append(f"no row {'over' if target.is_cost else 'under'} {target.worst_row:g}x")
    if target.or_peers and figures:
        goals.append(f"or the peer's {_mean(figures, target.or_peers):.2f}x")
    return ", ".join(goals)


def _summary_line(results: Results, target: Target) -> list[str]:
    line = [target.label, f"{target.type} {target.layout.upper()}"]
    figures = _measured(results, target)
    goal = _goal(target, figures)
    failed = sum(target.covers(figure) and not figure.us for figure in results.figures)
    if not figures:
        return [*line, "failed", "", goal, "", ""]
    mean, rows = _mean(figures, target.score), _grouped(figures, _row).values()
    worst = (max if target.is_cost else min)(_mean(row, target.score) for row in rows)
    if target.is_cost:
        scores = [f"{mean:.2f}x", f"{worst:.2f}x"]
        met = mean <= (target.mean or inf) and worst <= (target.worst_row or inf)
    else:
        scores = [_ratio(mean), _ratio(worst)]
        least = min(target.mean or 0, _mean(figures, target.or_peers) if target.or_peers else inf)
        met = mean >= least and worst >= (target.worst_row or 0)
    met = met and not failed
    basis = f"{len(figures)} of {target.figures}"
    for timing, caveat in _CAVEATS.items():
        if count := sum(figure.peer_timing == timing for figure in figures):
            basis += f", {count} {caveat}"
    basis += f", and {failed} failed" if failed else ""
    verdict = "partly run" if len(figures) + failed < target.figures else "met" if met else "missed"
    return [*line, *scores, goal, verdict if goal else "", basis]


def _section(results: Results) -> str:
    machine = results.machine
    rates = [f"{rate / 1e12:.3g} in {type}" for type, rate in machine["flops_per_second"].items()]
    text = (
        f"### {machine['hardware']}\n\n{machine['software']}. Measured ceilings: "
        f"{machine['bytes_per_second'] / 1e9:,.0f} GB/s; TFLOP/s {', '.join(rates)}. "
        f"[Every row]({ROWS.name}/{results.name}.md).\n\n"
    )
    targets = TARGETS[machine["device"]]
    run = [target for target in targets if any(map(target.covers, results.figures))]
    heading = ["Suite", "Type, layout", "Mean", "Worst row", "Target", "", "Figures"]
    text += _table(heading, [_summary_line(results, target) for target in run])
    # A suite that never ran is named once, and any other with what it lacks.
    started = {target.suite for target in run}
    missing = dict.fromkeys(
        f"{one.label} ({one.type} {one.layout.upper()})"
        if one.suite in started
        else f"`{one.suite}`"
        for one in targets
        if one not in run
    )
    return text + (f"\nNot measured: {'; '.join(missing)}.\n" if missing else "")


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
    "Memory factor": lambda one: f"{one.memory_factor:.2f}x" if one.memory_factor else "",
    "Peer": lambda one: one.peer + (f" ({one.peer_timing})" if one.peer_timing in _CAVEATS else ""),
}


def rows_page(results: Results) -> str:
    """Every figure of one machine. A table leaves out the columns that it would not fill."""
    text = (
        f"# {results.machine['hardware']}\n\n`make report` writes this page. "
        f"[Performance](../{PAGE.name}) has the summary, and its rules explain the columns.\n"
    )
    groups = _grouped(results.figures, lambda one: (one.suite, one.type, one.layout.upper()))
    for title, figures in sorted(groups.items()):
        columns = {name: cell for name, cell in _COLUMNS.items() if any(map(cell, figures))}
        lines = [[cell(figure) for cell in columns.values()] for figure in figures]
        text += f"\n## {', '.join(title)}\n\n{_table(list(columns), lines)}"
    return text


def page(text: str, machines: list[Results]) -> str:
    """The page with its generated part renewed."""
    before, after = text[: text.index(BEGIN)], text[text.index(END) :]
    chart = f"![Peer time over Lamina's time, by suite]({CHART.name})\n"
    sections = [chart, *map(_section, machines)] if machines else ["No results yet.\n"]
    return "\n".join([f"{before}{BEGIN}\n", *sections, after])


def _label(results: Results, target: Target) -> str:
    count = len(_measured(results, target))
    part = f", {count} of {target.figures} figures" if count < target.figures else ""
    return f"{target.label} ({target.type} {target.layout.upper()}{part})"


def draw(machines: list[Results], path: Path) -> None:
    import matplotlib.figure

    panels = [
        (
            results,
            [
                one
                for one in TARGETS[results.machine["device"]]
                if one.score is speed and _measured(results, one)
            ],
        )
        for results in machines
    ]
    heights = [len(targets) + 2.5 for _, targets in panels]
    chart = matplotlib.figure.Figure(figsize=(9, 0.27 * sum(heights) + 0.7), layout="constrained")
    grid = chart.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)
    for (axes,), (results, targets) in zip(grid, panels, strict=True):
        for place, target in enumerate(targets):
            figures = _measured(results, target)
            mean, ratios = _mean(figures), [figure.ratio for figure in figures]
            axes.barh(place, mean - 1, 0.7, left=1, color="#6ba3d6" if mean >= 1 else "#e8935e")
            axes.plot(ratios, [place] * len(ratios), ".", color="#333333", markersize=3)
            axes.text(
                1.01, place, f"{mean:.2f}x", transform=axes.get_yaxis_transform(), va="center"
            )
        labels = [_label(results, target) for target in targets]
        axes.set_yticks(range(len(targets)), labels)
        axes.set_ylim(len(targets) - 0.4, -0.6)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.tick_params(labelbottom=True)
        axes.grid(axis="x", color="#dddddd")
        axes.set_axisbelow(True)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(results.machine["hardware"], loc="left", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    chart.supxlabel(
        "PyTorch's fastest time / Lamina's. Bars are geometric means; dots are single passes.",
        fontsize=10,
    )
    with matplotlib.rc_context({"svg.hashsalt": "lamina", "svg.fonttype": "none"}):
        chart.savefig(path, metadata={"Date": None})


def main() -> None:
    machines = Results.all_in(RESULTS)
    PAGE.write_text(page(PAGE.read_text(), machines))
    ROWS.mkdir(exist_ok=True)
    for results in machines:
        (ROWS / f"{results.name}.md").write_text(rows_page(results))
    LOSSES.write_text(json.dumps(losses(machines), indent=2, sort_keys=True) + "\n")
    if machines:
        draw(machines, CHART)


if __name__ == "__main__":
    main()
