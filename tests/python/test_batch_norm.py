"""Batch normalisation, whose running statistics no other layer has."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch.testing import assert_close

import lamina
from lamina.torch import functional, nn
from properties import assert_near, check_many, dtypes, spare_pocl, tensors, to_tensor, widest
from support import output_and_gradients


def draw_problem(data, device):
    """The tensors in batch_norm's order, its options, a gradient, and PyTorch's results."""
    dtype, training = data.draw(dtypes), data.draw(st.booleans())
    shape = (
        data.draw(st.integers(4, 6)),
        *data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)),
    )
    kind = data.draw(st.sampled_from([dtype, torch.promote_types(dtype, torch.float32)]))
    mean, variance, weight, bias = (data.draw(tensors(shape[1:2], kind, device)) for _ in range(4))
    running = (
        (mean, variance.abs_().add_(0.5))
        if not training or data.draw(st.booleans())
        else (None, None)
    )
    affine = data.draw(st.sampled_from([(weight, bias), (weight, None), (None, None)]))
    inputs = [data.draw(tensors(shape, dtype, device)), *running, *affine]
    options = dict(training=training, momentum=0.25, eps=0.01)
    grad = data.draw(tensors(shape, dtype, device))
    exact = [one if one is None else widest(one).clone() for one in inputs]
    expected = results_of(torch.nn.functional.batch_norm, exact, options, widest(grad))
    return inputs, options, grad, expected


def results_of(function, inputs, options, grad):
    """The output, the gradients, and the running statistics afterwards."""
    leaves = [one.requires_grad_() for one in (inputs[0], *inputs[3:]) if one is not None]
    output = function(*inputs, **options)
    gradients = torch.autograd.grad(output, leaves, grad)
    return [output.detach(), *gradients, *(one for one in inputs[1:3] if one is not None)]


def test_against_pytorch(device):
    def check(data):
        inputs, options, grad, expected = draw_problem(data, device)
        results = results_of(functional.batch_norm, inputs, options, grad)
        assert results[0].dtype == inputs[0].dtype
        for result, reference in zip(results, expected, strict=True):
            assert_near(result, reference, result.dtype)

    check_many(check, device)


def test_arrays_against_pytorch(any_device):
    spare_pocl(any_device)

    def check(data):
        inputs, options, grad, expected = draw_problem(data, "cpu")
        x, mean, variance, weight, bias, grad = (
            one if one is None else lamina.asarray(one, device=any_device)
            for one in (*inputs, grad)
        )
        keep = options["training"] and data.draw(st.booleans())
        result = lamina.batch_norm(
            x, mean, variance, weight, bias, **options, return_statistics=keep
        )
        output, statistics = result if keep else (result, None)
        del options["momentum"]
        dx, dw, db = lamina.batch_norm_backward(
            grad, x, mean, variance, weight, **options, statistics=statistics
        )
        results = [output, dx, weight and dw, bias and db, mean, variance]
        for result, reference in zip(filter(None, results), expected, strict=True):
            assert_near(to_tensor(result), reference, to_tensor(result).dtype)

    check_many(check, any_device)


@pytest.mark.parametrize("options", [{}, dict(momentum=None), dict(track_running_stats=False)])
def test_the_module_follows_the_stock_one_through_training(options, device):
    layers = [one.BatchNorm2d(3, **options, device=device) for one in (nn, torch.nn)]
    for training, batch in [(True, 4), (True, 0), (True, 2), (False, 3)]:
        x = torch.randn(batch, 3, 2, 2, device=device, requires_grad=True)
        assert_close(
            *(
                output_and_gradients(
                    lambda x, *_, f=f, t=training: f.train(t)(x), [x, *f.parameters()]
                )
                for f in layers
            )
        )
        assert_close(*(layer.state_dict() for layer in layers))


def test_conversion_to_sync_batch_norm_keeps_the_state():
    layer = nn.BatchNorm2d(3, momentum=0.5)
    layer(torch.randn(4, 3, 2, 2))
    (converted,) = torch.nn.SyncBatchNorm.convert_sync_batchnorm(torch.nn.Sequential(layer))
    assert (type(converted), converted.weight is layer.weight) == (torch.nn.SyncBatchNorm, True)
    assert_close(converted.state_dict(), layer.state_dict())
    assert type(lamina.torch.convert(converted, force=True)) is torch.nn.SyncBatchNorm


def test_compiled_training_updates_the_running_statistics_once(device):
    layer, x = nn.BatchNorm2d(3, device=device), torch.randn(4, 3, 2, 2, device=device)
    eager = copy.deepcopy(layer)
    for one in (torch.compile(layer, fullgraph=True, backend="aot_eager"), eager):
        one(x).square().sum().backward()
    assert_close(layer.state_dict(), eager.state_dict())
    arguments = (x.requires_grad_(), None, None, layer.running_mean, layer.running_var, 0.1, 1e-5)
    assert set(torch.library.opcheck(torch.ops.lamina.batch_norm, arguments).values()) == {
        "SUCCESS"
    }


@pytest.mark.hands_over
def test_vmap_updates_each_samples_running_statistics():
    x, results = torch.randn(2, 4, 3), []
    for module in (functional, torch.nn.functional):
        mean, variance = torch.zeros(2, 3), torch.ones(2, 3)
        y = torch.vmap(lambda *inputs, f=module: f.batch_norm(*inputs, training=True))(
            x, mean, variance
        )
        results.append((y, mean, variance))
    assert_close(*results)
    with pytest.raises(ValueError, match="were not batched"):
        torch.vmap(lambda x: functional.batch_norm(x, mean[0], variance[0], training=True))(x)


X, C = torch.ones(2, 3, 4), torch.ones(3)
READ_ONLY = np.broadcast_to(np.float32(1), 3)


@pytest.mark.parametrize("package", [lamina, functional])
@pytest.mark.parametrize(
    ("error", "name", "arguments"),
    [
        (TypeError, "running_mean", (X, None, None)),
        (ValueError, "running_var", (X, C, C[:2])),
        (ValueError, "running_var", (X, C, None, None, None, True)),
        (TypeError, "weight", (X, C, C, C.double())),
        (ValueError, "input", (C, C, C)),
        (ValueError, "input", (X[:1, :, :1], None, None, None, None, True)),
        (ValueError, "eps", (X, None, None, None, None, True, 0.1, 0)),
        (TypeError, "momentum", (X, None, None, None, None, True, None)),
    ],
)
def test_errors_name_the_argument(package, error, name, arguments):
    with pytest.raises(error, match=f"^{name}: "):
        package.batch_norm(*arguments)


def test_running_statistics_must_be_writable():
    with pytest.raises(ValueError, match=r"^running_mean: is read-only"):
        lamina.batch_norm(X, READ_ONLY, C, training=True)
