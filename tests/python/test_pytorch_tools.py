"""PyTorch's tools work on a converted model as they do on the stock one."""

import copy

import onnxruntime
import pytest
import torch
from torch import func
from torch.nn.utils import parametrizations
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from lamina.torch import convert, fft, functional, nn, revert
from support import run_python


@pytest.fixture
def stock():
    return torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3, padding=1),
        torch.nn.BatchNorm2d(8),
        torch.nn.ReLU(inplace=True),
        torch.nn.MaxPool2d(2),
        torch.nn.LocalResponseNorm(3, alpha=0.5),
        torch.nn.ConvTranspose2d(8, 4, 2, groups=2),
        torch.nn.ELU(),
        torch.nn.Upsample(scale_factor=2),
        torch.nn.AvgPool2d(2),
        torch.nn.LogSoftmax(1),
    ).eval()


@pytest.fixture
def ours(stock):
    return convert(copy.deepcopy(stock), force=True)


@pytest.fixture
def x():
    return torch.randn(2, 3, 8, 8)


@pytest.mark.hands_over
def test_onnx_export(ours, stock, x):
    program = torch.onnx.export(ours, (x,), input_names=["x"], verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    assert_close(torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), stock(x))


WITHOUT_LAMINA = """
import sys, torch, torch._inductor.codecache
x, expected = torch.load(sys.argv[2])
torch.testing.assert_close(torch._inductor.aoti_load_package(sys.argv[1])(x), expected)
assert "lamina" not in sys.modules
"""


@pytest.mark.release
@pytest.mark.hands_over
def test_an_aotinductor_package_runs_without_lamina(ours, stock, x, tmp_path):
    package, results = tmp_path / "model.pt2", tmp_path / "results.pt"
    program = torch.export.export(ours, (x,))
    torch._inductor.aoti_compile_and_package(program, package_path=str(package))
    torch.save((x, stock(x)), results)
    run_python("-c", WITHOUT_LAMINA, package, results)


@pytest.mark.hands_over
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_follows_autocast(ours, stock, x, strict):
    exported = [torch.export.export(one, (x,), strict=strict).module() for one in (ours, stock)]
    with torch.autocast("cpu"):
        assert_close(*(one(x) for one in exported))


def test_per_sample_gradients(ours, stock, x):
    def gradients(model):
        def loss(parameters, image):
            return func.functional_call(model, parameters, image[None]).square().sum()

        return func.vmap(func.grad(loss), (None, 0))(dict(model.double().named_parameters()), x)

    x = x.double()
    assert_close(gradients(ours), gradients(stock))


@pytest.mark.hands_over
def test_per_sample_gradients_of_expanded_weights(ours, stock, x):
    from torch.nn.utils._per_sample_grad import call_for_per_sample_grads

    for layer in (ours[0], stock[0]):
        call_for_per_sample_grads(layer)(x).square().sum().backward()
    assert_close(ours[0].weight.grad_sample, stock[0].weight.grad_sample)


def test_a_gradient_penalty(ours, stock, x, device):
    def gradients(model):
        model, images = model.to(device, torch.float64).train(), x.to(device, torch.float64)
        score = model(images.requires_grad_()).sin().sum()
        (slope,) = torch.autograd.grad(score, images, create_graph=True)
        return torch.autograd.grad((slope.norm() - 1) ** 2, list(model.parameters()))

    assert_close(gradients(ours), gradients(stock))


class Watching(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


@pytest.mark.hands_over
@pytest.mark.parametrize("mode", [Watching, lambda: FlopCounterMode(display=False)])
def test_a_checkpoint_that_runs_again_without_its_mode(ours, stock, x, mode):
    def gradients(model):
        model[6].inplace = True
        with mode():
            y = checkpoint(model, x, use_reentrant=False)
        return torch.autograd.grad(y.square().sum(), list(model.parameters()))

    assert_close(gradients(ours), gradients(stock), rtol=1e-4, atol=1e-3)


@pytest.mark.hands_over
def test_functionalize(ours, stock, x):
    def run(model):
        call = func.functionalize(lambda state: func.functional_call(model.train(), state, x))
        return call(model.state_dict()), model.state_dict()

    assert_close(run(ours), run(stock))


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_torchscript(ours, stock, x):
    assert_close(torch.jit.script(ours)(x), stock(x))


@pytest.mark.hands_over
def test_a_type_that_pytorch_lacks_is_still_exported():
    class Spectrum(torch.nn.Module):
        def forward(self, x):
            return fft.fft2(x)

    x = torch.randn(4, 4).bfloat16()
    assert_close(torch.export.export(Spectrum(), (x,)).module()(x), torch.fft.fft2(x.float()))


@pytest.mark.hands_over
@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_quantised_tensors(x):
    layers = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.MaxPool2d(2), torch.nn.AvgPool2d(2))
    x = torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)
    expected = layers(x)
    assert torch.equal(convert(layers, force=True)(x), expected)


def test_the_flop_counter(ours, stock, x):
    def flops(model):
        with FlopCounterMode(display=False) as counter:
            model[:5](x).sum().backward()
            model(x)
        return counter.get_total_flops()

    assert flops(ours) == flops(stock) > 0


def test_the_profiler_shows_our_calls(ours, x):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ours(x).sum().backward()
    names = {event.name.removeprefix("lamina::") for event in profile.events()}
    assert {"conv", "conv_backward_filter", "activation_", "softmax"} <= names


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (0, 1, 3, 2), (1, 0, 2, 3)])
@pytest.mark.parametrize("layer", [torch.nn.BatchNorm2d(3), torch.nn.Softmax(1)], ids=str)
def test_results_have_pytorchs_strides(layer, order, device):
    x = torch.empty_permuted((2, 3, 4, 5), order, device=device).normal_()
    stock = copy.deepcopy(layer).to(device)
    assert convert(copy.deepcopy(stock), force=True)(x).stride() == stock(x).stride()


@pytest.mark.hands_over
@pytest.mark.filterwarnings("ignore:.*(nested|[Ss]parse)")
def test_sparse_and_nested_tensors():
    x = torch.randn(3, 4)
    assert_close(nn.ReLU()(x.to_sparse()).to_dense(), x.relu())
    for layout in (torch.strided, torch.jagged):
        nested = torch.nested.nested_tensor([x, x[1:]], layout=layout)
        assert_close(nn.Softmax(-1)(nested).unbind(), (x.softmax(-1), x[1:].softmax(-1)))


DISTRIBUTED_TENSOR = """
import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from lamina.torch import nn
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", rank=0, world_size=1, store=store)
x = torch.randn(4, 3)
y = nn.Softmax(1)(nn.ReLU()(distribute_tensor(x, init_device_mesh("cpu", (1,)), [Shard(0)])))
torch.testing.assert_close(y.full_tensor(), x.relu().softmax(1))
print(y.placements == (Shard(0),))
torch.distributed.destroy_process_group()
"""


def test_a_distributed_tensor():
    assert run_python("-c", DISTRIBUTED_TENSOR).split()[-1] == "True"


@pytest.mark.hands_over
@pytest.mark.parametrize("device", ["cuda", "xpu", "mps"])
def test_a_gpu_that_lamina_lacks_keeps_pytorchs_kernels(device, monkeypatch, caplog):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    with torch._subclasses.FakeTensorMode(), torch.no_grad():
        layer = torch.nn.Conv2d(3, 8, 3, device="meta")
        layer.weight = torch.nn.Parameter(torch.empty(8, 3, 3, 3, device=device), False)
        assert type(convert(layer)) is torch.nn.Conv2d
        assert functional.relu(layer.weight).device.type == device
    assert "relu went to PyTorch" in caplog.text


def test_a_printed_model_shows_our_layers(ours, stock):
    assert repr(ours).count("Lamina") == len(ours)
    assert repr(ours).replace("Lamina", "") == repr(stock)


@pytest.mark.filterwarnings("ignore:.*quantization")
def test_a_reverted_model_is_stock_again(ours, stock, x):
    parametrizations.weight_norm(ours[5])
    assert revert(ours) is ours
    assert not any(type(one).__module__.startswith("lamina") for one in ours)
    assert not isinstance(ours[5], nn.ConvTranspose2d)
    assert_close(ours(x), stock(x))
    assert_close(torch.ao.quantization.fuse_modules(ours, ["0", "1", "2"])(x), stock(x))
    with pytest.raises(TypeError, match=r"^model: "):
        revert(None)
