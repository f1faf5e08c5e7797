"""Stand-ins for CuPy's and PyTorch's arrays, run as a program on two simulated GPUs.

Both libraries keep a current GPU, and their exports order the consumer's stream after that GPU's
stream, wherever the array is. PyTorch checks that it is the array's, and CuPy does not.
"""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np

import lamina


class Gpus:
    """Work stays in a GPU's queue until something waits for it."""

    def __init__(self):
        self.current = 0
        self.queues = [[], []]

    @contextlib.contextmanager
    def select(self, index):
        previous, self.current = self.current, index
        yield
        self.current = previous

    def wait_for_current(self):
        while self.queues[self.current]:
            self.queues[self.current].pop(0)()


gpus = Gpus()


class CupyArray:
    def __init__(self, values, index):
        self.index = index
        self.memory = lamina.asarray(np.zeros_like(values), device=f"cuda:{index}")
        address = sum(self.memory._address)  # the simulator's memory is the host's
        gpus.queues[index].append(lambda: ctypes.memmove(address, values.ctypes, values.nbytes))

    def __dlpack_device__(self):
        return 2, self.index

    def __dlpack__(self, *, stream, max_version):
        if stream != -1:
            gpus.wait_for_current()
        return self.memory.__dlpack__(max_version=max_version)


class Tensor(CupyArray):
    layout = "strided"

    def __init__(self, values, index):
        super().__init__(values, index)
        self.shape = values.shape
        self.numel, self.element_size = lambda: values.size, lambda: values.itemsize
        self.stride, self.storage_offset = lambda: (1,), lambda: 0
        self.untyped_storage = lambda: SimpleNamespace(nbytes=lambda: values.nbytes)
        self.is_neg = self.is_conj = lambda: False

    def __dlpack__(self, **options):
        if self.index != gpus.current:
            raise BufferError("not on the current GPU")
        return super().__dlpack__(**options)


def main(library):
    if library == "cupy":
        kind = CupyArray
        module = SimpleNamespace(ndarray=kind, cuda=SimpleNamespace(Device=gpus.select))
    else:
        kind = Tensor
        cuda = SimpleNamespace(device=gpus.select)
        module = SimpleNamespace(Tensor=kind, strided="strided", cuda=cuda)
    sys.modules[library] = module
    for current, index in [(0, 0), (0, 1), (1, 0)]:
        with gpus.select(current):
            array = lamina.asarray(kind(np.float32([1, 2, 3]), index))
            assert (array.device, array.numpy().tolist()) == (f"cuda:{index}", [1, 2, 3])
            assert gpus.current == current


if __name__ == "__main__":
    main(sys.argv[1])
