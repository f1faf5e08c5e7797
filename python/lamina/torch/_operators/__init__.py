"""Each pass as a PyTorch operator, with its derivative and its rule for vmap."""

from lamina.torch._operators import stored

__all__ = ["stored"]
