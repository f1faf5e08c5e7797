"""Sphinx's settings for `make docs`. Its source folder is the root of the checkout."""

import inspect
import re
from pathlib import Path
from typing import Any

import lamina

project = "Lamina"
release = lamina.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "docs/site/contents"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "tests/*/README.md"]
exclude_patterns = [".*", "build*"]
myst_heading_anchors = 3

smartquotes = False
default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_default_options = {"members": True}
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Lamina {release}"
html_copy_source = html_show_copyright = False
html_static_path = ["wide.css"]
html_css_files = ["wide.css"]


def _mark_parameters(app: Any, kind: str, name: str, value: Any, _: Any, lines: list[str]) -> None:
    """Docstrings name their parameters in plain words, which read better here as code."""
    if kind in ("function", "class"):
        names = "|".join(one for one in inspect.signature(value).parameters if len(one) > 1)
        for_code = re.compile(rf'`.*?`|".*?"|\b(?i:the|an?|each) \w+|\b({names or "(?!)"})\b')
        lines[:] = [for_code.sub(_as_code, line) for line in lines]


def _as_code(found: re.Match[str]) -> str:
    return rf"\ ``{found[1]}``\ " if found[1] else found[0]


def _hide_arrays_constructor(app: Any, kind: str, name: str, *_: Any) -> tuple[str, None] | None:
    return ("", None) if name == "lamina.Array" else None


def _start_at_the_readme(app: Any, _: Any) -> None:
    redirect = '<meta http-equiv="refresh" content="0; url=README.html">\n'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", _mark_parameters)
    app.connect("autodoc-process-signature", _hide_arrays_constructor)
    app.connect("build-finished", _start_at_the_readme)
