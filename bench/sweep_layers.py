"""Records the layers of real models for the `sweep` suite: python -m bench.sweep_layers

It needs transformers, besides what the benchmark needs. The models have no weights and run on no
data, so nothing is downloaded.
"""

import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bench import models
from bench.contest import Row
from lamina.torch import functional

LAYERS = Path(__file__).parent / "recorded" / "layers.jsonl"
_MOST_FROM_A_MODEL = 14

Model = tuple[Callable[..., Any], list[Tensor]]  # and its inputs, for one sample


def _inputs(*shapes: tuple[int, ...]) -> list[Tensor]:
    return [torch.empty(1, *shape) for shape in shapes]


def _torchvision(name: str, *shape: int, part: str = "") -> Model:
    import torchvision

    options = {"weights_backbone": None} if part or "deeplab" in name or "raspp" in name else {}
    return torchvision.models.get_model(name, **options).eval().get_submodule(part), _inputs(shape)


def _timm(name: str) -> Model:
    return models.build(f"timm/{name}").eval(), _inputs((3, 224, 224))


def _transformers(name: str, *shapes: tuple[int, ...], part: str = "") -> Model:
    import transformers

    kind = getattr(transformers, name)
    return kind(kind.config_class()).eval().get_submodule(part), _inputs(*shapes)


def _diffusers(
    name: str, shape: tuple[int, ...], *others: Any, part: str = "", **options: Any
) -> Model:
    import diffusers

    model = getattr(diffusers, name)(**options).eval().get_submodule(part)
    return model, [*_inputs(shape), *others]


def _stack(shape: tuple[int, ...], *layers: nn.Module) -> Model:
    return nn.Sequential(*layers), _inputs(shape)


def _side_by_side(shape: tuple[int, ...], *layers: nn.Module) -> Model:
    return lambda x: [layer(x) for layer in layers], _inputs(shape)


def _dcgan() -> Model:
    widths = (100, 512, 256, 128, 64, 3)
    pairs = [*pairwise(widths)]
    up = [nn.ConvTranspose2d(c, k, 4, *(1, 0) if c == 100 else (2, 1)) for c, k in pairs]
    return _stack((100, 1, 1), *up, *(nn.Conv2d(k, c, 4, 2, 1) for c, k in pairs[:0:-1]))


def _point_net() -> Model:
    layers = [nn.Conv1d(3, 64, 1), nn.Conv1d(64, 128, 1), nn.Conv1d(128, 1024, 1)]
    return _stack((3, 1024), *layers, nn.BatchNorm1d(1024), nn.MaxPool1d(1024))


def _conv_tasnet() -> Model:
    blocks = [nn.Conv1d(512, 512, 3, 1, 2**i, 2**i, 512) for i in (0, 4, 7)]
    ends = nn.Conv1d(1, 512, 16, 8), nn.GroupNorm(1, 512), nn.ConvTranspose1d(512, 1, 16, 8)
    return _stack((1, 32000), *ends[:2], *blocks, ends[2])


# Small classic networks are restated here from their papers' sizes.
_MODELS: dict[str, Callable[[], Model]] = {
    **{name: partial(_timm, name) for name in ("inception_v3", "mixnet_m", "vit_base_patch16_224")},
    **{name: partial(_timm, name) for name in ("inception_next_tiny", "rexnet_100", "pvt_v2_b1")},
    "alexnet": partial(_torchvision, "alexnet", 3, 224, 224),
    "shufflenet": partial(_torchvision, "shufflenet_v2_x1_0", 3, 224, 224),
    "faster_rcnn": partial(_torchvision, "fasterrcnn_resnet50_fpn", 3, 800, 1088, part="backbone"),
    "ssd": partial(_torchvision, "ssd300_vgg16", 3, 300, 300, part="backbone"),
    "deeplab": partial(_torchvision, "deeplabv3_mobilenet_v3_large", 3, 520, 520),
    "r2plus1d": partial(_torchvision, "r2plus1d_18", 3, 16, 112, 112),
    "s3d": partial(_torchvision, "s3d", 3, 16, 224, 224),
    "unet3d": lambda: (models.UNet(axes=3), _inputs((4, 64, 64, 64))),
    "segformer": partial(_transformers, "SegformerForSemanticSegmentation", (3, 512, 512)),
    "dpt": partial(_transformers, "DPTForDepthEstimation", (3, 384, 384)),
    "wav2vec2": partial(_transformers, "Wav2Vec2Model", (80000,)),
    "whisper": partial(_transformers, "WhisperModel", (80, 3000), part="encoder"),
    "hifigan": partial(_transformers, "SpeechT5HifiGan", (200, 80)),
    "dac": partial(_transformers, "DacModel", (1024, 50), part="decoder"),
    "dac_encoder": partial(_transformers, "DacModel", (1, 24000), part="encoder"),
    "ddpm": partial(_diffusers, "UNet2DModel", (3, 64, 64), 1),
    "stable_audio": partial(_diffusers, "AutoencoderOobleck", (64, 32), part="decoder"),
    "dcgan": _dcgan,
    "point_net": _point_net,
    "conv_tasnet": _conv_tasnet,
    "text_cnn": lambda: _side_by_side((1, 50, 300), *(nn.Conv2d(1, 100, (n, 300)) for n in (3, 5))),
    "language_model": lambda: _stack(
        (64, 768), nn.LayerNorm(768), nn.Linear(768, 50257), nn.LogSoftmax(-1)
    ),
    "stft": lambda: _stack(
        (1, 52000), nn.Conv1d(1, 1026, 1024, 256), nn.ConvTranspose1d(1026, 1, 1024, 256)
    ),
    "inception_time": lambda: _side_by_side(
        (32, 1000), nn.MaxPool1d(3, 1, 1), *(nn.Conv1d(32, 32, n, 1, n // 2) for n in (9, 19, 39))
    ),
    "autoformer": lambda: _side_by_side((321, 720), nn.AvgPool1d(25, 1), nn.Conv1d(321, 512, 3)),
    "yolo_spp": lambda: _side_by_side(
        (512, 20, 20), *(nn.MaxPool2d(n, 1, n // 2) for n in (5, 13))
    ),
}


def _describe(argument: Any) -> Any:
    return {"shape": list(argument.shape)} if isinstance(argument, Tensor) else argument


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[str, Row] = {}

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if name in functional.__all__ and getattr(nn.functional, name, None) is function:
            options = {key: _describe(one) for key, one in kwargs.items() if key not in _IGNORED}
            call = dict(function=name, arguments=[*map(_describe, args)], options=options)
            self.calls[json.dumps(call)] = call
        return function(*args, **kwargs)


_IGNORED = ("inplace", "_stacklevel", "dtype")


def _sample(name: str) -> Iterator[Row]:
    """Every function that the model calls has a turn before any has a second."""
    with torch.device("meta"), torch.no_grad():
        model, inputs = _MODELS[name]()
        with _Recorder() as recorder:
            model(*inputs)
    calls = [*recorder.calls.values()]
    random.Random(name).shuffle(calls)
    # Convolutions have far more shapes than the rest, and so get four turns for their one.
    turns = [
        sum(one["function"] == call["function"] for one in calls[:place])
        / (4 if "conv" in call["function"] else 1)
        for place, call in enumerate(calls)
    ]
    for place in sorted(range(len(calls)), key=turns.__getitem__)[:_MOST_FROM_A_MODEL]:
        yield {"model": name, **calls[place]}


def main() -> None:
    rows = [row for name in _MODELS for row in _sample(name)]
    LAYERS.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
