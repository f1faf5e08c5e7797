"""What the published tables call each kind of work, its peer, and the networks."""

from bench.results import Figure

_PYTORCH = "PyTorch"
_COMPILED = "`torch.compile`"
_RUNTIMES = "the faster of ONNX Runtime and OpenVINO"
_CUDA = "Lamina on CUDA"

# A title with {op} gives each operation of the suite a line of its own.
_SUITES = {
    "networks": ("Compiled networks", _COMPILED),
    "networks_sample": ("Other compiled networks", _COMPILED),
    "networks_eager": ("Networks under `enable()`", "eager PyTorch"),
    "networks_deployed": ("Frozen networks", _RUNTIMES),
    "networks_deployed_sample": ("Other frozen networks", _RUNTIMES),
    "conv_dense": ("Dense convolution", _PYTORCH),
    "conv_grouped": ("Grouped and depthwise convolution", _PYTORCH),
    "conv_volumes": ("Dense 3-D convolution", _PYTORCH),
    "conv_blocks": ("Fused convolution, {op}", "Lamina's plain convolution"),
    "linear": ("Linear layers", _PYTORCH),
    "conv_one_image": ("Convolution of one image", _PYTORCH),
    "conv_scaling": ("The largest dense convolutions", _PYTORCH),
    "conv_opencl": ("Dense convolution on OpenCL", _CUDA),
    "conv_clblast": ("Dense convolution on OpenCL, forward", "CLBlast"),
    "depthwise_opencl": ("Depthwise convolution on OpenCL", _CUDA),
    "local": ("Locally connected layers", _PYTORCH),
    "maps": ("Pooling, resizing and other small layers", _PYTORCH),
    "maps_opencl": ("The small layers on OpenCL", _CUDA),
    "maps_scaling": ("The small layers at ten times the batch", "ten runs of Lamina"),
    "growth": ("Fused layers, volumes and transforms at ten times an axis", "ten runs of Lamina"),
    "norms": ("Norms with activations", _PYTORCH),
    "norms_opencl": ("Norms on OpenCL", _CUDA),
    "volume_maps": ("3-D pooling, resizing and norms", _PYTORCH),
    "fft2": ("Complex 2-D FFT, {op}", _PYTORCH),
    "transforms": ("Transforms, {op}", _PYTORCH),
    "sample_transforms": ("Transforms of other sizes, {op}", _PYTORCH),
    "scipy_fft": ("The back end for `scipy.fft`", "SciPy"),
    "sample": ("Convolutions drawn from real networks", _PYTORCH),
    "sample_volumes": ("3-D convolutions drawn from real networks", _PYTORCH),
    "epoch": ("An eager epoch of Fashion-MNIST", _PYTORCH),
    "calls": ("One call on a tiny tensor", _PYTORCH),
    "sweep": ("Recorded and random layers", "eager PyTorch"),
}
# Shape classes with such large gains that they would flatter the mean of their suite.
_APART = {
    ("conv_dense", "few_channels"): "Dense convolution of RGB images",
    ("conv_grouped", "depthwise_large"): "Large depthwise filters",
    ("conv_volumes", "depthwise_volumes"): "Depthwise 3-D convolution",
}
_NETWORKS = {
    "convnext_tiny": "ConvNeXt-T",
    "decoder": "Image decoder",
    "efficientnet_b0": "EfficientNet-B0",
    "encoder": "Image encoder",
    "mobilenet_v3_large": "MobileNetV3-L",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "unet": "U-Net",
    "unet3d": "3-D U-Net",
    "video": "Video decoder",
}


def _of_suite(figure: Figure) -> tuple[str, str]:
    return _SUITES.get(figure.suite, (f"`{figure.suite}`", _PYTORCH))


def work(figure: Figure) -> str:
    apart = _APART.get((figure.suite, figure.kind))
    return apart or _of_suite(figure)[0].format(op=figure.op)


def peer(figure: Figure) -> str:
    return "FFTW" if figure.op.endswith("FFTW") else _of_suite(figure)[1]


def network(row: str) -> str:
    name, _, job = row.partition("-")
    return f"{_NETWORKS.get(name, name)}, {'training' if job == 'training' else 'inference'}"
