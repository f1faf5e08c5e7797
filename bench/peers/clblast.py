"""CLBlast's convolution, which takes packed NCHW float32 tensors and has only a forward pass."""

import ctypes
import functools

from bench.contest import Row

_CROSS_CORRELATION = 151  # CLBlastKernelModeCrossCorrelation


@functools.cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libclblast.so.1")
    except OSError:
        return None


def convolve(queue: int, row: Row, x: int, w: int, y: int) -> None:
    """Queues the row's layer. The handles are a cl_command_queue and three cl_mem."""
    clblast = library()
    if clblast is None:
        raise ValueError("libclblast.so.1 is not installed")
    pairs = [row["hw"], row["r"], row["pad"], row["stride"], 1]  # the last is the dilation
    sizes = [row["c"], *(size for size in pairs for _ in "hw"), row["k"], row["n"]]
    buffers = [part for one in (x, w, y) for part in (ctypes.c_void_p(one), ctypes.c_size_t(0))]
    status = clblast.CLBlastSconvgemm(
        _CROSS_CORRELATION,
        *map(ctypes.c_size_t, sizes),
        *buffers,
        ctypes.byref(ctypes.c_void_p(queue)),
        None,
    )
    if status != 0:
        raise ValueError(f"CLBlastSconvgemm: status {status}")
