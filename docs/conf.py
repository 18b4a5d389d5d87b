"""Sphinx's settings. The source is the repository's root, so links work alike in the manual and in a checkout."""

import ast
import dataclasses
import inspect
import posixpath
import re
import shutil
import textwrap
from pathlib import Path
from typing import Any

from docs import generated

project = html_title = "qlayers-crf"
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "literal"
highlight_language = "text"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
maximum_signature_line_length = 90
napoleon_use_ivar = True
html_theme = "furo"
html_static_path, html_css_files = ["style"], ["wrapping.css"]
html_copy_source = html_show_copyright = False


def fill_page(app: Any, page: str, source: list[str]) -> None:
    source[0] = re.sub(r"<!-- generated: (\w+) -->", lambda part: "\n\n".join(getattr(generated, part[1])()), source[0])
    if page == root_doc:
        source[0] += _navigation(Path(app.srcdir, "docs", "contents.md").read_text("utf-8"))


def _navigation(contents: str) -> str:
    """The sidebar has the groups of the contents page, so a page that is not listed there fails the build."""
    lines = []
    for place, group in enumerate(contents.split("\n## ")[1:]):
        lines += ["", "```{toctree}", ":hidden:", f":caption: {group.splitlines()[0]}", ""]
        for title, path in re.findall(r"^\| \[(.+?)\]\((\S+)\.md\)", group, re.MULTILINE):
            name = posixpath.normpath(f"docs/{path}")
            lines.append(f"{title} <{'self' if name == root_doc else name}>")
        lines += ["All pages <docs/contents>", "```"] if place == 0 else ["```"]
    return "\n".join(lines)


def mark_long_names(app: Any, page: Any) -> None:
    """Only these may break in the middle, or a table would narrow its columns by breaking every name."""
    for code in page.findall(lambda node: node.tagname == "literal"):
        if any(len(word) > 26 and not word.startswith("--") for word in code.astext().split()):
            code["classes"].append("long")


def signature_as_written(app: Any, what: str, name: str, documented: Any, *_: Any) -> tuple[str, str | None] | None:
    """Once evaluated, an annotation such as `Float[ArrayLike, "T K"]` is a union that fills a screen."""
    if what == "class" and (dataclasses.is_dataclass(documented) or issubclass(documented, tuple)):
        fields = [each for each in _parsed(documented).body if isinstance(each, ast.AnnAssign)]
        written = {ast.unparse(each.target): ast.unparse(each.annotation) for each in fields}
        given = inspect.signature(documented).parameters.values()
        signature = inspect.Signature([each.replace(annotation=_Verbatim(written[each.name])) for each in given])
        return str(signature), None
    function = documented.__init__ if what == "class" else documented
    if what not in ("class", "function", "method") or not _is_ours(function):
        return None
    node = _parsed(function)
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args))
    return f"({arguments})", None if what == "class" else ast.unparse(node.returns)


def skip_member(app: Any, what: str, name: str, member: Any, *_: Any) -> bool:
    """A class shows its own methods and properties. Its docstring describes the fields."""
    return (name.startswith("_") and name != "__call__") or not _is_ours(getattr(member, "fget", member))


def as_restructured_text(app: Any, what: str, name: str, documented: Any, options: Any, lines: list[str]) -> None:
    """The signature has the types already, and a letter may not touch a closing backtick."""
    lines[:] = [re.sub(r"(`\w+`)(?=\w)", r"\1\\ ", line) for line in lines if not line.startswith(":vartype")]


class _Verbatim(str):
    __repr__ = str.__str__


def _is_ours(function: Any) -> bool:
    return callable(function) and str(getattr(function, "__module__", "")).startswith(("qlayers.", "crf."))


def _parsed(documented: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(documented))).body[0]


def setup(app: Any) -> None:
    app.connect("source-read", fill_page)
    app.connect("doctree-read", mark_long_names)
    app.connect("autodoc-process-signature", signature_as_written)
    app.connect("autodoc-process-docstring", as_restructured_text, priority=600)  # after Napoleon
    app.connect("autodoc-skip-member", skip_member)
    app.connect("build-finished", _copy_front_page)


def _copy_front_page(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))
