"""The record of Lamina's public interface, and the readers that describe a build in its terms."""

import os
from pathlib import Path

from . import headers, names, variables

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("LAMINA_LIBRARIES", ROOT / "build/lib")).parent
READERS = {
    reader.__name__: reader
    for reader in [
        headers.c,
        headers.cpp,
        headers.compat,
        names.python,
        names.lua,
        names.commands,
        variables.environment,
    ]
}
