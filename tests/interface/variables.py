"""The environment variables that the libraries, packages and programs read, found in the source."""

import re

FOLDERS = ["include", "src", "compat", "python", "lua", "cli", "examples/train"]
SUFFIXES = {".h", ".hpp", ".cpp", ".py", ".lua"}
READ = re.compile(
    r"""(?:environment|user_folder|getenv|envname|environ(?:\.get)?)[(\[]\s*["'](\w+)"""
)


def environment(root, build):
    files = [file for folder in FOLDERS for file in (root / folder).rglob("*")]
    sources = [file.read_text() for file in files if file.suffix in SUFFIXES]
    return {name for source in sources for name in READ.findall(source)}
