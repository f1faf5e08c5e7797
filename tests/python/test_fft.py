"""The Fourier transforms of both packages against torch.fft in complex128."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close

import lamina
from lamina.torch import fft
from properties import assert_near, check_many, spare_pocl, tensors, to_tensor, wide_dtypes, widest
from support import stock

# test_fft_real.py has the others.
COMPLEX_TRANSFORMS = [
    name
    for name in fft.__all__
    if not any(part in name for part in ("rf", "conv", "sense", "patches"))
]


@st.composite
def problems(draw, name):
    """The shapes of the tensors, and the options."""
    shape = draw(st.lists(st.integers(1, 7), min_size=2, max_size=4))
    if name in ("filter2", "project_modulus2"):
        other = [draw(st.sampled_from([size, size, 1])) for size in shape]
        x = shape[draw(st.sampled_from([0, 0, len(shape) - 2])) :]
        return [x, other[draw(st.integers(0, 2)) :]], {}
    if "centered" in name:
        return [shape], {} if name[-1] == "2" else dict(
            dim=draw(st.sampled_from([None, 0, (1, 0)]))
        )
    count = {"t": 1, "2": 2}.get(name.removesuffix("shift")[-1]) or draw(st.integers(1, len(shape)))
    order = draw(st.permutations(range(len(shape))))
    dim = tuple(axis - len(shape) * draw(st.booleans()) for axis in order[:count])
    if "shift" in name:
        return [shape], dict(dim=draw(st.sampled_from([None, dim[0], tuple(order[1:])])))
    options = dict(norm=draw(st.sampled_from([None, "ortho", "forward", "backward"])))
    if draw(st.booleans()):
        options["dim"] = dim[0] if name.endswith("fft") else dim
    if name.endswith("fft"):
        options["n"] = draw(st.none() | st.integers(1, 9))
    else:
        options["s"] = draw(st.none() | st.tuples(*[st.integers(1, 9) | st.just(-1)] * count))
    return [shape], options


def draw_problem(data, name, device):
    sizes, options = data.draw(problems(name))
    dtype = data.draw(wide_dtypes)
    types = [dtype, dtype.to_real() if name == "project_modulus2" else dtype.to_complex()]
    inputs = [
        data.draw(tensors(size, kind, device)) for size, kind in zip(sizes, types, strict=False)
    ]
    exact = [widest(one).requires_grad_() for one in inputs]
    output = getattr(stock, name)(*exact, **options)
    kind = dtype if "shift" in name else dtype.to_complex()
    grad = data.draw(tensors(output.shape, kind, device))
    gradients = torch.autograd.grad(output, exact, widest(grad))
    return inputs, options, grad, [output.detach(), *gradients]


@pytest.mark.parametrize("name", COMPLEX_TRANSFORMS)
def test_torch_transform(name, device):
    def check(data):
        inputs, options, grad, expected = draw_problem(data, name, device)
        output = getattr(fft, name)(*[one.requires_grad_() for one in inputs], **options)
        results = [output, *torch.autograd.grad(output, inputs, grad)]
        for result, reference, like in zip(results, expected, [grad, *inputs], strict=True):
            assert_near(result, reference, like.dtype)

    check_many(check, device, 20)


def array_gradients(name, inputs, options, grad):
    x = inputs[0]
    if name == "filter2":
        yield lamina.filter2_backward_data(grad, inputs[1], x.shape)
        yield lamina.filter2_backward_filter(grad, x, inputs[1].shape)
    elif name == "project_modulus2":
        yield from lamina.project_modulus2_backward(grad, *inputs)
    else:
        shape = [x.shape] if "norm" in options else []
        yield getattr(lamina, f"{name}_backward")(grad, *shape, **options)


@pytest.mark.parametrize("name", COMPLEX_TRANSFORMS)
def test_array_transform(name, any_device):
    if name != "centered_fft2":
        spare_pocl(any_device)

    def check(data):
        inputs, options, grad, expected = draw_problem(data, name, "cpu")
        *arrays, dy = [lamina.asarray(one, device=any_device) for one in (*inputs, grad)]
        output = getattr(lamina, name)(*arrays, **options)
        results = [output, *array_gradients(name, arrays, options, dy)]
        for result, reference, like in zip(results, expected, [grad, *inputs], strict=True):
            tensor = to_tensor(result)
            assert_near(tensor if like.is_complex() else tensor.real, reference, like.dtype)

    check_many(check, any_device, 20)


def test_numpy_in_gives_numpy_out_under_numpys_keywords():
    x = np.arange(30, dtype=np.uint8).reshape(2, 3, 5)
    for name, options in [
        ("fft", dict(axis=1, n=4)),
        ("ifft2", dict(axes=(0, 2))),
        ("fft2", dict(axes=None)),
        ("fftn", dict(s=np.array([4, 2]), axes=np.array([2, 0]))),
        ("fftshift", dict(axes=2)),
    ]:
        result, expected = getattr(lamina, name)(x, **options), getattr(np.fft, name)(x, **options)
        assert (type(result), result.dtype) == (np.ndarray, expected.dtype)
        assert_allclose(result, expected, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["fft2", "centered_ifft2", "ifftshift", "filter2", "project_modulus2"]
)
def test_in_place(name):
    x = torch.randn(2, 5, 6, dtype=torch.complex128).numpy()
    others = [np.abs(x[0])] if name in ("filter2", "project_modulus2") else []
    before = x.copy()
    expected = getattr(lamina, name)(x, *others)
    assert_array_equal(x, before)
    assert getattr(lamina, name)(x, *others, out=x) is x
    assert_allclose(x, expected, atol=1e-12)


def test_a_residual_is_the_frame_less_its_projection(device):
    x = torch.randn(2, 4, 5, dtype=torch.cdouble, device=device, requires_grad=True)
    modulus = torch.rand(4, 5, dtype=torch.double, device=device, requires_grad=True)
    grad, results = torch.randn_like(x), []
    for y in (
        fft.project_modulus2(x, modulus, residual=True),
        x - stock.project_modulus2(x, modulus),
    ):
        results.append([y, *torch.autograd.grad(y, (x, modulus), grad)])
    assert_close(*results)

    arrays = [one.numpy(force=True) for one in (grad, x, modulus)]
    y = lamina.project_modulus2(*arrays[1:], residual=True)
    found = [y, *lamina.project_modulus2_backward(*arrays, residual=True)]
    assert_close(found, [one.numpy(force=True) for one in results[1]])


def test_a_mask_is_a_filter_of_the_images_precision():
    x, mask = torch.randn(4, 6, dtype=torch.complex64), torch.rand(6) > 0.5
    assert_close(torch.from_numpy(lamina.filter2(x.numpy(), mask.numpy())), stock.filter2(x, mask))


def test_a_mask_has_a_spectrum():
    aperture = np.tri(4, 5, dtype=bool)
    assert_allclose(lamina.fft2(aperture), np.fft.fft2(aperture), atol=1e-12)
    assert_allclose(lamina.centered_fft2(aperture), lamina.centered_fft2(1.0 * aperture))


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "uint32", "uint64"])
def test_a_shift_keeps_every_bit_of_an_integer(dtype, device):
    x = np.arange(-(2**15), 2**15 + 1).astype(dtype)
    assert_array_equal(fft.fftshift(torch.from_numpy(x).to(device)).cpu(), np.fft.fftshift(x))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint16", "uint32", "uint64", ">u2"])
def test_integer_frames_are_taken_as_numpy_takes_them(dtype):
    frames = (np.arange(-15, 15) * 2001).astype(dtype).reshape(2, 3, 5)
    for name in ("fft2", "rfft2", "irfft", "fftshift"):
        result, expected = getattr(lamina, name)(frames), getattr(np.fft, name)(frames)
        assert result.dtype == expected.dtype
        assert_allclose(result, expected, rtol=0, atol=1e-14 * np.abs(1.0 * expected).max())
    assert_allclose(lamina.rfilter2(frames, np.ones(3, bool)), frames, atol=1e-14 * frames.max())
    assert_array_equal(lamina.fftshift(frames, out=frames.copy()), np.fft.fftshift(frames))


def test_other_types_follow_pytorch(device):
    x = torch.arange(6, device=device).view(2, 3)
    assert_close(fft.fft2(x), torch.fft.fft2(x))
    assert_close(fft.fft(x.half()), torch.fft.fft(x.float()))
    assert_close(fft.fftshift(x > 1), torch.fft.fftshift(x > 1))
    assert_close(fft.filter2(x.float(), x > 1), stock.filter2(x.float(), x > 1))
    out = torch.empty(0, dtype=torch.complex64, device=device)
    assert fft.ifft(x, out=out) is out
    assert_close(out, torch.fft.ifft(x))
    assert fft.fft2(x.expand(0, 2, 3)).shape == (0, 2, 3)


Z = torch.ones(2, 3, 4, dtype=torch.complex64)


@pytest.mark.parametrize("package", [lamina, fft])
@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (TypeError, "input", lambda f: f.fft([1.0])),
        (ValueError, "input", lambda f: f.fft(Z[..., :0])),
        (ValueError, "n", lambda f: f.fft(Z, 0)),
        (ValueError, "n", lambda f: f.fft(Z, 2**40)),
        (TypeError, "n", lambda f: f.fft(Z, 2.0)),
        (ValueError, "dim", lambda f: f.fft(Z, dim=3)),
        (TypeError, "dim", lambda f: f.fft(Z, dim=(0, 1))),
        (ValueError, "dim", lambda f: f.fft2(Z[0, 0])),
        (ValueError, "dim", lambda f: f.fftn(Z, dim=(1, -2))),
        (ValueError, "dim", lambda f: f.fftshift(Z, -4)),
        (ValueError, "s", lambda f: f.fft2(Z, (4,))),
        (ValueError, "s", lambda f: f.fftn(Z, (1, 1, 1, 1))),
        (ValueError, "norm", lambda f: f.ifft(Z, norm="unitary")),
        (TypeError, "out", lambda f: f.fft(Z, out=Z.real.clone())),
        (ValueError, "x", lambda f: f.centered_fft2(Z[0, 0])),
        (ValueError, "h", lambda f: f.filter2(Z, Z[..., :3])),
        (ValueError, "h", lambda f: f.filter2(Z[:, :1], Z)),
        (TypeError, "modulus", lambda f: f.project_modulus2(Z, Z)),
    ],
)
def test_errors_name_the_argument(package, error, name, call):
    with pytest.raises(error, match=f"^{name}: "):
        call(package)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("grad_output", lambda: lamina.fft_backward(Z, (2, 3, 5))),
        ("x_shape", lambda: lamina.filter2_backward_data(Z, Z, (3, 3, 4))),
        ("h_shape", lambda: lamina.filter2_backward_filter(Z, Z, (3, 5))),
        ("grad_output", lambda: lamina.project_modulus2_backward(Z[0], Z, Z.real)),
    ],
)
def test_gradients_refuse_shapes_that_do_not_fit(name, call):
    with pytest.raises(ValueError, match=f"^{name}: "):
        call()
