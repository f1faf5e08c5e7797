"""Adds what is new in the build to the records. It will not record a break."""

import sys

from . import BUILD, READERS, ROOT, record

current = {name: reader(ROOT, BUILD) for name, reader in READERS.items()}
if broken := [line for name in current for line in record.broken(record.read(name), current[name])]:
    sys.exit(
        "\n  ".join(["Nothing was recorded, because the build breaks these promises:", *broken])
    )
for name, lines in current.items():
    print(f"{name}: {len(lines - record.read(name))} new")
    record.write(name, lines)
