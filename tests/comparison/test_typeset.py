import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from twinview.comparison.figures import dot_plot, learning_curves
from twinview.comparison.typeset import as_latex, write_csv
from twinview.documents import Document, Table
from twinview.estimators.tuning.metrics import ACCURACY

NAMES = [r"$\frac{$ 100%", "_a_b & c|d", "[x] *y* <b>", "=1+1", "two\nlines", r"~^#\end{table}"]
TABLE = Table("50% of #1", pd.DataFrame({"Method": NAMES, "t_1 | $": "1.00 ± 2.00"}))


def test_markdown_keeps_each_name_in_one_cell_and_free_of_markup():
    rows = [line for line in Document([TABLE]).markdown().splitlines() if line.startswith("|")]
    cells = [re.split(r"(?<!\\)\|", row)[1:-1] for row in rows]
    assert {len(row) for row in cells} == {2}
    for name, (cell, _) in zip(NAMES, cells[2:], strict=True):
        assert re.sub(r"\\(.)", r"\1", cell.strip()) == name.replace("\n", " ")
        assert not set(re.sub(r"\\.", "", cell)) & set("*_[<$")


def test_latex_escapes_every_special_character():
    latex = as_latex([TABLE])
    assert r"\$\textbackslash{}frac\{\$ 100\%" in latex
    assert r"\_a\_b \& c\textbar{}d" in latex
    assert r"\caption{50\% of \#1}" in latex
    assert len(re.findall(r"\\end{table\*?}", latex)) == 1


def test_html_keeps_each_name_as_text():
    page = ElementTree.fromstring(Document([TABLE], ["<script>"]).html())
    names = [row[0].text for row in page.iterfind(".//tbody/tr")]
    assert names == [name.replace("\n", " ") for name in NAMES]
    assert [each.text for each in page.iter("p")] == ["50% of #1", "<script>"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_within_the_page_and_loses_no_cell(tmp_path):
    methods = ["ν-TSVM", "MvLapTSVM, calibrated", *(f"METHOD_{k}" for k in range(12))]
    sets = [f"winequality-red-{k}_vs_6" for k in range(70)]
    wide = pd.DataFrame({"Task": sets} | dict.fromkeys(methods, "100.00 ± 10.00"))
    long = pd.DataFrame({"Task": sets, "Method": methods[1], "Parameters": "gamma=0.0625, " * 9})
    bold = np.tile(np.eye(14, dtype=bool), (5, 1))
    latex = as_latex([TABLE, Table("Wide.", wide, bold=bold), Table("Long.", long, keys=3)])
    assert latex.count("100.00") == 70 * 14 and latex.count(r"\textbf{100.00") == 70

    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + latex + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if "booktabs.sty' not found" in done.stdout:
        pytest.skip("needs booktabs")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout


def test_csv_turns_no_name_into_a_formula_and_no_number_into_text(tmp_path):
    frame = pd.DataFrame({"method": ["=1+1", "@x", "2-4", 'a,"b"'], "value": -1.5})
    write_csv(frame, tmp_path / "runs.csv")
    with open(tmp_path / "runs.csv", newline="") as file:
        names, values = zip(*list(csv.reader(file))[1:])
    assert names == ("'=1+1", "'@x", "2-4", 'a,"b"')
    assert set(values) == {"-1.5"}


def test_figures_draw_names_as_they_are():
    runs = pd.DataFrame(
        {"task": NAMES[0], "method": name, "accuracy": 90.0, "labeled": size}
        for name in NAMES[:2]
        for size in (4, 8)
    )
    dots = dot_plot(runs)
    curves = learning_curves(runs, [ACCURACY], "labeled", "Labels")
    for figure in (dots, curves):
        figure.savefig(io.BytesIO(), dpi=20)  # The first name raises if it is read as mathematics.
    assert [text.get_text() for text in dots.axes[0].get_yticklabels()] == NAMES[:2]
    assert [text.get_text() for text in curves.legends[0].get_texts()] == NAMES[:2]
