"""Lamina's operations as PyTorch functions and modules, with autograd, on CPU and CUDA tensors."""

from lamina.torch import functional, nn
from lamina.torch._convert import convert

__all__ = ["convert", "functional", "nn"]
