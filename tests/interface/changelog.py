"""A promise may be broken where CHANGELOG.md names it beside the step that users must take."""

import re

NAME = re.compile(r"(?:class |typedef |using |lib\S+\.so )?(.+?)(?:\(| = |: |, | has | is a |$)")


def name_of(promise):
    return NAME.match(promise)[1]


def upgrade_steps(root):
    """The text under the heading "Upgrading" of the newest release."""
    file = root / "CHANGELOG.md"
    text = file.read_text() if file.exists() else ""
    newest = f"\n{text}".partition("\n## ")[2].partition("\n## ")[0]
    return newest.partition("\n### Upgrading\n")[2].partition("\n### ")[0]


def unannounced(broken, root):
    """The broken promises that no upgrade step names. One that goes takes its members with it."""
    quoted = set(re.findall(r"`([^`(]+)[^`]*`", upgrade_steps(root)))
    named = quoted & set(map(name_of, broken))
    owners = tuple(name + mark for name in named for mark in ".: ")
    return [line for line in broken if not f"{name_of(line)} ".startswith(owners)]
