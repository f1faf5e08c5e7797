"""A convolution and its gradients on each device named, against NumPy."""

import sys

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import lamina

random = np.random.default_rng(0)
x, w, dy = (
    random.uniform(-1, 1, shape).astype(np.float32)
    for shape in [(2, 5, 9, 8), (7, 5, 3, 3), (2, 7, 7, 6)]
)
x_windows = sliding_window_view(x, (3, 3), axis=(2, 3))
dy_windows = sliding_window_view(np.pad(dy, [(0, 0), (0, 0), (2, 2), (2, 2)]), (3, 3), axis=(2, 3))
expected = [
    np.einsum("ncpqrs,kcrs->nkpq", x_windows, w),
    np.einsum("nkhwrs,kcrs->nchw", dy_windows, w[:, :, ::-1, ::-1]),
    np.einsum("ncpqrs,nkpq->kcrs", x_windows, dy),
]

for device in sys.argv[1:]:
    images, filters, gradient = (lamina.asarray(one, device=device) for one in (x, w, dy))
    results = [
        lamina.conv2d(images, filters),
        lamina.conv2d_backward_data(gradient, filters, x.shape),
        lamina.conv2d_backward_filter(gradient, images, w.shape),
    ]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result.numpy(), wanted, atol=2e-5)
    print(f"{device} is right")
