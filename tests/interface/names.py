"""The promises of the Python and Lua packages and of the programs, found by asking them."""

import importlib
import inspect
import re
import subprocess
from pathlib import Path

# Arrays come from asarray, and Python itself adds __annotate__.
PRIVATE = re.compile(r"\._[a-z]|\.Array\.__init__|\.__annotate")


def _signature(function):
    signature = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=signature.empty)


def _class(name, value):
    """What a class takes from PyTorch is PyTorch's to keep."""
    yield f"class {name}"
    ours = [base for base in value.__mro__ if base.__module__.startswith("lamina")]
    for base in {base for one in ours for base in one.__bases__} - {*ours, object}:
        yield f"class {name} is a {base.__name__}"
    for member in {member for base in ours for member in vars(base)}:
        found = inspect.getattr_static(value, member)
        if PRIVATE.search(f"{name}.{member}"):
            continue
        if isinstance(found, property):
            yield f"{name}.{member}"
        elif inspect.isroutine(found):
            yield f"{name}.{member}{_signature(getattr(value, member))}"


def _module(module):
    for member in module.__all__:
        name, value = f"{module.__name__}.{member}", getattr(module, member)
        if inspect.ismodule(value):
            yield from _module(value)
        elif inspect.isclass(value):
            yield from _class(name, value)
        else:
            yield f"{name}{_signature(value)}" if callable(value) else name


def python(root, build):
    packages = map(importlib.import_module, ["lamina", "lamina.torch"])
    return {line for package in packages for line in _module(package)}


def lua(root, build):
    command = ["luajit", Path(__file__).with_suffix(".lua"), build / "lua"]
    return set(subprocess.check_output(command, text=True).splitlines())


def _command(program, *words):
    name = " ".join([program.name, *words])
    text = subprocess.check_output([program, *words, "--help"], text=True)
    options, *subcommands = re.split(r"(?im)^subcommands:", text)
    yield name
    for flag, choices in re.findall(r"(?m)^ +(--[\w-]+)(?: TEXT:\{(.*?)\})?", options):
        yield from (f"{name} {flag} {choice}".strip() for choice in ["", *choices.split(",")])
    for word in re.findall(r"(?m)^  (\w+)", "".join(subcommands)):
        yield from _command(program, *words, word)


def commands(root, build):
    return {*_command(build / "bin/lamina"), *_command(build / "bin/train")}
