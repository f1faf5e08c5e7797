"""A record is a sorted list of promises, one to a line, to which a build may add."""

import re
from pathlib import Path

FOLDER = Path(__file__).parent / "records"
FUNCTION = re.compile(r"(?P<name>[^(]*)\((?P<parameters>.*)\)(?P<result>[^()]*)")


def read(name):
    return set((FOLDER / f"{name}.txt").read_text().splitlines())


def write(name, lines):
    (FOLDER / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))


def split_list(text):
    """The items between the commas that no bracket encloses."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def _by_kind(parameters):
    """The parameters that have a position, and those that Python takes only by keyword."""
    items = split_list(parameters)
    star = items.index("*") if "*" in items else len(items)
    return items[:star], items[star + 1 :]


def _takes_every_call(new, old):
    """Whether new differs from old only by more parameters with defaults, or more defaults."""

    def keeps(mine, theirs):
        return theirs in (mine, mine.partition("=")[0])

    if not (new and old) or new.group("name", "result") != old.group("name", "result"):
        return False
    positions, keywords = _by_kind(new["parameters"])
    old_positions, old_keywords = _by_kind(old["parameters"])
    later = positions[len(old_positions) :] + keywords
    added = [mine for mine in later if not any(keeps(mine, theirs) for theirs in old_keywords)]
    return (
        len(positions) >= len(old_positions)
        and all(map(keeps, positions, old_positions))
        and len(later) - len(added) == len(old_keywords)
        and all("=" in mine or mine.startswith("*") for mine in added)
    )


def broken(recorded, current):
    """The recorded promises that the current ones do not keep."""
    changed = [FUNCTION.fullmatch(line) for line in current - recorded]
    return sorted(
        line
        for line in recorded - current
        if not any(_takes_every_call(new, FUNCTION.fullmatch(line)) for new in changed)
    )
