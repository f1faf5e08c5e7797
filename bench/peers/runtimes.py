"""An exported network in ONNX Runtime and OpenVINO, on PyTorch's number of threads."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from bench.contest import Form


def _onnx_runtime(exported: bytes, images: np.ndarray) -> Form:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads stop spinning when a run ends, since the next form needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: images}
    return lambda: session.run(None, inputs)


def _openvino(exported: bytes, images: np.ndarray, precision: str) -> Form:
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # it sends usage reports
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "PERFORMANCE_HINT": "LATENCY",
    }
    core = openvino.Core()
    request = core.compile_model(core.read_model(exported), "CPU", settings).create_infer_request()
    return lambda: request.infer([images], share_inputs=True, share_outputs=True)


def starters(network: Module, images: Tensor, type: str) -> dict[str, Callable[[], Form]]:
    """What loads the network into each runtime that is installed and has the type. The network and
    the images are float32."""
    program = torch.onnx.export(network, (images,), dynamo=True, verbose=False)
    assert program is not None
    exported, array = program.model_proto.SerializeToString(), images.contiguous().numpy()
    found: dict[str, Callable[[], Form]] = {}
    if type == "fp32":
        found["onnxruntime"] = partial(_onnx_runtime, exported, array)
    if find_spec("openvino"):
        found["openvino"] = partial(_openvino, exported, array, "f32" if type == "fp32" else type)
    return found
