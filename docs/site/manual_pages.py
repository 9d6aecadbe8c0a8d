"""A Sphinx extension that adds what only the site needs, so that the pages stay plain Markdown."""

import inspect
import re
import runpy
from contextlib import redirect_stdout
from pathlib import Path

from sphinx.application import Sphinx

import twinview

# The section of the API reference for each folder of the package.
SECTIONS = {
    "estimators": "Estimators and tools",
    "geometry": "Kernels",
    "comparison": "Comparisons",
    "data": "Data",
    "language": "Writing a formulation",
    "formulations": "Built-in models",
    "errors": "Errors and warnings",
}
WEIGHT = "The annotation of a hyper-parameter: a number, or one per view or plane."
METHODS = ("fit", "predict", "decision_function", "predict_proba", "score", "plane_values")


def navigation(index: str) -> str:
    """One sidebar group for each section of the home page that lists pages."""
    groups = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        if pages := re.findall(r"^(?:-|\d\.) \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE):
            entries = "".join(f"{title} <{name}>\n" for title, name in pages)
            groups.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n")
    return "".join(groups)


def api_reference() -> str:
    """An autodoc entry for each exported name."""
    entries = dict.fromkeys(SECTIONS, "")
    for module in (twinview, twinview.data):
        for name in sorted(module.__all__):  # capitals sort first, so classes precede functions
            export = getattr(module, name)
            if inspect.ismodule(export):
                continue
            if name == "Weight":  # a type alias, which has no docstring of its own
                entries["language"] += f".. py:data:: twinview.Weight\n\n   {WEIGHT}\n\n"
                continue
            folder = export.__module__.split(".")[1]
            kind = "class" if inspect.isclass(export) else "function"
            entries[folder] += f".. auto{kind}:: {module.__name__}.{name}\n"
            if methods := [method for method in METHODS if hasattr(export, method)]:
                entries[folder] += f"   :members: {', '.join(methods)}\n"
                entries[folder] += "   :undoc-members:\n"
            elif folder == "language" and kind == "class":
                entries[folder] += "   :members:\n"
            entries[folder] += "\n"
    return "".join(
        f"\n## {title}\n\n```{{eval-rst}}\n{entries[folder]}```\n"
        for folder, title in SECTIONS.items()
    )


def with_typeset_dual(tutorial: str) -> str:
    """The page's code is run up to its printed dual, which is then shown as a notebook shows it."""
    printed = re.search(r"```text output\n.*?```\n", tutorial, re.DOTALL)
    before, after = tutorial[: printed.start()], tutorial[printed.end() :]
    names = {"__name__": __name__}
    with redirect_stdout(None):
        exec("\n".join(re.findall(r"```python[^\n]*\n(.*?)```", before, re.DOTALL)), names)
    return f"{before}{names['dual']._repr_markdown_()}\n{after}"


def complete_page(app: Sphinx, name: str, source: list[str]) -> None:
    if name == "index":
        source[0] += navigation(source[0])
    elif name == "api":
        source[0] += api_reference()
    elif name == "duals":
        source[0] = runpy.run_path(str(Path(app.srcdir, "make_duals.py")))["page"](typeset=True)
    elif name == "tutorial":
        source[0] = with_typeset_dual(source[0])
    # A link to a model's file leads to its entry in the API reference, which links to the source.
    source[0] = re.sub(
        r"\[`(\w+)`\]\(\.\./formulations/\w+\.py\)", r"{py:class}`~twinview.\1`", source[0]
    )


def escape_formulas(
    app: Sphinx, kind: str, name: str, export: object, options: object, lines: list[str]
) -> None:
    """Keep |w| and coef_ in a docstring's prose from being read as reStructuredText's markup."""
    code_indent = None  # the least indent of the example or literal block that the line is in
    for number, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        if not line.strip() or (code_indent is not None and indent >= code_indent):
            continue
        if line.lstrip().startswith(">>>"):
            code_indent = indent
            continue
        code_indent = indent + 1 if line.endswith("::") else None
        lines[number] = re.sub(
            r"(`+[^`]*`+|\\.)|\||(?<=\w)_\b", lambda found: found[1] or "\\" + found[0], line
        )


def setup(app: Sphinx) -> None:
    app.connect("source-read", complete_page)
    app.connect("autodoc-process-docstring", escape_formulas, priority=600)  # after napoleon
