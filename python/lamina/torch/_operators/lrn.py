"""The passes of local response normalisation across channels."""

from lamina._passes import lrn
from lamina.torch._operators import from_input

forward = from_input.define_pair("lrn", lrn.forward, lrn.backward)
