"""The back end for `scipy.fft`."""

import importlib.util
import re

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import lamina
from support import run_python

NAMES = [f"{kind}fft{axes}" for kind in ("", "i", "r", "ir") for axes in ("", "2", "n")]
X = 50 * np.random.default_rng(0).random((4, 6, 9))


def only_ours():
    return scipy.fft.set_backend(lamina.scipy_fft, only=True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f4", ">f8", "c8", "c16"])
def test_results_have_scipys_values_types_and_layout(name, dtype):
    if name[0] == "r" and dtype[0] == "c":
        dtype = "f8"
    x, function = (
        (X + 1j * X[::-1] if dtype[0] == "c" else X).astype(dtype),
        getattr(scipy.fft, name),
    )
    sizes = (
        [dict(n=4, axis=0), dict(n=12)]
        if name[-1] == "t"
        else [dict(s=(5, 4)), dict(s=[3, 7], axes=(2, 0))]
    )
    for view in (x, x.T[::-1]):
        for options in [{}, dict(norm="ortho", workers=-1), *sizes]:
            before, expected = view.copy(), function(view, **options)
            with only_ours():
                result = function(view, **options)
                assert_array_equal(function(view, **options), result, strict=True)  # a repeat
            assert (result.dtype, result.flags.c_contiguous) == (expected.dtype, True)
            error = 8 * np.finfo(expected.dtype).eps * np.abs(expected).max()
            assert_allclose(result, expected, rtol=0, atol=error)
            assert_array_equal(view, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda: scipy.fft.dct(X),
        lambda: scipy.fft.hfft(X),
        lambda: scipy.fft.fft(X.astype(np.longdouble)),
        lambda: scipy.fft.fftn(X.reshape(*[1] * 6, *X.shape)),
        lambda: scipy.fft.fftn(X, axes=()),
        lambda: scipy.fft.fft(X[:0]),
        lambda: scipy.fft.irfftn(X, (-1, -1)),
    ],
)
def test_scipy_does_what_is_declined(call):
    with only_ours(), pytest.raises(NotImplementedError):
        call()
    expected = call()
    with scipy.fft.set_backend(lamina.scipy_fft):
        assert_array_equal(call(), expected)


def test_a_global_back_end_leaves_scipys_in_reserve():
    program = """if True:
        import lamina, scipy.fft, scipy.signal
        scipy.fft.set_global_backend(lamina.scipy_fft)
        print(scipy.signal.fftconvolve([1.0, 2], [3.0, 4]).round(), scipy.fft.dct([1.0]))
        print(lamina.scipy_fft._recipe.cache_info().currsize > 0)
    """
    assert run_python("-c", program).split() == ["[", "3.", "10.", "8.]", "[2.]", "True"]


def test_a_repeated_call_reads_its_arguments_again():
    x = X.astype(complex)
    for axes in (np.array([0]), np.array([1]), (0,), (1,)):
        for scale in (1, 2):
            with only_ours():
                result = scipy.fft.fftn(scale * x, axes=axes)
            assert_allclose(result, np.fft.fftn(scale * x, axes=axes), atol=1e-11)


def test_lengths_are_any_kind_of_integer():
    with only_ours():
        result = scipy.fft.rfftn(X, (True, np.uint8(200)))
    assert_allclose(result, np.fft.rfftn(X, (1, 200), (1, 2)), atol=1e-11)


def test_workers_leave_the_librarys_thread_count_alone():
    before = lamina._core.get_num_threads()
    with only_ours(), scipy.fft.set_workers(before + 1):
        scipy.fft.fft2(np.ones((7, 11)))
    assert lamina._core.get_num_threads() == before


@pytest.mark.parametrize("module", ["test_basic", "test_multithreading"])
def test_scipys_own_tests_pass(module):
    path = importlib.util.find_spec(f"scipy.fft.tests.{module}").origin
    program = f"""if True:
        import multiprocessing, sys, lamina, pytest, scipy.fft
        class Forking:  # a child that is not forked would lack the back end
            def pytest_sessionstart(self):
                multiprocessing.set_start_method("fork", force=True)
        scipy.fft.set_global_backend(lamina.scipy_fft)
        options = ["-q", "-c", "/dev/null", "-p", "no:cacheprovider", {path!r}]
        status = pytest.main(options, [Forking()])
        print("planned", lamina.scipy_fft._recipe.cache_info().currsize)
        sys.exit(status)
    """
    assert int(re.search(r"planned (\d+)", run_python("-c", program))[1]) > 0
