"""Real transforms, long convolutions, coils and patches, in both packages, against formulas."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch.testing import assert_close

import lamina
from lamina.torch import fft
from properties import assert_near, check_many, spare_pocl, tensors, to_tensor, widest
from support import stock

TRANSFORMS = [f"{inverse}rfft{axes}" for inverse in ("", "i") for axes in ("", "2", "n")]
STEPS = ["rfilter2", "fft_conv1d", "sense_normal", "gather_patches", "scatter_patches"]


def draw_transform(draw, name, shape):
    count = {"t": 1, "2": 2}.get(name[-1]) or draw(st.integers(1, len(shape)))
    dim = tuple(draw(st.permutations(range(len(shape))))[:count])
    options = dict(norm=draw(st.sampled_from([None, "ortho", "forward"])))
    lengths = draw(st.none() | st.tuples(*[st.integers(1, 9)] * count))
    options |= (
        dict(dim=dim[0], n=lengths and lengths[0]) if name[-1] == "t" else dict(dim=dim, s=lengths)
    )
    return [(shape, name[0] == "i")], options


def draw_operands(draw, name):
    """For each tensor its shape and whether it is complex, and then the options."""
    shape = draw(st.lists(st.integers(2, 7), min_size=3, max_size=4))
    if name in TRANSFORMS:
        return draw_transform(draw, name, shape)

    def narrowed(whole):
        return [draw(st.sampled_from([size, size, 1])) for size in whole][draw(st.integers(0, 1)) :]

    x = shape[draw(st.sampled_from([0, 0, 1])) :]
    if name == "rfilter2":
        return [(x, False), (narrowed([*shape[:-1], shape[-1] // 2 + 1]), True)], {}
    if name == "fft_conv1d":
        return [(x, False), ([*narrowed(shape[:-1]), draw(st.integers(1, 9))], False)], {}
    if name == "sense_normal":
        image = [*shape[:-3], *shape[-2:]]
        return [
            (image, True),
            (shape[draw(st.integers(0, len(shape) - 3)) :], True),
            (narrowed(image), False),
        ], {}
    image, is_complex = [*narrowed(shape[:-3]), 9, 8], draw(st.booleans())
    if name == "gather_patches":
        return [(image, is_complex), ([*narrowed(shape[:-2]), *shape[-2:]], is_complex)], dict(
            count=shape[-3]
        )
    return [(shape, is_complex), (narrowed(shape), is_complex)], dict(count=shape[-3], shape=image)


def draw_problem(data, name, device):
    """The arguments, the options, a gradient, and the expected output and gradients."""
    operands, options = draw_operands(data.draw, name)
    real = data.draw(st.sampled_from([torch.float32, torch.float64]))
    arguments = [
        data.draw(
            tensors(shape, real.to_complex() if is_complex else real, device)
        ).requires_grad_()
        for shape, is_complex in operands
    ]
    if "count" in options:
        corners = torch.arange(2 * options.pop("count"), device=device).view(-1, 2) * 5 % 13 - 3
        arguments.insert(1, corners)
    exact = [widest(one).requires_grad_() if one.requires_grad else one.cpu() for one in arguments]
    output = getattr(stock, name)(*exact, **options)
    grad = data.draw(
        tensors(output.shape, real.to_complex() if output.is_complex() else real, device)
    )
    gradients = torch.autograd.grad(output, leaves_of(exact), widest(grad))
    return arguments, options, grad, [output.detach(), *gradients]


def leaves_of(arguments):
    return [one for one in arguments if one.requires_grad]


@pytest.mark.parametrize("name", TRANSFORMS + STEPS)
def test_torch_function(name, device):
    def check(data):
        arguments, options, grad, expected = draw_problem(data, name, device)
        output, leaves = getattr(fft, name)(*arguments, **options), leaves_of(arguments)
        results = [output, *torch.autograd.grad(output, leaves, grad)]
        for result, reference, like in zip(results, expected, [grad, *leaves], strict=True):
            assert_near(result, reference, like.dtype)

    check_many(check, device, 20)


def array_gradients(name, arrays, options, grad):
    x = arrays[0]
    if name in TRANSFORMS:
        return [getattr(lamina, f"{name}_backward")(grad, x.shape, **options)]
    if name not in ("rfilter2", "fft_conv1d"):
        return getattr(lamina, f"{name}_backward")(grad, *arrays)
    return [
        getattr(lamina, f"{name}_backward_data")(grad, arrays[1], x.shape),
        getattr(lamina, f"{name}_backward_filter")(grad, x, arrays[1].shape),
    ]


@pytest.mark.parametrize("name", TRANSFORMS + STEPS)
def test_array_function(name, any_device):
    if name != "irfft":
        spare_pocl(any_device)

    def check(data):
        arguments, options, grad, expected = draw_problem(data, name, "cpu")
        *arrays, dy = [
            lamina.asarray(one.detach(), device=any_device) for one in (*arguments, grad)
        ]
        output = getattr(lamina, name)(*arrays, **options)
        results = [output, *array_gradients(name, arrays, options, dy)]
        for result, reference, like in zip(
            results, expected, [grad, *leaves_of(arguments)], strict=True
        ):
            assert_near(to_tensor(result), reference, like.dtype)

    check_many(check, any_device, 20)


@pytest.mark.parametrize("package", [lamina, fft])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("length", [12, 15])
def test_16_bit_signals_keep_a_wide_spectrum(package, dtype, length):
    x, kernel = torch.randn(2, 3, length).to(dtype), torch.randn(3, length)
    named = dtype if package is fft else str(dtype).removeprefix("torch.")
    spectrum = to_tensor(package.rfft(x))
    assert_near(spectrum, torch.fft.rfft(x.double()), torch.complex64)
    for wide in (spectrum, spectrum.cdouble()):
        assert_near(to_tensor(package.irfft(wide, length, dtype=named)), x.double(), dtype)
    assert_near(
        to_tensor(package.rfilter2(x, spectrum[0])), stock.rfilter2(x.double(), spectrum[0]), dtype
    )
    assert_near(
        to_tensor(package.fft_conv1d(x, kernel)), stock.fft_conv1d(x.double(), kernel), dtype
    )


def test_mixed_precision_gives_each_gradient_its_own_type(device):
    x = torch.randn(2, 3, 8, device=device).bfloat16().requires_grad_()
    for kernel in (torch.randn(3, 8, device=device), torch.randn(3, 5, device=device).half()):
        inputs, exact = (
            (x, kernel.requires_grad_()),
            [widest(one).requires_grad_() for one in (x, kernel)],
        )
        expected = torch.autograd.grad(stock.fft_conv1d(*exact).sum(), exact)
        results = torch.autograd.grad(fft.fft_conv1d(*inputs).sum(), inputs)
        for result, reference, like in zip(results, expected, inputs, strict=True):
            assert_near(result, reference, like.dtype)


def test_a_line_does_not_spoil_its_neighbour(device):
    for length in (8, 9):
        x = torch.ones(4, 3, length, device=device)
        x[1] = torch.nan
        for y in (fft.rfft(x), fft.rfft2(x), fft.rfilter2(x, x[0, :, :5]), fft.fft_conv1d(x, x[0])):
            assert y.isfinite().flatten(1).all(1).tolist() == [True, False, True, True]


@pytest.mark.parametrize("package", [lamina, fft])
def test_masks_are_boolean_and_the_coil_axis_is_optional(package):
    x, maps = torch.randn(2, 5, 6, dtype=torch.cfloat), torch.randn(2, 3, 5, 6, dtype=torch.cfloat)
    mask = torch.rand(2, 5, 6) > 0.5
    expected = stock.sense_normal(x, maps, mask)
    assert_close(to_tensor(package.sense_normal(x, maps, mask)), expected)
    assert_close(to_tensor(package.sense_normal(x, maps, mask[:, None])), expected)
    assert_close(
        to_tensor(package.sense_normal(x[:, None], maps, mask[:, None])), expected[:, None]
    )


def test_patches_outside_the_image_are_zero_and_write_nothing():
    image, probe = np.arange(1, 7, dtype=np.uint16).reshape(2, 3), np.ones((2, 2), bool)
    corners = np.array([[-1, 2], [2**62, 0], [0, -(2**63)]])
    patches = lamina.gather_patches(image, corners, probe)
    assert patches.tolist() == [[[0, 0], [3, 0]], [[0, 0], [0, 0]], [[0, 0], [0, 0]]]
    assert lamina.scatter_patches(patches + 1, corners, probe, (2, 3)).tolist() == [
        [0, 0, 4],
        [0, 0, 0],
    ]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "u4", "i8", "u8"])
def test_corners_of_other_integers_are_widened(dtype):
    image, corners = np.arange(6.0).reshape(2, 3), np.array([[1, 1], [1, 0]], dtype)
    corners[1, 1] = np.iinfo(dtype).max
    arrays, expected = (image, corners, np.ones((1, 2))), [[[4, 5]], [[0, 0]]]
    assert lamina.gather_patches(*arrays).tolist() == expected
    assert fft.gather_patches(*map(torch.from_numpy, arrays)).tolist() == expected


def test_a_half_spectrum_has_a_half_signal(device):
    spectrum = torch.randn(3, 5, device=device).half()
    expected = torch.fft.irfft(spectrum.float()).half()
    assert_close(fft.irfft(spectrum), expected)
    assert_close(fft.irfft(spectrum.to(torch.complex32)), expected)


X, Z = torch.ones(2, 3, 4), torch.ones(2, 3, 4, dtype=torch.complex64)
CORNERS = torch.zeros(2, 2, dtype=torch.int32)


@pytest.mark.parametrize("package", [lamina, fft])
@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (TypeError, "input", lambda f: f.rfft(Z)),
        (ValueError, "input", lambda f: f.rfft(X[..., :0])),
        (ValueError, "dim", lambda f: f.rfftn(X, dim=())),
        (ValueError, "dim", lambda f: f.rfft(X[0, 0, 0])),
        (ValueError, "n", lambda f: f.irfft(Z[..., :1])),
        (TypeError, "dtype", lambda f: f.irfft(Z, dtype="int32")),
        (TypeError, "out", lambda f: f.irfft(Z, 4, out=Z.clone())),
        (ValueError, "dim", lambda f: f.centered_fftn(Z, 3)),
        (TypeError, "x", lambda f: f.rfilter2(Z, Z)),
        (ValueError, "h", lambda f: f.rfilter2(X, Z)),
        (TypeError, "kernel", lambda f: f.fft_conv1d(X, Z)),
        (ValueError, "kernel", lambda f: f.fft_conv1d(X, X[0, :2])),
        (ValueError, "maps", lambda f: f.sense_normal(Z, Z[0], X)),
        (ValueError, "maps", lambda f: f.sense_normal(Z, Z[..., :3], X)),
        (TypeError, "mask", lambda f: f.sense_normal(Z, Z, Z)),
        (ValueError, "mask", lambda f: f.sense_normal(Z, Z, X[..., :3])),
        (TypeError, "corners", lambda f: f.gather_patches(Z[0], CORNERS.float(), Z)),
        (ValueError, "corners", lambda f: f.gather_patches(Z[0], CORNERS[0], Z)),
        (ValueError, "probe", lambda f: f.gather_patches(Z[0], CORNERS[:1], Z)),
        (ValueError, "patches", lambda f: f.scatter_patches(Z, CORNERS[:1], Z, (5, 5))),
        (ValueError, "shape", lambda f: f.scatter_patches(Z, CORNERS, Z, (5, -5))),
        (ValueError, "shape", lambda f: f.scatter_patches(Z, CORNERS, Z, (2, 5, 5))),
    ],
)
def test_errors_name_the_argument(package, error, name, call):
    with pytest.raises(error, match=f"^{name}: "):
        call(package)


def test_errors_quote_the_shape_that_was_given():
    with pytest.raises(ValueError, match=r"^kernel: .* \(2, 4\) .* \(2, 3, 4\)"):
        fft.fft_conv1d(X, X[0, :2])
    with pytest.raises(ValueError, match=r"^probe: .* \(3, 1, 2, 2\) "):
        fft.gather_patches(X, CORNERS, torch.ones(3, 1, 2, 2))
