"""Keeping `torch.compile` from using what another build of Lamina left in its caches on disk.

A cached graph holds our operators' layouts and derivatives, but its key holds only their names.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from lamina import _core
from lamina.torch import _private


def _identify_build() -> str:
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).resolve().parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return f"lamina-{_core.version()}-{digest.hexdigest()[:16]}"


# Read at once, since an upgrade may replace the files while this process runs.
BUILD = _identify_build()


def add_build_to_key() -> None:
    """Call it while tracing: the tag is the program's to overwrite, and each thread has its own."""
    if BUILD not in torch.compiler.config.cache_key_tag:
        torch.compiler.config.cache_key_tag += BUILD


def allow_in_cached_graphs(function: Callable[..., Any]) -> None:
    """The caches refuse a graph with a function whose version they do not know."""
    torch.compiler.allow_in_graph(function)
    _private.cacheable_functions()[f"{function.__module__}.{function.__name__}"] = BUILD
