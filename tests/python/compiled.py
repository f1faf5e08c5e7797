"""Small networks for the compiler's back end, and comparing them with PyTorch in float64."""

import copy
import random
from functools import partial

import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from bench import models


def results(model, run, x, training):
    """The outputs, all gradients and all buffers."""
    x = x.detach().requires_grad_(training)
    with torch.set_grad_enabled(training):
        outputs = torch.utils._pytree.tree_leaves(run(x))
    found = {"outputs": [one.detach() for one in outputs]}
    if training:
        leaves = dict(model.named_parameters(), input=x)
        weights = [torch.linspace(-1, 2, y.numel()).cos().to(y).view(y.shape) for y in outputs]
        gradients = torch.autograd.grad(outputs, [*leaves.values()], weights, allow_unused=True)
        found |= dict(zip(leaves, gradients, strict=True))
    return found | {name: one.clone() for name, one in model.named_buffers()}


def randomise(model):
    models.expose_layers(model)
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(*(0.5, 1.5) if name.endswith(("var", "weight")) else (-0.3, 0.3))
    return model


def check(stock, *batches, training=True, device="cpu", prepare=lambda model: model, **options):
    """The right values come from the CPU, as PyTorch's hardswish on a GPU has a float32 constant.
    The right layouts depend on the device."""
    stock = randomise(stock).double().train(training)
    ours = prepare(copy.deepcopy(stock).to(device))
    compiled = torch.compile(ours, backend="lamina", **{"fullgraph": True} | options)
    for x in batches:
        found = results(ours, compiled, x.to(device, torch.float64), training)
        expected = results(stock, stock, x.double(), training)
        assert_close(found, expected, rtol=1e-7, atol=1e-7, check_device=False)
        if device != "cpu":
            twin = copy.deepcopy(stock).to(device)
            expected = results(twin, twin, x.to(device, torch.float64), training)
        for a, b in zip(found["outputs"], expected["outputs"], strict=True):
            assert a.is_contiguous() == b.is_contiguous()


def count(kernels, *words):
    return sum(n for name, n in kernels.items() if all(word in name for word in words))


def resnet():
    return torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [2, 1, 1, 1], 5, False, 1, 4
    )


def convnext():
    stage = torchvision.models.convnext.CNBlockConfig
    return torchvision.models.ConvNeXt([stage(8, 16, 2), stage(16, None, 1)], num_classes=5)


def efficientnet():
    whole = timm.create_model("tf_efficientnet_b0")
    return nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:2])


def decoder():
    return models.autoencoder((8, 16), layers_per_block=1, norm_num_groups=4).decoder


FAMILIES = {
    "resnet": (resnet, (2, 3, 40, 40)),
    "convnext": (convnext, (2, 3, 24, 24)),
    "efficientnet": (efficientnet, (2, 3, 24, 24)),
    "unet": (partial(models.UNet, (8, 16, 16)), (2, 4, 16, 12)),
    "decoder": (decoder, (2, 4, 5, 6)),
    "unet3d": (partial(models.UNet, (8, 16), 3), (2, 4, 4, 6, 8)),
}


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.conv, self.other = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1, bias=False)
        self.bn, self.wiring = nn.BatchNorm2d(8), wiring
        self.register_buffer("image", torch.randn(1, 8, 5, 6))

    def block(self, x):
        return self.bn(self.conv(x)).add_(x).relu_()

    def forward(self, x):
        return self.wiring(self, x)


def written_through_a_view(m, x):
    y = m.bn(m.conv(x))
    y.view(len(x), -1)[:, ::3] *= 2
    return m.other(y.relu())


def copied_then_overwritten(m, x):
    rows = m.image.unbind(0)[0].clone()[None]
    y = m.conv(rows) + m.other(functional.pad(m.image, (1, 0, 1, 0)))[..., 1:, 1:] + x
    m.image.add_(1)
    return y


def numbers_as_factors(m, x):
    y = m.other(x).relu() * 1.7 * 0.5
    return m.conv(m.conv(y).relu() * -3) * 0.2 + m.bn(m.conv(y))


WIRINGS = {
    "a buffer copied, then overwritten": copied_then_overwritten,
    "a complex sum": lambda m, x: (torch.fft.fft2(x) + m.conv(x) * (1j * x).exp()).abs(),
    "a shared norm": lambda m, x: (m.bn(m.conv(x)) + m.bn(m.other(x))).relu(),
    "a shared layer": lambda m, x: m.bn(m.conv(x)) + m.conv(2 * x),
    "a result added to itself": lambda m, x: ((y := m.conv(x)) + y).relu(),
    "every stage returned": lambda m, x: (a := m.conv(x), b := m.bn(a), c := b + x, c.relu()),
    "two activations": lambda m, x: functional.silu(functional.silu(m.bn(m.conv(x)))),
    "one value, two activations": lambda m, x: (y := m.bn(m.conv(x))).relu() * y.sigmoid(),
    "a broadcast sum": lambda m, x: (m.conv(x) + x.mean((2, 3), True)).relu(),
    "a scaled sum": lambda m, x: torch.add(m.conv(x), x, alpha=3).relu(),
    "numbers as factors": numbers_as_factors,
    "a view": lambda m, x: m.block(x).view(len(x), -1),
    "a write through a view": written_through_a_view,
    "strides read": lambda m, x: m.block(x)[:, 1:].as_strided((4, 9), (50, 3)) * 2,
    "uneven padding": lambda m, x: m.conv(functional.pad(m.other(x), (0, 2, 1, 0))),
    "padding with ones": lambda m, x: m.conv(functional.pad(x, (1, 1), value=1.0)),
    "cropping": lambda m, x: m.conv(functional.pad(m.other(x), (-1, 1, 0, -1))),
    "doubling": lambda m, x: m.conv(functional.interpolate(x, scale_factor=2)).relu(),
    "nearly doubling": lambda m, x: m.conv(functional.interpolate(x, scale_factor=2.3)),
    "other bounds": lambda m, x: functional.hardtanh(m.bn(m.conv(x))),
    "a falling slope": lambda m, x: m.other(functional.leaky_relu(m.bn(m.conv(x)) + x, -0.5)),
    "a checkpoint": lambda m, x: m.other(
        checkpoint(lambda x: m.conv(x).relu(), x, use_reentrant=False)
    ),
    "one image": lambda m, x: functional.group_norm(m.conv(x[0]), 5).relu(),
    "one axis": lambda m, x: functional.conv1d(x.flatten(2), m.conv.weight[:, :, 0]).relu(),
    "an unknown layer": lambda m, x: m.other(functional.interpolate(m.block(x), 4, mode="bicubic")),
}


class RandomGraph(nn.Module):
    """Each step reads any earlier tensors, and may share its layer with others."""

    def __init__(self, seed):
        super().__init__()
        draw = random.Random(seed)
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(8, 8, 3, padding=1),
                nn.Conv2d(8, 8, 1, bias=False),
                nn.Conv2d(8, 8, 3, padding=1, groups=8),
                nn.ConvTranspose2d(8, 8, 3, padding=1),
                nn.BatchNorm2d(8),
                nn.BatchNorm2d(8, affine=False),
                nn.GroupNorm(2, 8),
                nn.InstanceNorm2d(8, affine=True, track_running_stats=True),
                *[one() for one in (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.SiLU, nn.GELU, nn.Tanh)],
                *[one() for one in (nn.ELU, nn.Sigmoid, nn.Hardswish)],
            ]
        )
        self.halve = nn.Conv2d(16, 8, 1)
        stages = [range(4), range(4, 8), ["add", "add", "add", "cat", "mul"], range(8, 17)]
        kinds = [draw.choice(stage) for stage in stages * 4 if draw.random() < 0.8]
        self.steps = [
            (kind, i if draw.random() < 0.8 else draw.randint(0, i), draw.randint(0, i))
            for i, kind in enumerate(kinds)
        ]
        self.returned = [-1, draw.randrange(1, len(kinds))]

    def forward(self, x):
        values = [x]
        for kind, first, second in self.steps:
            a, b = values[first], values[second]
            if kind == "cat":
                values.append(self.halve(torch.cat([a, -b], 1)))
            else:
                values.append(
                    getattr(torch, kind)(a, b) if isinstance(kind, str) else self.layers[kind](a)
                )
        return [values[i] for i in self.returned]


def two_blocks(m, x):
    return functional.max_pool2d(m.other(m.block(m.block(x))), 2).flatten(1)
