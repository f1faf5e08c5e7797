"""Makes the records describe the build, unless that would record an unannounced break."""

import sys

from . import BUILD, READERS, ROOT, changelog, record

current = {name: reader(ROOT, BUILD) for name, reader in READERS.items()}
broken = [line for name in current for line in record.broken(record.read(name), current[name])]
if unannounced := changelog.unannounced(broken, ROOT):
    heading = (
        "Nothing was recorded. Keep these promises, or name them in backticks under"
        ' "### Upgrading" in the newest release of CHANGELOG.md:'
    )
    sys.exit("\n  ".join([heading, *unannounced]))
for name, lines in current.items():
    print(f"{name}: {len(lines - record.read(name))} new")
    record.write(name, lines)
