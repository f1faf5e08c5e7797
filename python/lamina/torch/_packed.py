"""The names under which stored models hold the layers of `pack_filters`."""

from lamina.torch.nn import Conv1d, Conv2d

PackedConv1d, PackedConv2d = Conv1d, Conv2d
