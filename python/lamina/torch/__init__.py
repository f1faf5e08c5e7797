"""Lamina's operations as PyTorch functions and modules, with autograd, on CPU and CUDA tensors."""

from lamina.torch import fft, functional, nn
from lamina.torch._convert import convert, pack_filters, revert
from lamina.torch._enable import disable, enable
from lamina.torch._math import (
    abs_squared,
    add,
    addcdiv,
    addcmul,
    angle,
    conj,
    copy,
    divide,
    imag,
    masked_fill,
    multiply,
    norm,
    polar,
    power,
    real,
    sign,
    subtract,
    sum,
    vdot,
)
from lamina.torch._operators.registry import clear_plan_cache
from lamina.torch._report import report
from lamina.torch._settings import allow_winograd
from lamina.torch._t7 import load_t7, read_t7
from lamina.torch._t7.plain import T7Object
from lamina.torch.functional import abs

__all__ = [
    "T7Object",
    "abs",
    "abs_squared",
    "add",
    "addcdiv",
    "addcmul",
    "allow_winograd",
    "angle",
    "clear_plan_cache",
    "conj",
    "convert",
    "copy",
    "disable",
    "divide",
    "enable",
    "fft",
    "functional",
    "imag",
    "load_t7",
    "masked_fill",
    "multiply",
    "nn",
    "norm",
    "pack_filters",
    "polar",
    "power",
    "read_t7",
    "real",
    "report",
    "revert",
    "sign",
    "subtract",
    "sum",
    "vdot",
]
