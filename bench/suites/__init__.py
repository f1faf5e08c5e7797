"""The suites, and the order in which a run takes them."""

from bench.contest import Suite
from bench.suites import (
    calls,
    conv,
    conv_blocks,
    conv_volumes,
    epoch,
    fft2,
    local,
    maps,
    networks,
    norms,
    opencl,
    volume_maps,
)

SUITES: dict[str, Suite] = {
    "conv_dense": conv.DENSE,
    "conv_grouped": conv.GROUPED,
    "conv_volumes": conv_volumes.SUITE,
    "conv_blocks": conv_blocks.BLOCKS,
    "linear": conv_blocks.LINEAR,
    "conv_one_image": conv.ONE_IMAGE,
    "conv_scaling": conv.SCALING,
    "conv_opencl": opencl.DENSE,
    "conv_clblast": opencl.CLBLAST,
    "depthwise_opencl": opencl.DEPTHWISE,
    "local": local.SUITE,
    "maps": maps.SUITE,
    "maps_opencl": opencl.MAPS,
    "maps_scaling": maps.SCALING,
    "norms": norms.SUITE,
    "norms_opencl": opencl.NORMS,
    "volume_maps": volume_maps.SUITE,
    "fft2": fft2.SUITE,
    "sample": conv.SAMPLE,
    "sample_volumes": conv_volumes.SAMPLE,
    "networks": networks.COMPILED,
    "networks_eager": networks.EAGER,
    "networks_sample": networks.SAMPLE,
    "networks_deployed": networks.DEPLOYED,
    "networks_deployed_sample": networks.DEPLOYED_SAMPLE,
    "epoch": epoch.SUITE,
    "calls": calls.SUITE,
}

# (suite, type, layout), the most important first, since a time limit cuts off the end.
GPU_ORDER = [
    ("networks", "bf16", "nhwc"),
    ("networks_eager", "bf16", "nhwc"),
    ("networks_sample", "bf16", "nhwc"),
    ("conv_dense", "bf16", "nhwc"),
    ("conv_grouped", "bf16", "nhwc"),
    ("conv_volumes", "bf16", "nhwc"),
    ("conv_blocks", "bf16", "nhwc"),
    ("linear", "bf16", "nchw"),
    ("local", "bf16", "nchw"),
    ("maps", "bf16", "nhwc"),
    ("norms", "bf16", "nhwc"),
    ("calls", "fp32", "nchw"),
    ("conv_dense", "bf16", "nchw"),
    ("conv_grouped", "bf16", "nchw"),
    ("conv_volumes", "bf16", "nchw"),
    ("fft2", "fp32", "nchw"),
    ("sample", "fp16", "nhwc"),
    ("sample_volumes", "fp16", "nhwc"),
    ("local", "tf32", "nchw"),
    ("maps", "fp32", "nchw"),
    ("norms", "bf16", "nchw"),
    ("volume_maps", "bf16", "nhwc"),
    ("volume_maps", "bf16", "nchw"),
    ("epoch", "tf32", "nchw"),
    ("conv_dense", "tf32", "nchw"),
    ("conv_grouped", "tf32", "nchw"),
    ("linear", "tf32", "nchw"),
    ("conv_opencl", "fp32", "nchw"),
    ("conv_opencl", "fp32", "nhwc"),
    ("depthwise_opencl", "fp32", "nchw"),
    ("depthwise_opencl", "fp32", "nhwc"),
    ("conv_clblast", "fp32", "nchw"),
    ("maps_opencl", "bf16", "nhwc"),
    ("maps_opencl", "fp32", "nchw"),
    ("norms_opencl", "bf16", "nhwc"),
    ("maps_scaling", "bf16", "nhwc"),
    ("maps_scaling", "fp32", "nchw"),
    ("networks", "fp16", "nhwc"),
    ("networks", "tf32", "nchw"),
]
CPU_ORDER = [
    ("calls", "fp32", "nchw"),
    ("networks_deployed", "fp32", "nchw"),
    ("networks_deployed_sample", "fp32", "nchw"),
    ("networks_deployed", "bf16", "nchw"),
    *[
        (suite, "fp32", layout)
        for suite in ("conv_dense", "conv_grouped", "maps", "norms", "volume_maps", "networks")
        for layout in ("nchw", "nhwc")
    ],
    ("local", "fp32", "nchw"),
    ("conv_scaling", "fp32", "nhwc"),
    *[
        (suite, type, layout)
        for suite, type in [
            ("conv_volumes", "fp32"),
            ("sample", "fp32"),
            ("sample_volumes", "fp32"),
            ("conv_one_image", "fp32"),
            ("conv_dense", "bf16"),
            ("conv_grouped", "bf16"),
        ]
        for layout in ("nchw", "nhwc")
    ],
    ("fft2", "fp32", "nchw"),
    ("epoch", "fp32", "nchw"),
    ("maps_scaling", "fp32", "nchw"),
]
