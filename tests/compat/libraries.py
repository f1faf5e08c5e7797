"""Where the libraries and their headers are, and liblamina's own functions."""

import ctypes as c
import functools
import os
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADERS = ROOT / "compat/include/lamina/compat"
FOLDER = Path(os.environ.get("LAMINA_LIBRARIES", ROOT / "build/lib"))

HOST_TYPES = ["Byte", "Char", "Short", "Int", "Long", "Float", "Double", "ZFloat"]
DEVICE_TYPES = ["Cuda", "CudaHalf", "CudaDouble", "ZCuda", "Cl"]


def path_of(library):
    return FOLDER / f"lib{library}.so"


@functools.cache
def load(library):
    return c.CDLL(str(path_of(library)))


def prototypes(text):
    """{name: (result, [(type, parameter)])} for the C functions that text declares."""
    text = re.sub(
        r"/\*.*?\*/|//[^\n]*|^#[^\n]*|LAMINA_\w+_DECLARATIONS", "", text, flags=re.S | re.M
    )
    text = re.sub(r"\b(const|TH_API) ", "", text)

    def split(declaration):
        kind, name = re.fullmatch(r"(.*?)(\w+|\.\.\.)", " ".join(declaration.split())).groups()
        return kind.replace(" *", "*").strip(), name

    found = {}
    for head, parameters in re.findall(r"(\w[\w *]*[ *]\w+)\(([^()]*)\);", text):
        result, name = split(head)
        found[name] = (result, [split(one) for one in parameters.split(",") if one != "void"])
    return found


def written_out(template, macros):
    """What TH/one_type.h makes of a template's declarations."""
    state = macros.get("TH_STATE_TYPE")
    is_complex = "TH_IS_COMPLEX" in macros
    macros = macros | {
        "TH_STATE": f"{state}* state," if state else "",
        "TH_ONLY_STATE": f"{state}* state" if state else "void",
        "TH_NORM": "float" if is_complex else macros.get("TH_SUM"),
        "TH_ORDER": "float" if is_complex else macros.get("TH_REAL"),
    }
    text = (HEADERS / "TH" / template).read_text()
    if "TH_SUM" not in macros:
        text = text.split("#ifdef TH_SUM")[0]
    if is_complex:
        text = text.split("#if defined(TH_SUM)")[0]
    text = re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.S | re.M)
    text = re.sub(r"TH_STATE_OR\((\w+)\)", f"{state}* state" if state else r"\1* state", text)
    text = re.sub(r"(THTensor|THStorage)_\((\w+)\)", r"\1_\2", text)
    text = re.sub(r"THNN_\((\w+)\)", rf"THNN_{macros['TH_NAME']}\1", text)
    text = re.sub(r"\bTH(Tensor|Storage)", rf"TH{macros['TH_NAME']}\1", text)
    return re.sub(r"TH_\w+", lambda macro: macros[macro[0]], text)


def macros_of_each_type(header):
    blocks = (HEADERS / header).read_text().split("#include <lamina/compat/TH/one_type.h>")[:-1]
    return [dict(re.findall(r"#define (\w+) ?(.*)", block)) for block in blocks]


@functools.cache
def declared(library):
    header = types = f"{library}.h"
    template = "layers.h"
    if library == "THlamina":
        header, types, template = "TH.h", "TH/each_type.h", "declarations.h"
    text = (HEADERS / header).read_text()
    text += "".join(written_out(template, macros) for macros in macros_of_each_type(types))
    return prototypes(text)


class Address(c.Structure):
    _fields_ = (("base", c.c_void_p), ("offset", c.c_int64))


@functools.cache
def engine():
    library = load("lamina")
    library.lamina_device_name.restype = c.c_char_p
    library.lamina_buffer_address.restype = Address
    return library


def upload(stream, base, array):
    data = c.c_void_p(array.ctypes.data)
    assert engine().lamina_upload(stream, Address(base), data, c.c_int64(array.nbytes)) == 0


def download(stream, base, array):
    data = c.c_void_p(array.ctypes.data)
    assert engine().lamina_download(stream, data, Address(base), c.c_int64(array.nbytes)) == 0
    return array


@functools.cache
def devices():
    """The names of all devices, or LAMINA_TEST_DEVICE alone."""
    if only := os.environ.get("LAMINA_TEST_DEVICE"):
        return [only]
    handles, count = (c.c_void_p * 64)(), c.c_size_t()
    assert engine().lamina_device_list(handles, c.c_size_t(64), c.byref(count)) == 0
    return [engine().lamina_device_name(c.c_void_p(one)).decode() for one in handles[: count.value]]
