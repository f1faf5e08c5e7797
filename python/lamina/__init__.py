"""Convolution-network kernels for CPU, CUDA and OpenCL, on NumPy and DLPack arrays.

`lamina.torch` has the same operations with autograd.
"""

from lamina import _core
from lamina._array import Array, asarray
from lamina._devices import device_report, devices
from lamina._functions.conv import (
    conv1d,
    conv1d_backward_data,
    conv1d_backward_filter,
    conv2d,
    conv2d_backward_data,
    conv2d_backward_filter,
    conv_transpose2d,
    conv_transpose2d_backward_data,
    conv_transpose2d_backward_filter,
    local_conv2d,
    local_conv2d_backward_data,
    local_conv2d_backward_filter,
)
from lamina._functions.elementwise import copy, relu, relu_backward
from lamina._functions.lrn import local_response_norm, local_response_norm_backward
from lamina._functions.nll_loss import nll_loss, nll_loss_backward
from lamina._functions.pool import max_pool2d, max_pool2d_backward
from lamina._functions.reduce import sum
from lamina._functions.softmax import log_softmax, log_softmax_backward, softmax, softmax_backward

__version__ = _core.version()

__all__ = [
    "Array",
    "asarray",
    "conv1d",
    "conv1d_backward_data",
    "conv1d_backward_filter",
    "conv2d",
    "conv2d_backward_data",
    "conv2d_backward_filter",
    "conv_transpose2d",
    "conv_transpose2d_backward_data",
    "conv_transpose2d_backward_filter",
    "copy",
    "device_report",
    "devices",
    "local_conv2d",
    "local_conv2d_backward_data",
    "local_conv2d_backward_filter",
    "local_response_norm",
    "local_response_norm_backward",
    "log_softmax",
    "log_softmax_backward",
    "max_pool2d",
    "max_pool2d_backward",
    "nll_loss",
    "nll_loss_backward",
    "relu",
    "relu_backward",
    "softmax",
    "softmax_backward",
    "sum",
]
