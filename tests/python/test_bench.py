"""The benchmark's harness and report. Nothing here judges a time."""

import os
import time

import pytest
import torch
from torch.testing import assert_close

import lamina
from bench import measure, report, targets, timing
from bench.contest import TOLERANCES, WORKLOADS, Case, Contest, Suite, error_between
from bench.peers import clblast, runtimes
from bench.results import RESULTS, Figure, Results
from bench.suites import SUITES, conv, local, maps, networks, sweep
from bench.survey import fit
from bench.workers import Worker
from lamina.torch._operators import conv as conv_operators
from support import local_conv2d, run_python

MACHINE = {
    "device": "cpu",
    "hardware": "Abacus, 2 threads",
    "software": "Lamina",
    "bytes_per_second": 1e9,
    "flops_per_second": {"fp32": 1e9},
}


def test_a_run_measures_the_rows_asked_for(tmp_path):
    options = "--device cpu --suite conv_dense local --row resnet-5b cifar-* --layout nchw"
    options += " --type fp32 --no-compile"
    run_python("-m", "bench", *options.split(), "--results", tmp_path)
    (results,) = Results.all_in(tmp_path)
    assert [(one.name, one.op) for one in results.figures] == [
        ("resnet-5b", "forward"),
        ("resnet-5b", "backward_data"),
        ("resnet-5b", "backward_filter"),
        ("cifar-local3", "forward"),
        ("cifar-local3", "forward+backward"),
    ]
    for one in results.figures:
        assert min(one.us, one.peer_us, one.floor_us, one.peak_mib, one.peer_peak_mib) > 0
        assert one.fma_percent > 0
        assert (one.memory_factor >= 1) == (one.suite == "local")
    timings = [one.peer_timing for one in results.figures]
    assert timings == 3 * ["side by side"] + 2 * ["without torch.compile"]
    page = report.page(report.BEGIN + report.END, [results])
    assert "| Locally connected layers | fp32 NCHW | eager PyTorch |" in page


@pytest.mark.parametrize("wrong", [1.01, float("nan")])
def test_a_wrong_result_gets_no_time(wrong, monkeypatch):
    def contests(_):
        for op, value in (("wrong", wrong), ("right", 1.0)):
            result = torch.tensor([1.0, value])
            forms = result.clone, {"peer": result.clone}
            yield Contest(op, *forms, lambda result=result: error_between(result, torch.ones(2)))

    monkeypatch.setitem(SUITES, "trial", Suite(list, contests))
    case = Case("trial", {"name": "row"}, "fp32", "nchw", "cpu", recorded=False, compile=False)
    bad, good = measure.measure(case, MACHINE)
    assert (bad.us, bad.failure[:12]) == (0, "wrong result")
    assert good.us > 0


@pytest.mark.parametrize(("scale", "passes"), [(1, True), (1.01, False)])
def test_float64_settles_a_difference_from_the_peer(scale, passes, monkeypatch):
    row = dict(name="row", n=16, c=2, hw=5, k=2, r=3, stride=1, pad=0)
    case = Case("conv_dense", row, "fp32", "nchw", "cpu", recorded=False, compile=False)
    peer, launch = conv._pytorch, conv.PASSES["forward"].launch

    def inexact_peer(op, row, x, *others):
        return peer(op, row, x if x.dtype == torch.float64 else 0.9 * x, *others)

    monkeypatch.setattr(conv, "_pytorch", inexact_peer)
    monkeypatch.setattr(conv.PASSES["forward"], "launch", lambda values: scale * launch(values))
    assert (next(conv.DENSE.contests(case)).check() <= TOLERANCES["fp32"]) == passes


@pytest.mark.parametrize("native", [True, False])
def test_bfloat16_has_a_peer_on_any_processor(native, monkeypatch):
    monkeypatch.setattr(conv, "onednn_takes", lambda _: native)
    row = dict(name="row", n=16, c=2, hw=5, k=3, r=3, stride=1, pad=0)
    for contest in conv.DENSE.contests(
        Case("conv_dense", row, "bf16", "nhwc", "cpu", False, False)
    ):
        ((name, peer),) = contest.peers.items()
        assert name == ("pytorch" if native else "pytorch through float32")
        assert_close(peer(), contest.ours(), rtol=2e-2, atol=0.1)


@pytest.mark.parametrize("suite", ["conv_blocks", "linear"])
def test_the_fused_suites_checks_agree_with_lamina(suite):
    for row in WORKLOADS[suite]:
        small = row | dict(n=32, c=8, k=8, hw=6, tokens=3, groups=min(row.get("groups", 1), 8))
        for contest in SUITES[suite].contests(
            Case(suite, small, "fp32", "nhwc", "cpu", False, False)
        ):
            assert contest.check() <= TOLERANCES["fp32"], (row["name"], contest.op)


def test_a_race_of_separate_pools_waits_for_spinning_threads():
    running, large = [], torch.ones(1 << 20)
    timing.race(
        [lambda: (running.append(timing._running_threads()), large.neg())],
        "cpu",
        separate_pools=True,
    )
    assert set(running) == {1}


def test_scaling_times_both_sides_on_one_thread_too(monkeypatch):
    seen, threads = [], torch.get_num_threads()

    def race(*_, **__):
        seen.append(torch.get_num_threads())
        return [len(seen) * 1.0, len(seen) * 10.0]

    monkeypatch.setattr(measure, "race", race)
    row = dict(name="row", n=16, c=2, hw=5, k=3, r=3, stride=1, pad=0)
    case = Case("conv_scaling", row, "fp32", "nhwc", "cpu", False, False)
    figure = next(measure.measure(case, MACHINE))
    assert [*seen, torch.get_num_threads()] == [threads, 1, threads]
    assert (figure.us, figure.one_thread_us, figure.peer_one_thread_us) == (1e6, 2e6, 2e7)


@pytest.mark.parametrize("wrong_pass", ["forward", "backward_filter"])
def test_a_networks_check_notices_wrong_convolutions(wrong_pass, monkeypatch):
    row = dict(
        name="row", source="torchvision/convnext_tiny", training=True, n=1, image=(3, 32, 32)
    )
    case = Case("networks_eager", row, "fp32", "nhwc", "cpu", False, False)
    contest = next(SUITES["networks_eager"].contests(case))
    limit = TOLERANCES["fp32"] * contest.tolerance_scale
    assert contest.check() <= limit
    right = getattr(conv_operators, wrong_pass)
    monkeypatch.setattr(conv_operators, wrong_pass, lambda *arguments: 1.01 * right(*arguments))
    monkeypatch.setattr(networks, "_MOST_BATCHES", 2)  # a failing check takes them all
    assert contest.check() > limit


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_outlives_errors_crashes_and_hangs():
    worker = Worker("cpu", 1)
    try:
        for request, error, seconds in [
            ((int, "x"), ChildProcessError, 60),
            ((os._exit, 1), ChildProcessError, 60),
            ((time.sleep, 100), TimeoutError, 0.1),
        ]:
            worker.ask(*request)
            with pytest.raises(error):
                list(worker.answers(time.monotonic() + seconds))
        worker.ask(int, "7")
        assert list(worker.answers(time.monotonic() + 60)) == [7]
    finally:
        worker.stop()


def test_peak_memory_counts_what_is_freed_again():
    assert timing.peak_bytes(lambda: len(torch.empty(1000)) + len(torch.empty(10)), "cpu") == 4000


@pytest.mark.parametrize("form", [local.view_bmm, local.unfold_bmm, local.bmm_per_tap])
def test_the_peers_are_locally_connected_layers(form):
    x, w = torch.randn(2, 3, 7, 7), torch.randn(4, 4, 5, 3, 3, 3)
    assert_close(form(x, w, 2, 1), local_conv2d(x, w, None, 2, 1))


def test_runs_merge_and_the_report_sums_them_up(tmp_path):
    def add(name, us, kind):
        figure = Figure("conv_dense", name, "forward", "fp32", "nchw", us, 100.0)
        figure.kind = kind
        Results.for_machine(tmp_path, MACHINE).add(figure)

    add("a", 1000.0, "dense")
    add("b", 200.0, "pointwise")
    add("a", 12.5, "dense")
    machines = Results.all_in(tmp_path)
    page = report.page(f"before\n{report.BEGIN}stale{report.END}\nafter", machines)
    assert "| Dense convolution | fp32 NCHW | PyTorch | 2.00x | *0.50x* | 1 of 2 |" in page
    assert page.startswith("before\n")
    assert page.endswith("\nafter")
    assert "stale" not in page


def test_the_page_the_readme_and_the_chart_keep_a_network_that_loses(tmp_path):
    results = Results.for_machine(tmp_path, MACHINE)
    for name, us in (("resnet18-one-image", 500.0), ("unet-inference", 8000.0)):
        results.add(Figure("networks_deployed", name, "step", "fp32", "nchw", us, 4000.0))
    blank = report.BEGIN + report.END
    assert "| U-Net, inference | 16 | 4.00 | 8.00 | *0.50x* |" in report.page(blank, [results])
    assert "is 2.00x as fast" in report.readme(blank, [results])
    assert "from 0.50x to 8.00x" in report.readme(blank, [results])
    report.draw([results], tmp_path / "chart.svg")
    assert "2.00x" in (tmp_path / "chart.svg").read_text()


def test_the_summary_hides_neither_a_slow_operation_nor_a_failure(tmp_path):
    results = Results.for_machine(tmp_path, MACHINE)
    for op, us in (("lrn", 12.5), ("elu", 200.0)):
        results.add(Figure("maps", "row", op, "fp32", "nchw", us, 100.0, kind=op))
    results.add(Figure("local", "row", "forward", "fp32", "nchw", failure="wrong result"))
    page = report.page(report.BEGIN + report.END, [results])
    assert "layers | fp32 NCHW | PyTorch | 2.00x | *0.50x* | 1 of 2 |" in page
    assert "Locally connected layers | fp32 NCHW | PyTorch | failed |" in page
    assert "| row | forward | failed: wrong result |" in report.rows_page(results)


def verdicts_of(results):
    return [targets.verdict(one, results) for one in targets.TARGETS[results.machine["device"]]]


@pytest.mark.parametrize(
    ("ours", "peers", "verdict"), [(12, 14, "met"), (8, 7, "met"), (8, 9, "missed")]
)
def test_threads_must_gain_eleven_times_or_what_the_peers_do(ours, peers, verdict, tmp_path):
    results = Results.for_machine(tmp_path, MACHINE)
    for row in conv.SCALING.rows(False):
        for op in conv.PASSES:
            figure = Figure("conv_scaling", row["name"], op, "fp32", "nhwc", 1.0, 2.0)
            figure.one_thread_us, figure.peer_one_thread_us = ours, 2 * peers
            results.add(figure)
    assert f"{verdict}: mean {ours}.00 (>= 11), worst row {ours}.00" in verdicts_of(results)


def test_the_pages_agree_with_the_results():
    machines = Results.all_in(RESULTS)
    pages = {path.stem: path.read_text() for path in report.ROWS.iterdir()}
    assert pages == {one.name: report.rows_page(one) for one in machines}
    assert report.PAGE.read_text() == report.page(report.PAGE.read_text(), machines)
    assert report.README.read_text() == report.readme(report.README.read_text(), machines)


@pytest.mark.parametrize("suite", ["maps", "maps_scaling", "maps_opencl"])
def test_the_memory_bound_layers_pass_their_checks(suite):
    rows = maps.rows([dict(name="row", n=32, c=6, hw=7)])
    assert {row["map"] for row in rows} > {op.partition(":")[0] for op in WORKLOADS["map_ops"]}
    if suite == "maps_opencl":
        if not any(name.startswith("opencl") for name in lamina.devices()):
            pytest.skip("needs an OpenCL device")
        rows = [row for row in rows if row["map"] == "max_pool"]  # each kernel takes PoCL a second
    for row in rows:
        for contest in SUITES[suite].contests(
            Case(suite, row, "fp32", "nhwc", "cpu", False, False)
        ):
            assert contest.check() <= TOLERANCES["fp32"], contest.op


@pytest.mark.parametrize("suite", ["norms", "norms_opencl"])
def test_the_norms_pass_their_checks(suite):
    rows = {row["kind"]: row | dict(n=32, c=32, hw=5) for row in WORKLOADS["norms"]}
    if suite == "norms_opencl":
        if not any(name.startswith("opencl") for name in lamina.devices()):
            pytest.skip("needs an OpenCL device")
        rows = {"layer": rows["layer"]}  # each kernel takes PoCL a second
    for row in rows.values():
        for contest in SUITES[suite].contests(
            Case(suite, row, "fp32", "nhwc", "cpu", False, False)
        ):
            assert contest.check() <= TOLERANCES["fp32"], (row["kind"], contest.op)


def test_the_convolutions_of_volumes_pass_their_checks():
    for row in WORKLOADS["conv_volumes"]:
        small = {**row, "sides": [3, 4, 6]}
        case = Case("conv_volumes", small, "fp32", "nhwc", "cpu", False, False)
        errors = [contest.check() for contest in SUITES["conv_volumes"].contests(case)]
        assert len(errors) == len(row.get("passes", range(3)))
        assert max(errors) <= TOLERANCES["fp32"], row


def test_the_maps_of_volumes_pass_their_checks():
    for row in WORKLOADS["volume_maps"]:
        case = Case(
            "volume_maps", {**row, "d": 4, "h": 8, "w": 12}, "fp32", "nhwc", "cpu", False, False
        )
        errors = [contest.check() for contest in SUITES["volume_maps"].contests(case)]
        assert len(errors) == 2
        assert max(errors) <= TOLERANCES["fp32"], row


@pytest.mark.parametrize("suite", ["conv_opencl", "conv_clblast"])
def test_convolutions_through_opencl_pass_their_checks(suite):
    if not any(name.startswith("opencl") for name in lamina.devices()):
        pytest.skip("needs an OpenCL device")
    if suite == "conv_clblast" and not clblast.library():
        pytest.skip("needs CLBlast")
    row = dict(name="row", n=2, c=6, hw=9, k=5, r=3, stride=2, pad=1)
    forward = next(SUITES[suite].contests(Case(suite, row, "fp32", "nchw", "cpu", False, False)))
    assert forward.flops == 2 * (2 * 5 * 5 * 5) * (6 * 3 * 3)
    assert forward.check() <= TOLERANCES["fp32"]


def test_a_slice_of_the_sweep_passes_its_checks():
    rows = SUITES["sweep"].rows(False)
    assert len({row["name"] for row in rows}) == len(rows) == 467
    small = [row for row in rows if row["times"] == 1 and sweep._work(row)[0] < 3e7]
    for row in small[::4]:
        (contest,) = SUITES["sweep"].contests(
            Case("sweep", row, "fp64", "nhwc", "cpu", False, False)
        )
        assert contest.check() < 1e-6, row


def test_the_runtimes_run_the_network_that_they_are_given():
    network, images = torch.nn.Conv2d(3, 4, 3).eval(), torch.randn(1, 3, 8, 8)
    for start in runtimes.starters(network, images, "fp32").values():
        form = start()
        assert_close(torch.tensor(form()[0]), network(images))


def test_the_floor_and_eager_pytorch_have_targets_of_their_own(tmp_path):
    figure = Figure("maps", "row", "elu forward", "fp32", "nchw", 50.0, 60.0, 40.0, eager_us=200.0)
    for device, line in [
        ("cuda", "mean 1.25 (<= 1.3)"),
        ("cpu", "mean 4.00 (>= 3)"),
    ]:
        results = Results.for_machine(tmp_path, {**MACHINE, "device": device})
        results.add(figure)
        assert any(line in verdict for verdict in verdicts_of(results))


def test_fitting_recovers_constants_despite_a_disturbed_time():
    def estimates(constants):
        launch, rate = constants["launch"], constants["rate"]
        return {
            str(size): {str(count): count * launch + size / count / rate for count in (1, 2, 4)}
            for size in range(10, 400, 10)
        }

    times = estimates({"launch": 3, "rate": 5})
    times["50"]["2"] *= 10
    constants = {"launch": 1, "rate": 9, "unused": 7}
    for _ in range(5):
        constants = fit._fitted(times, constants, estimates)
    assert constants == pytest.approx({"launch": 3, "rate": 5, "unused": 7}, rel=0.02)


def test_zeros_agree_only_with_zeros():
    assert error_between(torch.zeros(3), torch.zeros(3)) == 0
    assert error_between(torch.ones(3), torch.zeros(3)) > 1
