"""Write docs/tutorial.ipynb from docs/tutorial.md, without outputs."""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

BLOCK = re.compile(r"^```(\w+)[^\n]*\n(.*?)\n```\n", re.MULTILINE | re.DOTALL)


def notebook() -> nbformat.NotebookNode:
    page = Path(__file__).with_name("tutorial.md").read_text(encoding="utf-8")
    page = page.replace(" It is also [a notebook](tutorial.ipynb).", "")
    parts, cells = BLOCK.split(page), []
    for prose, language, code in zip(parts[0::3], [*parts[1::3], ""], [*parts[2::3], ""]):
        if prose.strip():
            cells.append(new_markdown_cell(prose.strip()))
        if language == "python":  # a last expression is rendered, where `print` would give text
            cells.append(
                new_code_cell(re.sub(r"^print\((.*)\)\Z", r"\1", code, flags=re.MULTILINE))
            )
    for number, cell in enumerate(cells):
        cell["id"] = f"cell-{number}"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    nbformat.write(notebook(), Path(__file__).with_name("tutorial.ipynb"))
