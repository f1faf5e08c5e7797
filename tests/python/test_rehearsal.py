"""What a GPU compiles ahead of time. The CPU stands in for it, with plans that seem slow."""

import gc
import queue
import threading
import weakref
from functools import partial

import pytest
import torch
from torch import nn

import lamina.torch
from lamina.torch import _compilers, _launch, _rehearsal, functional
from lamina.torch._launch import Pass


class Plans:
    """The operands of the passes that were foreseen, and of those that a real call needed."""

    def __init__(self, monkeypatch):
        self.foreseen, self.needed, self.surprises = [], [], 0
        plan = Pass.plan

        def slowly(kernel, *arguments):
            operands = kernel.describe(*arguments).operands
            self.needed.append(operands)
            self.surprises += operands not in self.foreseen
            for thread in threading.enumerate():
                if isinstance(thread, threading.Timer):
                    thread.join()
            return plan(kernel, *arguments)

        lamina.torch.clear_plan_cache()
        monkeypatch.setattr(_rehearsal, "_guessed", set())
        monkeypatch.setattr(_launch, "_compiles", lambda _: True)
        monkeypatch.setattr(Pass, "plan", slowly)
        monkeypatch.setattr(
            _compilers, "start", lambda plan, _: self.foreseen.append(plan.args[0].operands)
        )


@pytest.fixture
def plans(monkeypatch):
    return Plans(monkeypatch)


class Block(nn.Module):
    calls = 0

    def __init__(self, source, width):
        super().__init__()
        self.first = nn.Conv2d(source, width, 3, 2, 1, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.second = nn.Conv2d(width, 2 * width, 1)
        self.shortcut = nn.Conv2d(source, 2 * width, 1, 2)

    def forward(self, x):
        Block.calls += 1
        return self.second(self.norm(self.first(x))) + self.shortcut(x)


def network():
    layers = nn.Conv2d(3, 5, 3), nn.MaxPool2d(2), Block(5, 6), Block(12, 7)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def step(model):
    y = model(torch.randn(2, 3, 26, 26).to(memory_format=torch.channels_last))
    if y.requires_grad:
        y.backward(torch.ones_like(y))


@pytest.mark.parametrize("name", ["conv2d", "batch_norm", "max_pool2d"])
def test_a_call_foresees_its_gradients(name, plans):
    x, w = torch.randn(2, 4, 6, 6, requires_grad=True), torch.randn(4, 4, 3, 3, requires_grad=True)
    arguments = {"conv2d": [w, w[0, :, 0, 0]], "batch_norm": [None] * 4 + [True], "max_pool2d": [2]}
    y = getattr(functional, name)(x, *arguments[name])
    y.backward(torch.ones_like(y))
    assert len(plans.needed) > 1
    assert plans.surprises <= 1


@pytest.mark.parametrize("training", [False, True])
def test_the_first_layer_of_a_converted_model_foresees_the_rest(training, plans):
    model = lamina.torch.convert(network().train(training))
    with torch.set_grad_enabled(training):
        step(model)
    assert len(plans.needed) >= 10
    assert plans.surprises <= 1
    assert all(operands in plans.needed for operands in plans.foreseen)


def test_stock_layers_are_foreseen_under_enable(plans):
    lamina.torch.enable()
    try:
        step(network())
    finally:
        lamina.torch.disable()
    assert len(plans.needed) >= 10
    assert plans.surprises <= 1


def test_a_rehearsal_runs_none_of_the_users_code_and_changes_nothing(plans, monkeypatch):
    model, hooked = lamina.torch.convert(network()), []
    model[3].norm.register_forward_hook(lambda *_: hooked.append(1))
    monkeypatch.setattr(Block, "calls", 0)
    step(model)
    assert plans.foreseen
    assert (Block.calls, len(hooked), model[3].norm.num_batches_tracked) == (2, 1, 1)


def test_the_threads_make_each_plan_once_and_outlive_a_failure():
    made = queue.SimpleQueue()
    for _ in range(20):
        _compilers.start(partial(int, object()))
    for name in ("first", "first", "second"):
        _compilers.start(partial(made.put, name))
    assert {made.get(timeout=30), made.get(timeout=30)} == {"first", "second"}
    assert made.empty()


def test_a_first_call_keeps_none_of_its_callers_tensors(plans):
    """An old autograd graph would hold memory, and spoil the capture of a CUDA graph."""

    def call():
        y = functional.max_pool2d(torch.randn(2, 4, 6, 6, requires_grad=True), 2)
        return weakref.ref(y)

    gc.disable()
    try:
        assert call()() is None
    finally:
        gc.enable()


def test_a_wrong_guess_is_not_reported_as_a_hand_over(plans, caplog):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = lamina.torch.nn.Conv2d(3, 3, 3)
            self.unused = lamina.torch.nn.Upsample(8, mode="bicubic")

        def forward(self, x):
            return self.conv(x)

    Network()(torch.randn(1, 3, 4, 4))
    assert plans.foreseen
    assert not caplog.records
