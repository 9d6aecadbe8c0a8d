"""The code in the README, the docs and the examples runs, and the printed duals are current."""

import doctest
import inspect
import re
import runpy
import shlex
import sys
import types
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ALL_MODELS, ROOT

import twinview
from twinview.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(path):
    return path.read_text(encoding="utf-8")


def without_rounding(output):
    """A certificate's gap and last digits depend on the processor."""
    output = re.sub(r"(primal|dual)=([\d.]+)", lambda m: f"{m[1]}={float(m[2]):.4g}", output)
    return re.sub(r"gap=\S+", "gap", output)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(python|console)", text(p))], ids=lambda p: p.name
)
def test_a_pages_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """```python FILE is also saved as FILE, and ```text output must have been printed.

    In such an output, a line of three dots stands for lines that are left out.
    """
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    printed = ""
    for language, name, code in BLOCK.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
            if name:
                Path(name).write_text(code, encoding="utf-8")
        elif language == "console":
            for line in re.findall(r"^\$ twinview (.*)", code, re.MULTILINE):
                assert main(shlex.split(line, comments=True)) == 0, line
        printed += capsys.readouterr().out
        if name == "output":
            for part in code.split("...\n"):
                assert without_rounding(part.rstrip("\n")) in without_rounding(printed)


@pytest.mark.parametrize(
    "name",
    [
        "nu_twin",
        "twin_spheres",
        "universum",
        "squared_consensus",
        "ten_digits",
        "view_weights",
        "matrix_machine",
        "multi_task",
        "missing_views",
    ],
)
def test_an_example_is_certified_and_learns(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert "ok=True" in out and "FAILED" not in out
    assert float(re.search(r"Test accuracy ([\d.]+)%", out)[1]) > 85


def test_the_tutorial_holds_the_pinball_example_of_at_most_twenty_lines():
    source = text(ROOT / "examples" / "pinball.py")
    assert len(source.splitlines()) <= 20 and source in text(ROOT / "docs" / "tutorial.md")


def test_the_notebook_is_the_tutorial_and_renders_its_results(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4)
    expected = runpy.run_path(str(ROOT / "docs" / "make_notebook.py"))["notebook"]()
    assert notebook.cells == expected.cells, "Run python docs/make_notebook.py"
    NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
    dual, *tables = (out["data"] for out in outputs if "execution_count" in out)
    assert "text/markdown" in dual and ["text/html" in each for each in tables] == [True] * 3


EXPORTS = {name: getattr(twinview, name) for name in twinview.__all__ if name != "data"}
del EXPORTS["Weight"]  # a type alias has no docstring
EXPORTS |= {f"data.{name}": getattr(twinview.data, name) for name in twinview.data.__all__}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_has_help_with_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = inspect.getdoc(EXPORTS[name])
    example = doctest.DocTestParser().get_doctest(page, {"__name__": "example"}, name, None, 0)
    assert "Examples\n--------" in page and example.examples
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0
    for parameter in EXPORTS[name]().get_params() if name in ALL_MODELS else ():
        assert f"\n{parameter} : " in page


@pytest.mark.parametrize("name", ALL_MODELS)
def test_the_gallery_lists_a_model_and_the_models_page_has_its_defaults(name):
    assert f"[`{name}`]" in text(ROOT / "docs" / "gallery.md")
    stated = re.search(rf"^\| `{name}` \| \S+ \| `(.*?)`", text(ROOT / "docs" / "models.md"), re.M)
    assert eval(f"dict({stated[1]})") == ALL_MODELS[name]().get_params()


def test_the_readme_counts_the_models():
    assert f"[{len(ALL_MODELS)} models]" in text(ROOT / "README.md")


def test_the_page_of_duals_is_what_the_code_derives():
    page = runpy.run_path(str(ROOT / "docs" / "make_duals.py"))["page"]()
    assert text(ROOT / "docs" / "duals.md") == page, "Run python docs/make_duals.py"


def test_the_reference_names_every_export_and_the_models_page_every_model():
    pages = text(ROOT / "docs" / "reference.md") + text(ROOT / "docs" / "models.md")
    assert [name for name in twinview.__all__ if name not in pages] == []
    assert set(ALL_MODELS) <= {name for name in twinview.__all__ if getattr(twinview, name)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", text(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []
