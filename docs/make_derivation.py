"""Draw docs/figures/derivation.png, the README's typeset derivation, with pdflatex and pdftoppm."""

import subprocess
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from twinview import MvLapTSVM, dualize

SYMBOLS = {"ridge": "c_3", "manifold": "c_4", "consensus": "D"}
START = r"""\documentclass{article}
\usepackage{amsmath,amssymb,multicol}
\usepackage[textwidth=480pt,textheight=700pt,columnsep=22pt]{geometry}
\pagestyle{empty}
\begin{document}\begin{multicols}{2}
"""

if __name__ == "__main__":
    dual = dualize(MvLapTSVM(), n_views="any", steps=True, symbols=SYMBOLS)
    source = START + dual.latex(columns=2) + r"\end{multicols}\end{document}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "page.tex").write_text(source, encoding="utf-8")
        typeset = "pdflatex -halt-on-error page"
        for command in (typeset, typeset, "pdftoppm -r 125 -gray -png -singlefile page.pdf page"):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        page = Image.open(Path(folder, "page.png")).convert("L")
    text = ImageOps.expand(page.crop(ImageOps.invert(page).getbbox()), 24, "white")
    text.quantize(16).save(Path(__file__).parent / "figures" / "derivation.png", optimize=True)
