"""Programs that call `torch.fft`, under `enable()` and the compiler's back end."""

import pytest
import torch
from torch import fft, nn
from torch.testing import assert_close

from compiled import check
from support import output_and_gradients
from test_enable import enabled, profiled

pytestmark = [pytest.mark.hands_over, pytest.mark.usefixtures("fresh_compiler")]

FRAME = (-2, -1)


def overwritten_in_between(x, h):
    x = x.clone()
    spectrum = fft.fft2(x)
    x.mul_(2)
    return fft.ifft2(spectrum * h) + x


def added_to_in_between(x, h):
    x = x * h
    spectrum = fft.fft2(x)
    x += 1
    return fft.ifft2(spectrum * h) + x


def added_to_afterwards(x, h):
    x = x + h
    x += fft.ifft2(fft.fft2(x) * h)
    return x


def spectrum_used_twice(x, h):
    spectrum = fft.fft2(x)
    return fft.ifft2(spectrum * h) + spectrum


def long_convolution(x, h, n=12):
    return fft.irfft(fft.rfft(x, n=n) * fft.rfft(h.real, n=n), n=n)[..., :6]


# Of a real x (2, 5, 6) and a complex h (5, 6), and the operators that the back end makes of each.
PROGRAMS = {
    "plain": (lambda x, h: fft.ifft(h, 7, norm="ortho") + fft.fftn(x).sum(), {"fft"}),
    "real": (lambda x, h: fft.irfft2(fft.rfft2(x).exp() + h[:, :4], (5, 7)), {"rfft"}),
    "channels last": (lambda x, h: fft.rfft2(x * h.real, dim=(0, 1)), {"rfft"}),
    "first axis": (lambda x, h: fft.fft(x * h, dim=0).permute(1, 2, 0).view(-1), {"fft"}),
    "keywords of NumPy": (
        lambda x, h: fft.fft(x=fft.fftshift(x * h, axis=1), axis=0),
        {"fft", "fftshift"},
    ),
    "shift of an axis twice": (
        lambda x, h: fft.fftshift(fft.fft(fft.ifftshift(x * h, 1), dim=1), (1, -2)),
        {"fft", "fftshift"},
    ),
    "centred": (
        lambda x, h: fft.fftshift(fft.ifft2(fft.ifftshift(x * h, dim=FRAME)), dim=FRAME),
        {"fft"},
    ),
    "centred volume": (
        lambda x, h: fft.fftshift(fft.fftn(fft.ifftshift(x * h), norm="ortho")),
        {"fft"},
    ),
    "shifts of even axes swapped": (
        lambda x, h: fft.ifftshift(fft.fft(fft.fftshift(x * h, -1)), -1),
        {"fft"},
    ),
    "shifts of odd axes swapped": (
        lambda x, h: fft.ifftshift(fft.fft2(fft.fftshift(x * h, FRAME)), FRAME),
        {"fft", "fftshift"},
    ),
    "shifts of the batch too": (
        lambda x, h: fft.fftshift(fft.fft2(fft.ifftshift(x * h))),
        {"fft", "fftshift"},
    ),
    "filter": (lambda x, h: fft.ifft2(fft.fft2(x) * h.exp()), {"filter2"}),
    "filter of lines": (lambda x, h: fft.ifft(h * fft.fft(x)), {"filter2"}),
    "real filter": (
        lambda x, h: fft.irfft2(
            fft.rfft2(x, norm="ortho") * h[:, :4].exp(), x.shape[-2:], norm="ortho"
        ),
        {"rfilter2"},
    ),
    "filter with two norms": (lambda x, h: fft.ifft2(fft.fft2(x, norm="ortho") * h), {"fft"}),
    "filter that cuts its input": (lambda x, h: fft.ifft(fft.fft(x, 4) * h[:, :4], 6), {"fft"}),
    "overwritten in between": (overwritten_in_between, {"fft"}),
    "added to in between": (added_to_in_between, {"fft"}),
    "added to afterwards": (added_to_afterwards, {"fft"}),
    "spectrum used twice": (spectrum_used_twice, {"fft"}),
    "long convolution": (long_convolution, {"fft_conv1d"}),
    "convolution that wraps": (lambda x, h: long_convolution(x, h, 8), {"rfft"}),
}


def inputs(device):
    options = dict(device=device, requires_grad=True)
    return torch.randn(2, 5, 6, dtype=torch.double, **options), torch.randn(
        5, 6, dtype=torch.cdouble, **options
    )


def ours_among(names):
    found = {name.removeprefix("lamina::") for name in names if name.startswith("lamina::")}
    return {name.removesuffix("_backward_filter") for name in found} - {"sum"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_enable_takes_every_transform(name, device):
    program, tensors = PROGRAMS[name][0], inputs(device)
    expected = output_and_gradients(program, tensors)
    with enabled():
        found, names = profiled(lambda: output_and_gradients(program, tensors))
    assert_close(found, expected)
    assert ours_among(names)
    assert not [one for one in names if one.startswith("aten::_fft")]


def test_enable_keeps_pytorchs_layouts_and_refusals(device):
    x = torch.randn(3, 4, 6, device=device)
    calls = [lambda: fft.fft(x, dim=0), lambda: fft.rfft2(x, dim=(0, 1)), lambda: fft.fft2(x.mT)]
    expected = [call() for call in calls]
    with enabled():
        assert_close([call() for call in calls], expected, check_stride=True)
        with pytest.raises(RuntimeError):
            fft.rfft(x.bfloat16()[..., :5])


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_back_end_fuses_only_what_stays_the_same(name, dynamic):
    (program, operators), tensors = PROGRAMS[name], inputs("cpu")
    compiled = torch.compile(program, backend="lamina", fullgraph=True, dynamic=dynamic)
    assert_close(output_and_gradients(compiled, tensors), output_and_gradients(program, tensors))
    _, names = profiled(lambda: output_and_gradients(compiled, tensors))
    assert not [one for one in names if one.startswith("aten::_fft")]
    assert dynamic or ours_among(names) == operators


def test_a_factor_with_no_axes_does_not_widen_a_fused_filter():
    def program(x, gain):
        return fft.ifft2(fft.fft2(x) * gain)

    tensors = torch.randn(2, 5, 6), torch.randn((), dtype=torch.double)
    assert_close(torch.compile(program, backend="lamina")(*tensors), program(*tensors))


class GlobalFilter(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 2, 1)
        self.weight = nn.Parameter(torch.empty(4, 5, 4, 2).normal_())

    def forward(self, x):
        spectrum = fft.rfft2(self.before(x).relu())
        return self.after(fft.irfftn(spectrum * torch.view_as_complex(self.weight), x.shape[-2:]))


def test_a_filter_is_fused_between_convolutions(device):
    x = torch.randn(2, 3, 5, 7)
    _, names = profiled(lambda: check(GlobalFilter(), x, device=device))
    assert {"lamina::rfilter2", "lamina::rfilter2_backward_filter"} <= set(names)
