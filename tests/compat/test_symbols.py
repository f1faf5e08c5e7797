"""What each library exports, against its header and against the original's declarations."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from . import libraries, paddle

SEEDS = Path(os.environ.get("LAMINA_SEEDS", libraries.ROOT.parent / "shared/seeds"))
needs_seeds = pytest.mark.skipif(not SEEDS.is_dir(), reason=f"no original declarations in {SEEDS}")
not_sanitized = pytest.mark.skipif(
    "libclang_rt" in os.environ.get("LD_PRELOAD", ""),
    reason="a sanitizer adds symbols and a search path of its own",
)


def exported(library):
    command = ["nm", "--dynamic", "--defined-only", "--format=posix", libraries.path_of(library)]
    return {line.split()[0] for line in subprocess.check_output(command, text=True).splitlines()}


def types_of(prototype):
    result, parameters = prototype
    return result, [kind for kind, _ in parameters]


@pytest.mark.parametrize(
    ("library", "count"), [("ccn2", 28), ("THCLNN", 33), ("THZC", 76), ("THCUNN", 37)]
)
def test_a_library_exports_its_header_and_no_more(library, count):
    assert exported(library) == libraries.declared(library).keys()
    assert len(exported(library)) == count


@not_sanitized
def test_the_runtime_adds_only_what_the_other_libraries_link_to():
    private = r"(_ZNK?6lamina6compat\w+@@)?LAMINA_PRIVATE_[\d.]+"
    names = {name for name in exported("THlamina") if not re.fullmatch(private, name)}
    assert names == libraries.declared("THlamina").keys()


@pytest.mark.parametrize("library", ["THlamina", "ccn2", "THCLNN", "THZC", "THCUNN"])
def test_the_loader_binds_no_call_that_torch7s_library_could_take(library):
    command = ["readelf", "--relocs", "--wide", libraries.path_of(library)]
    bound = set(re.findall(r" (_?TH\w+) \+ ", subprocess.check_output(command, text=True)))
    assert bound <= {"THC_half2float", "THC_float2half"}


def test_paddles_names_are_mangled_for_both_builds():
    text = (libraries.HEADERS / "hl_cuda_cudnn.h").read_text()
    wanted = set()
    for line in text.split(";"):
        for name, (_, parameters) in libraries.prototypes(
            line.replace("()", "(void)") + ";"
        ).items():
            kinds = ", ".join(kind for kind, _ in parameters).replace("size_t", "unsigned long")
            kinds = re.sub(r"hl_\w+_descriptor", r"_\g<0>*", kinds)
            wanted |= {f"{name}({kinds.replace('real', real)})" for real in ("float", "double")}
    symbols = exported("hl_cudnn")
    symbols.remove("hl_set_fatal_handler")
    assert set(map(paddle.demangle, symbols)) == wanted
    assert symbols > {
        "_Z18hl_softmax_forwardPfS_ii",
        "_Z18hl_softmax_forwardPdS_ii",
        "_Z17hl_tensor_reshapeP21_hl_tensor_descriptoriiii",
        "_Z28hl_create_pooling_descriptorPP22_hl_pooling_descriptor17hl_pooling_mode_tiiiiii",
    }


@not_sanitized
@pytest.mark.parametrize("library", ["THlamina", "ccn2", "THCLNN", "THZC", "THCUNN", "hl_cudnn"])
def test_a_library_looks_beside_itself(library):
    section = subprocess.check_output(
        ["readelf", "--dynamic", libraries.path_of(library)], text=True
    )
    assert re.findall(r"R(?:UN)?PATH.*\[(.*)\]", section) == ["$ORIGIN"]


@needs_seeds
@pytest.mark.parametrize(
    ("library", "seed", "count"),
    [("ccn2", "ccn2_ffi.lua", 28), ("THCLNN", "THCLNN.lua", 17), ("THZC", "THZCi.lua", 72)],
)
def test_the_signatures_are_the_originals(library, seed, count):
    [text] = re.findall(r"\[\[(.*?)\]\]", (SEEDS / seed).read_text(), re.S)
    theirs, ours = libraries.prototypes(text), libraries.declared(library)
    assert len(theirs) == count
    for name, prototype in theirs.items():
        assert types_of(ours[name]) == types_of(prototype), name


@needs_seeds
@pytest.mark.parametrize(
    ("kind", "real"), [("Cuda", "float"), ("CudaDouble", "double"), ("CudaHalf", "THHalf")]
)
def test_the_lrn_signatures_are_the_originals(kind, real):
    text = (SEEDS / "SpatialCrossMapLRN.cu").read_text()
    text = "".join(
        f"void THNN_{kind}{name}({parameters});"
        for name, parameters in re.findall(r"void THNN_\((\w+)\)\((.*?)\)", text, re.S)
    )
    theirs = libraries.prototypes(
        text.replace("THCTensor", f"TH{kind}Tensor").replace("real", real)
    )
    assert len(theirs) == 2
    assert theirs.items() <= libraries.declared("THCUNN").items()
