"""The passes of resizing."""

from lamina._passes import resize
from lamina.torch._operators import linear

forward = linear.define_pair("resize", resize.forward, resize.backward)
