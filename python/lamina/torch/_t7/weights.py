"""The tensors that are copied out of a file, and the limit on their size."""

import math
from typing import Any

import torch
from torch import nn

from lamina.torch._t7 import objects
from lamina.torch._t7.encodings import FormatError

# A stride of 0, or many views of one storage, could make a small file ask for any amount of memory.
MAX_BYTES_PER_FILE_BYTE = 16

Shape = tuple[int, ...]


class Weights:
    """Copies tensors out of the file. Layers that view the same elements get the same parameter."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = MAX_BYTES_PER_FILE_BYTE * file_bytes
        self._copies: dict[Any, tuple[objects.Tensor, nn.Parameter]] = {}

    def reserve(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise FormatError(
                f"the weights would take over {MAX_BYTES_PER_FILE_BYTE} times the file's size, "
                "which is the limit"
            )

    def copy(self, tensor: objects.Tensor, shape: Shape, axes: Shape | None) -> nn.Parameter:
        """The elements in this shape, then permuted by axes."""
        place = tensor.offset, tensor.shape, tensor.strides
        key = id(tensor.storage), tensor.dtype, place, shape, axes
        if key not in self._copies:
            self.reserve(math.prod(shape) * tensor.dtype.itemsize)
            packed = tensor.view().reshape(shape).transpose(axes or range(len(shape)))
            values = torch.from_numpy(packed.astype(tensor.dtype, order="C"))
            # Keeping the tensor keeps its storage's id from being used again.
            self._copies[key] = tensor, nn.Parameter(values, values.is_floating_point())
        return self._copies[key][1]
