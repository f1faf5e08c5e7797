"""The networks of the benchmark, with random weights."""

import random
from typing import Any

import torch
from torch import Tensor, nn

from bench.contest import Row


class UNet(nn.Module):
    """The network of MONAI's DynUNet, which does not import under every PyTorch."""

    def __init__(
        self, widths: tuple[int, ...] = (32, 64, 128, 256, 320, 320), axes: int = 2
    ) -> None:
        super().__init__()
        self._conv, transposed, self._norm = (
            getattr(nn, f"{name}{axes}d") for name in ("Conv", "ConvTranspose", "InstanceNorm")
        )
        sources, finer = (4, *widths[:-1]), widths[-2::-1]
        strides = [1] + [2] * len(finer)
        self.down = nn.ModuleList(map(self._block, sources, widths, strides))
        self.up = nn.ModuleList(self._block(2 * width, width, 1) for width in finer)
        self.enlarge = nn.ModuleList(
            transposed(coarse, fine, 2, 2, bias=False)
            for coarse, fine in zip(widths[::-1], finer, strict=False)
        )
        self.head = self._conv(widths[0], 3, 1)

    def _block(self, source: int, width: int, stride: int) -> nn.Module:
        layers: list[nn.Module] = []
        for channels, step in [(source, stride), (width, 1)]:
            layers.append(self._conv(channels, width, 3, step, 1, bias=False))
            layers += [self._norm(width, affine=True), nn.LeakyReLU(inplace=True)]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(x := block(x))
        for enlarge, block, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([enlarge(x), skip], 1))
        return self.head(x)


def autoencoder(widths: tuple[int, ...] = (128, 256, 512, 512), **options: Any) -> Any:
    import diffusers

    return diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * len(widths),
        up_block_types=["UpDecoderBlock2D"] * len(widths),
        block_out_channels=widths,
        **{"layers_per_block": 2} | options,
    )


class VideoDecoder(nn.Module):
    """It decodes a frame at a time, and each causal layer keeps its last frames for the next."""

    def __init__(self, **options: Any) -> None:
        import diffusers

        super().__init__()
        self.autoencoder: Any = diffusers.AutoencoderKLWan(**options)

    def forward(self, latents: Tensor) -> Tensor:
        return self.autoencoder.decode(latents).sample


def build(source: str) -> nn.Module:
    """source is a library and one of its models, as in timm/resnet18."""
    library, _, name = source.partition("/")
    if library == "torchvision":
        import torchvision

        return torchvision.models.get_model(name)
    if library == "timm":
        import timm

        return timm.create_model(name)
    if library == "diffusers":
        return VideoDecoder() if name == "video" else getattr(autoencoder(), name)
    return UNet(axes=int(name.removesuffix("d")))


@torch.no_grad()
def expose_layers(network: nn.Module) -> None:
    """As initialised, some networks scale their blocks by 0 or 1e-6, or drop them at random. Then
    a wrong layer would pass the check, or a right one fail it."""
    for name, parameter in network.named_parameters():
        is_scale = name.endswith(("layer_scale", "gamma", "gain", "weight"))
        if is_scale and parameter.abs().max() < 1e-4:
            parameter.fill_(0.5)
    for layer in network.modules():
        for rate in ("p", "drop_prob", "drop_rate"):
            if isinstance(getattr(layer, rate, None), float):
                setattr(layer, rate, 0.0)


def _row(name: str, source: str, training: bool, n: int, *image: int) -> Row:
    """image is the channels, and then the size along each axis."""
    return dict(name=name, source=source, training=training, n=n, image=image or (3, 224, 224))


HEADLINE = [
    _row("resnet50-training", "torchvision/resnet50", True, 128),
    _row("convnext_tiny-training", "torchvision/convnext_tiny", True, 128),
    _row("efficientnet_b0-training", "timm/efficientnet_b0", True, 128),
    _row("unet-training", "unet/2d", True, 16, 4, 512, 512),
    _row("resnet50-inference", "torchvision/resnet50", False, 128),
    _row("resnet50-one-image", "torchvision/resnet50", False, 1),
    _row("decoder-inference", "diffusers/decoder", False, 1, 4, 128, 128),
    _row("unet3d-training", "unet/3d", True, 2, 4, 128, 128, 128),
    _row("video-inference", "diffusers/video", False, 1, 16, 3, 60, 104),
]
_SMALL = {
    name: f"torchvision/{name}"
    for name in ("resnet18", "resnet50", "mobilenet_v3_large", "efficientnet_b0", "convnext_tiny")
} | {"unet": "unet/2d"}


def _on_a_cpu(name: str, job: str, images: int) -> Row:
    """A CPU runs a sixteenth of a row's batch."""
    image = (4, 256, 256) if name == "unet" else ()
    return _row(f"{name}-{job}", _SMALL[name], job == "training", 16 * images, *image)


ON_A_CPU = [_on_a_cpu(name, "training", 8) for name in _SMALL]
DEPLOYED = [
    _on_a_cpu(name, job, images)
    for job, images in [("one-image", 1), ("inference", 16)]
    for name in _SMALL
]

_TORCHVISION = """alexnet densenet121 efficientnet_v2_s mnasnet1_0 mobilenet_v2 mobilenet_v3_large
    regnet_x_1_6gf regnet_y_800mf resnet18 resnext50_32x4d shufflenet_v2_x1_0 squeezenet1_1 vgg16_bn
    wide_resnet50_2"""
_TIMM = """convmixer_768_32 convnextv2_nano cspdarknet53 dla34 ghostnet_100 mobilenetv4_conv_medium
    nf_resnet50 repvgg_a2 res2net50_26w_4s resnetv2_50 rexnet_100 seresnet50 tf_efficientnet_b1
    xception41"""


def sample() -> list[Row]:
    """Twelve other networks, of which half train, drawn with a fixed seed."""
    sources = [f"torchvision/{name}" for name in _TORCHVISION.split()]
    sources += [f"timm/{name}" for name in _TIMM.split()]
    drawn = ["diffusers/encoder", *random.Random(1).sample(sources, 11)]
    return [
        _row(f"{source.partition('/')[2]}-{job}", source, job == "training", 64)
        for source, job in zip(drawn, ["inference", "training"] * 6, strict=True)
    ]


def deployed_sample() -> list[Row]:
    """Eight others of timm's, on one image."""
    drawn = random.Random(0).sample(_TIMM.split(), 8)
    return [_row(f"{name}-one-image", f"timm/{name}", False, 1) for name in drawn]
