"""Draws a sample of jobs from real networks: python -m bench.survey.layers COUNT > jobs.txt

Each line is one pass of one layer, as `lamina bench conv --shape` takes it. The classes of layers
take turns, so that rare ones are not drowned by 1 x 1 filters and any first part is a fair sample.
"""

import itertools
import json
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
import torchvision

_TIMM = (
    "convmixer_768_32 convnext_tiny cspdarknet53 densenet121 dla34 edgenext_small efficientnet_b0 "
    "efficientnetv2_s fastvit_t8 focalnet_tiny_lrf ghostnet_100 hrnet_w18_small "
    "inception_next_tiny inception_v3 mixnet_m mobilenetv2_100 mobilenetv3_large_100 "
    "mobilenetv4_conv_medium mobilevit_s nf_resnet50 pvt_v2_b1 regnetx_016 regnety_032 repvgg_b1g4 "
    "res2net50_26w_4s resnest50d resnet18 resnet50 resnext50_32x4d resnext101_32x8d "
    "swin_tiny_patch4_window7_224 vit_base_patch16_224 xception41"
)
_TORCHVISION = "alexnet googlenet shufflenet_v2_x1_0 squeezenet1_1 vgg16"
_SEGMENTERS = "deeplabv3_resnet50 lraspp_mobilenet_v3_large"
_FORMATS = (
    "bf16 nhwc",
    "bf16 nhwc",
    "bf16 nchw",
    "tf32 nchw",
    "tf32 nhwc",
    "fp32 nchw",
    "fp32 nhwc",
)
_PASSES = ("forward", "backward_data", "backward_filter")
_MOST_FLOPS = 2e11  # past this, a job's slowest candidates take seconds


class Layer(NamedTuple):
    c: int
    hw: tuple[int, ...]
    k: int
    r: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...] = (1, 1)
    groups: int = 1
    local: bool = False

    def shape(self) -> str:
        """Without what the command assumes anyway."""
        usual = {"stride": "1", "pad": "0", "dilation": "1", "groups": "1", "local": "False"}
        parts = []
        for key, value in self._asdict().items():
            text = "x".join(map(str, dict.fromkeys(value))) if type(value) is tuple else str(value)
            if text != usual.get(key):
                parts.append(key if value is True else f"{key}={text}")
        return ",".join(parts)

    def flops(self) -> float:
        """For one image, nearly."""
        pixels = self.hw[0] * self.hw[1] / (self.stride[0] * self.stride[1])
        return 2 * pixels * self.k * self.c / self.groups * self.r[0] * self.r[1]

    def category(self) -> str:
        if self.local:
            return "local"
        if self.groups == self.c:
            return "depthwise" if max(self.r) <= 3 else "large depthwise"
        if self.groups > 1:
            return "grouped"
        if self.c < 8:
            return "first"
        if max(self.r) == 1:
            return "pointwise"
        return "3x3" if self.r == (3, 3) and self.stride == self.dilation == (1, 1) else "other"


def _networks() -> Iterator[torch.nn.Module]:
    with torch.device("meta"):
        for name in _TORCHVISION.split():
            yield torchvision.models.get_model(name)
        for name in _SEGMENTERS.split():
            yield torchvision.models.get_model(name, weights_backbone=None)
    for name in _TIMM.split():
        yield timm.create_model(name, device="meta")


def _recorded_layers() -> list[Layer]:
    layers = []

    def record(module: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        if isinstance(module, torch.nn.Conv2d) and not isinstance(module.padding, str):
            _, c, *hw = inputs[0].shape
            window = module.kernel_size, module.stride, module.padding, module.dilation
            layers.append(Layer(c, tuple(hw), module.out_channels, *window, module.groups))

    with torch.nn.modules.module.register_module_forward_pre_hook(record), torch.no_grad():
        for network in _networks():
            network.to("meta").eval()(torch.empty(1, 3, 224, 224, device="meta"))
    return layers


def _fixed_layers() -> Iterator[Layer]:
    workloads = json.loads((Path(__file__).parents[1] / "workloads.json").read_text())
    for suite in ("conv_dense", "conv_grouped", "local"):
        for row in workloads[suite]:
            hw, r, stride, pad = ((row[key],) * 2 for key in ("hw", "r", "stride", "pad"))
            groups = row.get("groups", 1)
            yield Layer(row["c"], hw, row["k"], r, stride, pad, (1, 1), groups, suite == "local")


def _jobs(generator: random.Random) -> Iterator[str]:
    fixed = list(_fixed_layers())
    categories = defaultdict(list, fixed=[layer for layer in fixed if not layer.local])
    for layer in sorted({*_recorded_layers(), *fixed}):
        categories[layer.category()].append(layer)
    for layers in itertools.cycle(categories.values()):
        layer = generator.choice(layers)
        n = generator.choice((1, 1, 32, 64, 128))
        while n > 1 and n * layer.flops() > _MOST_FLOPS:
            n //= 2
        kind, layout = generator.choice(_FORMATS).split()
        # As PyTorch's side of Lamina holds a locally connected layer's filter.
        filters = ",filter-layout=nchw" if layer.local else ""
        which = generator.choice(_PASSES)
        yield f"n={n},{layer.shape()},type={kind},layout={layout}{filters},pass={which}"


def main() -> None:
    jobs: dict[str, None] = {}
    for job in _jobs(random.Random(1)):
        if len(jobs) == int(sys.argv[1]):
            break
        jobs[job] = None
    print("\n".join(jobs))


if __name__ == "__main__":
    main()
