"""The functions that only libTHZC has. test_runtime*.py cover those of every tensor type."""

import numpy as np
import pytest

from . import libraries, torch7
from .torch7 import assert_close, refused

V = 0.5 - 2j


@pytest.fixture
def complexes(random):
    return lambda *shape: random(*shape) + 1j * random(*shape)


PARTS = {
    "abs": np.abs,
    "arg": np.angle,
    "norm": lambda z: abs(z) ** 2,
    "real": np.real,
    "imag": np.imag,
}


@pytest.mark.parametrize("name", PARTS)
def test_parts(torch, complexes, name):
    z = complexes(3, 4)
    source, real = torch.strided(z, "ZCuda"), torch.empty()
    torch.call(f"THZCudaTensor_{name}", real, source)
    assert_close(real, PARTS[name](z))
    assert real.strides == (4, 1)
    torch.call(f"THZCudaTensor_z{name}", source, source)
    assert_close(source, PARTS[name](z))


def test_sign_is_never_zero(torch):
    sign = torch.empty()
    torch.THZCudaTensor_sign(
        sign, torch.tensor([0, 2 - 1j, -2 + 1j, 1e-7 - 1j, -1e-7 + 1j, -1e-7], "ZCuda")
    )
    assert_close(sign, [1, 1, -1, -1, 1, -1], 0)


WITH_A_REAL = {
    "cre": lambda z, r: r + 1j * z.imag,
    "cim": lambda z, r: z.real + 1j * r,
    "cmulZR": np.multiply,
    "cdivZR": np.divide,
}


@pytest.mark.parametrize("name", WITH_A_REAL)
def test_a_complex_with_a_real(torch, random, complexes, name):
    z, r = complexes(3, 4), random(2, 6)
    source, result = torch.tensor(z, "ZCuda"), torch.empty("ZCuda")
    getattr(result, name)(source, torch.strided(r))
    assert_close(result, WITH_A_REAL[name](z, r.reshape(3, 4)))
    assert_close(source, z, 0)


def test_polar_does_not_copy_an_expanded_stride(torch, random):
    angles, result = random(6), torch.empty("ZCuda")
    result.polar(torch.view("Cuda", [-2], 0, (2, 3), (0, 0)), torch.tensor(angles))
    assert_close(result, -2 * np.exp(1j * angles.reshape(2, 3)))
    assert result.strides == (3, 1)


def test_one_part_is_set_and_the_other_kept(torch, random, complexes):
    z, r = complexes(3, 4), random(12)
    tensor, real, r = torch.strided(z, "ZCuda"), torch.tensor(r), r.reshape(3, 4)
    tensor.copyRe(real)
    assert_close(tensor, r + 1j * z.imag, 0)
    tensor.fillim(5)
    assert_close(tensor, r + 5j, 0)
    tensor.fillre(-3)
    assert_close(tensor, np.full((3, 4), -3 + 5j), 0)
    tensor.copyIm(real)
    assert_close(tensor, -3 + 1j * r, 0)
    assert (tensor.memory()[::2] == 77).all()


@pytest.mark.skipif(len(libraries.devices()) < 2, reason="there is one device")
def test_a_part_may_come_from_another_device():
    here, there = map(torch7.on, libraries.devices()[:2])
    tensor = here.tensor([1j, 2j], "ZCuda")
    tensor.copyRe(there.tensor([3, 4]))
    assert_close(tensor, [3 + 1j, 4 + 2j], 0)


def test_conj_and_masked_fill(torch, complexes):
    z = complexes(2, 2)
    tensor = torch.strided(z, "ZCuda")
    tensor.conj(tensor)
    tensor.maskedFill(torch.tensor([0, np.nan, -2, -0.0]), V)
    assert_close(tensor, np.where([[0, 1], [1, 0]], V, z.conj()), 0)


def test_powers_and_quotients_of_zero(torch):
    result = torch.empty("ZCuda")
    result.cpow(torch.tensor([0, 0], "ZCuda"), torch.tensor([0, 2 + 1j], "ZCuda"))
    assert_close(result, [1, 0], 0)
    result.cdiv(torch.tensor([1 + 1j], "ZCuda"), torch.tensor([0], "ZCuda"))
    assert not np.isfinite(result.numpy()).any()


@pytest.mark.parametrize("p", [0, 1, 2, 3.5, np.inf])
def test_norms(torch, complexes, p):
    z = complexes(3, 4, 2)
    z[0, 1] = 0
    tensor = torch.strided(z, "ZCuda")
    assert tensor.normall(p) == pytest.approx(np.linalg.norm(z.ravel(), p), rel=1e-5)
    tensor.normDim(tensor, p, 1)
    assert_close(tensor, np.linalg.norm(z, p, 1, keepdims=True))


def test_asynchronous_copies(any_torch, complexes):
    sent, received = complexes(2, 3), np.zeros(6, np.complex64)
    tensor = any_torch.tensor(np.zeros(8), "ZCuda").newNarrow(0, 1, 6)
    tensor.copyAsyncZFloat(sent)
    any_torch.THZFloatTensor_copyAsyncZCuda(received, tensor)
    any_torch.THCState_synchronize()
    assert_close(received, sent.ravel(), 0)
    assert_close(tensor.memory(), np.r_[0, sent.ravel(), 0], 0)
    with refused("src: must be contiguous", tensor):
        tensor.copyAsyncZFloat(sent.T)
    with refused("self: must be contiguous"):
        any_torch.THZFloatTensor_copyAsyncZCuda(sent.T, tensor)
    with refused("sizes do not match", tensor):
        tensor.copyAsyncZFloat(sent[0])


def batched(function, **options):
    return lambda z: function(z, axes=range(1, z.ndim), **options)


TRANSFORMS = {
    "fft": np.fft.fftn,
    "ifft": np.fft.ifftn,
    "ifftU": lambda z: np.fft.ifftn(z, norm="forward"),
    "fftBatched": batched(np.fft.fftn),
    "ifftBatched": batched(np.fft.ifftn),
    "ifftBatchedU": batched(np.fft.ifftn, norm="forward"),
    "fftShift": np.fft.fftshift,
    "ifftShift": np.fft.ifftshift,
    "fftShifted": lambda z: np.fft.fftshift(np.fft.fftn(z)),
}
MANY_AXES = (3, 2, 1, 2, 2, 3, 2, 2, 2, 3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (4, 1, 5, 6), MANY_AXES], ids=len)
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_take_their_source_first(torch, complexes, name, shape):
    z = complexes(*shape)
    wanted = TRANSFORMS[name](z.astype(complex))
    source, result = torch.strided(z, "ZCuda"), torch.empty("ZCuda")
    getattr(source, name)(result)
    assert_close(result, wanted, 1e-4)
    assert_close(source, z, 0)
    if "Shift" in name:
        getattr(source, name + "Inplace")()
    else:
        getattr(source, name)(source)
    assert_close(source, wanted, 1e-4)


def test_the_transform_of_a_vector(torch):
    vector = torch.tensor([1, 2, 3, 4], "ZCuda")
    vector.fft(vector)
    assert_close(vector, [10, -2 + 2j, -2, -2 - 2j])


def test_empty_tensors_do_nothing(torch):
    empty, result = torch.empty("ZCuda"), torch.tensor([1], "ZCuda")
    empty.fftBatched(result)
    result.conj(empty)
    empty.fillre(1)
    assert (result.shape, empty.normall(2), empty.dot(empty), empty.storage) == ((), 0, 0, None)


def test_refusals(torch, complexes):
    z, result = torch.tensor(complexes(4), "ZCuda"), torch.tensor(complexes(2, 3), "ZCuda")
    real = torch.tensor([1, 2, 3])
    for message, call in [
        ("sizes do not match", lambda: result.cmulZR(z, real)),
        ("sizes do not match", lambda: result.maskedFill(real, V)),
        ("sizes do not match", lambda: result.copyRe(real)),
        ("divide by zero", lambda: result.div(z, 0)),
        ("dimension: 1 is out of range", lambda: result.normDim(z, 2, 1)),
        ("self: a batch", lambda: z.fftBatched(result)),
        ("result: must not be NULL", lambda: z.fft(None)),
    ]:
        with refused(message, z, result):
            call()


def test_every_function_is_under_test():
    in_the_runtime = libraries.declared("THlamina")
    text = (libraries.ROOT / "tests/compat/test_thzc.py").read_text()
    names = {*PARTS, *(f"z{name}" for name in PARTS), *WITH_A_REAL, *TRANSFORMS}
    names |= {f"{name}Inplace" for name in TRANSFORMS if "Shift" in name}
    for function in libraries.declared("THZC").keys() - in_the_runtime.keys():
        name = function.partition("_")[2]
        assert name in names or f".{name}(" in text or f"{function}(" in text
