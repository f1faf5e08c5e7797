"""The array package's pooling and resizing of sequences and volumes, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional as stock

import lamina

SEQUENCE, VOLUME = (2, 3, 11), (2, 3, 5, 4, 7)
CALLS = [
    ("max_pool1d", SEQUENCE, dict(kernel_size=3, stride=2, padding=1, dilation=2)),
    ("max_pool1d", SEQUENCE[1:], dict(kernel_size=4, ceil_mode=True)),
    ("max_pool3d", VOLUME, dict(kernel_size=(3, 2, 2), stride=(1, 2, 3), padding=(1, 0, 1))),
    ("max_pool3d", VOLUME[1:], dict(kernel_size=2, dilation=(2, 1, 1))),
    ("avg_pool1d", SEQUENCE, dict(kernel_size=4, stride=3, padding=2, count_include_pad=False)),
    ("avg_pool3d", VOLUME, dict(kernel_size=2, padding=(1, 0, 1), ceil_mode=True)),
    ("avg_pool3d", VOLUME, dict(kernel_size=(3, 1, 2), divisor_override=5)),
    ("adaptive_avg_pool1d", SEQUENCE, dict(output_size=4)),
    ("adaptive_avg_pool3d", VOLUME, dict(output_size=(3, None, 2))),
    ("interpolate", VOLUME, dict(scale_factor=(1.5, 2, 0.5))),
    ("interpolate", VOLUME, dict(scale_factor=(1.5, 2, 0.5), mode="trilinear")),
    ("interpolate", VOLUME, dict(size=(9, 3, 8), mode="trilinear", align_corners=True)),
]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("name", "shape", "options"), CALLS)
def test_values_and_gradients_are_pytorchs(name, shape, options, channels_last):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    expected = getattr(stock, name)(x, **options)
    dy = torch.randn_like(expected)
    expected.backward(dy)

    given = x.detach().movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x.detach()
    forward, backward = getattr(lamina, name), getattr(lamina, f"{name}_backward")
    np.testing.assert_allclose(forward(given.numpy(), **options), expected.detach(), 1e-12, 1e-12)
    if name.startswith("max"):
        _, indices = forward(given.numpy(), **options, return_indices=True)
        assert (
            indices.tolist() == getattr(stock, name)(x, **options, return_indices=True)[1].tolist()
        )
        dx = backward(dy.numpy(), indices, shape, **options)
    else:
        dx = backward(dy.numpy(), shape, **({} if name.startswith("adaptive") else options))
    np.testing.assert_allclose(dx, x.grad, 1e-12, 1e-12)


def test_a_channels_last_volume_stays_so():
    x = np.ones((2, 4, 4, 4, 3), np.float32).transpose(0, 4, 1, 2, 3)
    for y in (lamina.max_pool3d(x, 2), lamina.avg_pool3d(x, 2), lamina.interpolate(x, 5)):
        assert y.strides[1] == y.itemsize


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("input", lambda: lamina.max_pool1d(np.ones(VOLUME), 2)),
        ("input", lambda: lamina.avg_pool3d(np.ones(SEQUENCE), 2)),
        ("input", lambda: lamina.interpolate(np.ones(VOLUME), 3, mode="bilinear")),
        ("kernel_size", lambda: lamina.max_pool3d(np.ones(VOLUME), (2, 2))),
        ("kernel_size", lambda: lamina.max_pool3d(np.ones(VOLUME), (6, 1, 1))),
        ("padding", lambda: lamina.avg_pool1d(np.ones(SEQUENCE), 2, padding=2)),
        ("input_shape", lambda: lamina.avg_pool1d_backward(np.ones(SEQUENCE), (2, 4, 22), 2)),
    ],
)
def test_errors_name_the_argument(argument, call):
    with pytest.raises(ValueError, match=f"^{argument}:"):
        call()
