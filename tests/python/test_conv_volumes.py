"""What is particular to convolutions of volumes: their layouts, and causal padding."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as stock
from torch.testing import assert_close

import lamina
from lamina.torch import convert, functional, nn
from support import output_and_gradients

FORMATS = (torch.contiguous_format, torch.channels_last_3d)


@pytest.mark.parametrize("name", ["conv3d", "conv_transpose3d"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("batch", [1, 2])
def test_results_have_pytorchs_layout_and_gradients_their_tensors(name, dtype, batch, device):
    for formats in itertools.product(FORMATS, repeat=2):
        tensors = [
            torch.randn(shape, device=device).to(dtype, memory_format=layout).requires_grad_()
            for shape, layout in zip([(batch, 8, 4, 3, 5), (8, 8, 3, 2, 3)], formats, strict=True)
        ]
        output, gradients = output_and_gradients(getattr(functional, name), tensors)
        assert output.stride() == getattr(stock, name)(*tensors).stride()
        if name == "conv3d" or formats[0] == formats[1]:
            assert [one.stride()[1:] for one in gradients] == [one.stride()[1:] for one in tensors]


@pytest.mark.parametrize(
    ("padding", "zeros"),
    [([(2, 0)], (2, 0)), ([1, (0, 3)], (0, 3, 1, 1)), (((2, 0), 1, (0, 1)), (0, 1, 1, 1, 2, 0))],
)
def test_padding_may_differ_on_each_side(padding, zeros, device):
    name, options = f"conv{len(padding)}d", dict(dtype=torch.float64, device=device)
    shapes = (2, 3, *[5] * len(padding)), (4, 3, *[3] * len(padding))
    x, w = (torch.randn(shape, **options, requires_grad=True) for shape in shapes)
    ours, theirs = getattr(functional, name), getattr(stock, name)
    expected = output_and_gradients(lambda x, w: theirs(stock.pad(x, zeros), w), [x, w])
    assert_close(output_and_gradients(lambda x, w: ours(x, w, padding=padding), [x, w]), expected)
    arrays = [one.detach().cpu().numpy() for one in (x, w)]
    found = getattr(lamina, name)(*arrays, padding=padding)
    assert_close(torch.from_numpy(np.asarray(found)), expected[0].cpu())


@pytest.mark.hands_over
def test_pytorch_gets_uneven_padding_as_a_padded_copy():
    x, w = torch.randn(2, 3, 4, 4, 4, dtype=torch.complex64).split(1)
    expected = stock.conv3d(stock.pad(x, (0, 0, 1, 1, 2, 0)), w)
    assert_close(functional.conv3d(x, w, padding=((2, 0), 1, 0)), expected)


@pytest.mark.parametrize(
    ("error", "padding"),
    [(ValueError, ((1, 2, 3), 0, 0)), (ValueError, ((-1, 0), 0, 0)), (TypeError, ((0, 0.5), 0, 0))],
)
def test_bad_padding_is_named(error, padding):
    x = np.ones((1, 1, 3, 3, 3), np.float32)
    with pytest.raises(error, match=r"^padding: "):
        lamina.conv3d(x, x, padding=padding)


def test_convert_takes_both_layers(device):
    model = torch.nn.Sequential(
        torch.nn.Conv3d(2, 4, 3, padding=1, padding_mode="replicate"),
        torch.nn.ConvTranspose3d(4, 3, 2, stride=2),
    ).to(device, torch.float64)
    x = torch.randn(2, 2, 3, 4, 5, dtype=torch.float64, device=device)
    expected = model(x)
    assert list(map(type, convert(model, force=True))) == [nn.Conv3d, nn.ConvTranspose3d]
    assert_close(model(x), expected)
