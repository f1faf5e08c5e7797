"""The modules, and `convert`."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

import lamina.torch
import support
from lamina.torch import convert, nn

MODULES = [
    ("Conv1d", (4, 6, 4), dict(padding="same", groups=2)),
    ("Conv1d", (4, 6, 3), dict(padding=2, padding_mode="circular")),
    *[
        ("Conv2d", (4, 6, (2, 3)), dict(padding=padding, padding_mode=mode))
        for mode in ("zeros", "reflect", "replicate", "circular")
        for padding in ("same", (1, 2))
    ],
    ("ConvTranspose1d", (4, 6, 3), dict(stride=2, padding=1, output_padding=1, groups=2)),
    ("ConvTranspose2d", (4, 6, 3), dict(stride=2, output_padding=1, bias=False)),
    ("MaxPool2d", (3,), dict(stride=2, return_indices=True)),
    ("LocalResponseNorm", (2,), dict(alpha=0.1)),
    ("Softmax", (1,), {}),
    ("LogSoftmax", (-1,), {}),
    ("ReLU", (), {}),
    ("ELU", (0.5,), {}),
    ("Tanh", (), {}),
    ("AvgPool2d", (3, 2, 1), dict(count_include_pad=False)),
    ("AdaptiveAvgPool2d", ((None, 4),), {}),
    ("Upsample", (), dict(scale_factor=1.5, mode="bilinear", align_corners=True)),
    ("Upsample", ((9, 4),), {}),
    pytest.param("Upsample", (9,), dict(mode="bicubic"), marks=pytest.mark.hands_over),
    ("BatchNorm1d", (4,), dict(affine=False)),
    ("BatchNorm2d", (4,), {}),
    ("InstanceNorm2d", (4,), dict(affine=True, track_running_stats=True)),
    ("GroupNorm", (2, 4), {}),
    ("LayerNorm", ((7, 6),), {}),
    ("RMSNorm", (6,), {}),
    ("Linear", (6, 3), {}),
    ("GELU", ("tanh",), {}),
    ("LeakyReLU", (0.2,), {}),
]


def copies(module):
    return pickle.loads(pickle.dumps(module)), copy.deepcopy(module)


@pytest.mark.parametrize(("name", "arguments", "options"), MODULES)
def test_a_module_stands_in_for_the_stock_one(name, arguments, options):
    def make(namespace, seed):
        torch.manual_seed(seed)
        return getattr(namespace, name)(*arguments, **options)

    stock, ours = make(torch.nn, 1), make(nn, 1)
    x = torch.randn(2, 4, 9) if name.endswith("1d") else torch.randn(2, 4, 7, 6)
    assert_close(ours.state_dict(), stock.state_dict())
    for module in (ours, *copies(ours)):
        assert type(module) is getattr(nn, name)
        assert_close(module(x), stock(x))
    for source, target in [(stock, make(nn, 2)), (ours, make(torch.nn, 2))]:
        target.load_state_dict(source.state_dict())
        assert_close(target(x), stock(x))


def test_a_transposed_convolution_takes_an_output_size():
    assert nn.ConvTranspose2d(1, 1, 3, 2)(torch.ones(1, 2, 2), [6, 5]).shape == (1, 6, 5)


@pytest.mark.parametrize(
    ("module", "function", "arguments"),
    [
        (nn.ChannelMaxPool, support.channel_max_pool, (2,)),
        (nn.ResponseNorm, support.response_norm, (3, 0.5, 0.6, 2)),
        (nn.ContrastNorm, support.stock.contrast_norm, (4, 0.5, 0.6, 2)),
    ],
)
def test_modules_that_pytorch_lacks(module, function, arguments):
    layer, x = module(*arguments), torch.randn(2, 5, 4, 3)
    assert str(arguments[0]) in repr(layer)
    for one in (layer, *copies(layer)):
        assert_close(one(x), function(x, *arguments))


@pytest.mark.hands_over
def test_a_converted_layer_takes_all_that_the_stock_one_does():
    for layer, x in [
        (torch.nn.Upsample(scale_factor=2), torch.randn(1, 2, 2, 3, 2)),
        (torch.nn.Upsample(scale_factor=2), torch.arange(6, dtype=torch.uint8).view(1, 1, 2, 3)),
        (torch.nn.Tanh(), torch.randn(3, dtype=torch.complex64)),
        (torch.nn.MaxPool2d(2), torch.arange(8, dtype=torch.uint8).view(1, 2, 4)),
        (torch.nn.ReLU(), torch.arange(-2, 3)),
        (torch.nn.AvgPool2d(2), torch.arange(8).view(1, 2, 4)),
    ]:
        expected = layer(x)
        assert swapped([convert(layer, force=True)]) == [True]
        assert_close(layer(x), expected)


def test_locally_connected():
    layer = nn.LocallyConnected2d(4, 6, (7, 5), 3, stride=(2, 1), padding=1, groups=2)
    shapes = {name: tuple(value.shape) for name, value in layer.state_dict().items()}
    assert shapes == {"weight": (4, 5, 6, 2, 3, 3), "bias": (6, 4, 5)}
    assert 0.9 < layer.weight.abs().max() * 18**0.5 <= 1
    x = torch.randn(3, 4, 7, 5)
    expected = support.local_conv2d(x, layer.weight, layer.bias, (2, 1), 1, 1, 2)
    for module in (layer, *copies(layer)):
        assert_close(module(x), expected)
    assert (
        nn.LocallyConnected2d(1, 1, 4, 2, padding="same", bias=False)(x[:, :1, :4, :4]).shape[-1]
        == 4
    )
    with pytest.raises(ValueError, match=r"^kernel_size: "):
        nn.LocallyConnected2d(1, 1, 2, 3)
    with pytest.raises(ValueError, match=r"^in_channels: "):
        nn.LocallyConnected2d(3, 2, 4, 3, groups=2)


def swapped(model):
    return [type(layer).__module__ == nn.__name__ for layer in model]


def test_convert_keeps_parameters_and_hooks_and_skips_subclasses():
    class Custom(torch.nn.Conv2d):
        pass

    model = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 1), Custom(2, 2, 1), torch.nn.Mish())
    parameters, calls = list(model.parameters()), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    assert convert(model, force=True) is model
    assert swapped(model) == [True, False, False]
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    model(torch.ones(2, 3, 3))
    assert calls == [1]
    assert type(convert(torch.nn.ReLU(), force=True)) is nn.ReLU


def test_convert_leaves_alone_what_gains_only_by_fusing():
    layers = torch.nn.Conv2d(8, 8, 1), torch.nn.ReLU(), torch.nn.Softmax(1), torch.nn.Linear(2, 2)
    model = torch.nn.Sequential(*layers)
    assert swapped(convert(model)) == [True, False, True, False]
    assert swapped(convert(model, force=True)) == [True] * 4


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_converted_pretrained_resnet_gives_the_same_logits_and_gradients(layout, device):
    timm = pytest.importorskip("timm")
    unreachable = pytest.importorskip("huggingface_hub.errors").LocalEntryNotFoundError
    try:
        stock = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except unreachable:
        pytest.skip("needs the network, for ResNet-18's weights")
    stock.to(device, memory_format=layout)
    ours = lamina.torch.convert(copy.deepcopy(stock), force=True)
    assert sum(isinstance(layer, nn.Conv2d) for layer in ours.modules()) == 20
    images = torch.randn(2, 3, 224, 224).to(device, memory_format=layout)
    assert_close(ours(images), stock(images), rtol=0, atol=1e-4)

    # In float32 a unit that rounds to the other side of zero changes whole gradients.
    labels, images = torch.tensor([3, 700], device=device), images[..., :96, :96].double()
    for model in (ours, stock):
        torch.nn.functional.cross_entropy(model.double()(images), labels).backward()
    assert_close(*([one.grad for one in model.parameters()] for model in (ours, stock)))
