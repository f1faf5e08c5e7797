"""Usage: python3 scripts/count_results.py FOLDER STEP=STATUS...

Adds up the JUnit files that `make test` left in the folder and the other steps of .ci/run, lists
what failed or was skipped, and ends with "N passed, N failed".
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree


class Result(NamedTuple):
    name: str
    outcome: str  # passed, failed or skipped
    reason: str = ""


def result_of(case: ElementTree.Element) -> Result:
    name, group = case.attrib["name"], case.get("classname", "")
    name = name if group in ("", name) else f"{group}.{name}"
    if case.find("failure") is not None or case.find("error") is not None:
        return Result(name, "failed")
    if (skip := case.find("skipped")) is not None:
        reason = skip.get("message", "").strip()
        if case.get("status") != "notrun":
            return Result(name, "skipped", reason.rpartition("\n")[2] or name)
        # CTest also calls a test skipped if it cannot find its program.
        if not reason.startswith("SKIP_"):
            return Result(name, "failed")
        said = re.search("^skipped: (.*)", case.findtext("system-out", ""), re.MULTILINE)
        return Result(name, "skipped", said[1] if said else name)
    if case.get("status") == "notrun":
        return Result(name, "skipped", "left to `make check-release`")
    if case.get("status") == "disabled":
        return Result(name, "skipped", f"{name}, which lacks a tool")
    return Result(name, "passed")


def results_in(file: Path) -> list[Result]:
    try:
        return [*map(result_of, ElementTree.parse(file).iter("testcase"))]
    except (OSError, ElementTree.ParseError):
        return [Result(f"{file.name} is missing or cut short", "failed")]


def ctest_results(folder: Path) -> Iterator[Result]:
    """A test that reports its own cases counts as those."""
    for test in results_in(folder / "ctest.xml"):
        own = folder / "cases" / f"{test.name}.xml"
        cases = results_in(own) if own.exists() else []
        yield from cases
        explained = any(case.outcome == "failed" for case in cases)
        if not cases or (test.outcome == "failed" and not explained):
            yield test


def main(folder: str, *steps: str) -> int:
    results = [*ctest_results(Path(folder)), *results_in(Path(folder, "pytest.xml"))]
    for name, status in (step.split("=") for step in steps):
        outcome = "passed" if status == "0" else "failed"
        # The tests have counted themselves, unless something else stopped their step.
        if name != "test" or (status != "0" and all(one.outcome != "failed" for one in results)):
            results.append(Result(f"make {name}", outcome))

    # A case may be skipped in one run and pass in another.
    passed = {one.name for one in results if one.outcome == "passed"}
    skipped = {one for one in results if one.outcome == "skipped" and one.name not in passed}
    for reason, count in sorted(Counter(one.reason for one in skipped).items()):
        print(f"skipped: {reason} ({count})")
    failed = [one.name for one in results if one.outcome == "failed"]
    for name in failed:
        print(f"failed: {name}")
    print(f"{sum(one.outcome == 'passed' for one in results)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
