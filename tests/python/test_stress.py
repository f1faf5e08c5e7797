"""Many threads, forked processes and long axes."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

import lamina.torch
from bench.contest import TOLERANCES, Case
from bench.suites import growth
from bench.timing import peak_bytes
from compiled import Wired, randomise, two_blocks
from support import run_python


@pytest.mark.hands_over
def test_eight_threads_share_a_compiled_model_and_its_gradients(device, fresh_compiler):
    model = randomise(Wired(two_blocks)).to(device, torch.float64).eval()
    compiled = torch.compile(copy.deepcopy(model), backend="lamina", fullgraph=True)
    batches = torch.randn(8, 2, 8, 6, 6, dtype=torch.float64, device=device).unbind()
    together = threading.Barrier(8, timeout=120)

    def step(module, x):
        y = module(x)
        gradients = torch.autograd.grad(y, [*module.parameters()], y, allow_unused=True)
        return [y, *(one for one in gradients if one is not None)]

    def steps(x):
        together.wait()
        return [step(compiled, x) for _ in range(10)]

    alone = [step(compiled, x) for x in batches]
    assert_close(alone, [step(model, x) for x in batches])
    lamina.torch.clear_plan_cache()  # so that the threads also race to plan
    with ThreadPoolExecutor(8) as pool:
        assert_close([*pool.map(steps, batches)], [[one] * 10 for one in alone], rtol=0, atol=0)


# It runs in a process of its own, where a child that hangs cannot hold up the other tests.
FORKS = """
import multiprocessing, signal, sys, threading
import torch, lamina.torch
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 32, 3), nn.GroupNorm(4, 32), nn.MaxPool2d(2)).double()
images = torch.randn(6, 1, 3, 64, 64, dtype=torch.float64)
expected = torch.stack([model(x) for x in images]).detach()

def features(index):
    signal.alarm(120)
    with torch.autograd.profiler.profile() as profile, torch.no_grad():
        y = model(images[index])
    assert any(event.name.startswith("lamina::conv") for event in profile.function_events)
    return y

class Features(torch.utils.data.Dataset):
    __len__ = lambda _: len(images)
    __getitem__ = lambda _, index: features(index)

def child():
    torch.set_num_threads(1)  # PyTorch's own OpenMP threads do not survive a fork
    torch.testing.assert_close(features(0), expected[0])
    lamina.torch.disable()
    torch.testing.assert_close(model(images[0]), expected[0])

def keep_planning(stop):
    while not stop.is_set():
        lamina.torch.clear_plan_cache()
        model(images[0]).sum().backward()

lamina.torch.enable()
nn.Conv2d(3, 8, 3).to(sys.argv[1])(images[0].to(sys.argv[1], torch.float32)).sum().backward()
stop, fork = threading.Event(), multiprocessing.get_context("fork")
busy = threading.Thread(target=keep_planning, args=[stop], daemon=True)
busy.start()
for _ in range(4):
    (process := fork.Process(target=child)).start()
    process.join()
    assert process.exitcode == 0
loader = torch.utils.data.DataLoader(Features(), 2, num_workers=2, multiprocessing_context=fork)
torch.testing.assert_close(torch.cat([*loader]), expected)
stop.set()
busy.join()
torch.testing.assert_close(features(0), expected[0])
"""


def test_enable_survives_forks_and_a_data_loaders_workers(device):
    run_python("-c", FORKS, device)


@pytest.mark.parametrize("row", growth.ROWS, ids=lambda row: row["name"])
def test_ten_times_an_axis_takes_at_most_ten_times_the_memory(row):
    (contest,) = growth.SUITE.contests(Case("growth", row, "fp32", "nhwc", "cpu", False, False))
    (ten_runs,) = contest.peers.values()  # whose peak is that of one
    assert contest.check() <= TOLERANCES["fp32"]
    tiles = torch.get_num_threads() << 20  # each thread's, which a small problem does not fill
    assert peak_bytes(contest.ours, "cpu") <= 10 * peak_bytes(ten_runs, "cpu") + tiles
