"""Write docs/duals.md from the formulations."""

from pathlib import Path

from twinview import dualize
from twinview.formulations import built_in

INTRODUCTION = """# The models' duals

`python docs/make_duals.py` writes this page from each primal. `twinview dual NAME --latex` prints
the same as LaTeX, and [The notation](notation.md) explains the symbols. A twin
model shows its first plane; in a classifier the second swaps A and B.
"""
IN_KERNEL_FORM = ("SimpleMKL", "ElasticNetMKL", "EntropyMKL", "GroupMKL")
# One of each family shows the sums over any number of views or classes, which take seconds.
FOLDED = ("CrammerSinger", "MvLapTSVM", "MvLSSVM", "SimpleMKL", "SVM2K")


def page(typeset: bool = False) -> str:
    """The page in plain text, or typeset for the site."""
    sections = [INTRODUCTION]
    for name, cls in built_in().items():
        formulation = cls().set_params(epsilon=0.1) if hasattr(cls, "epsilon") else cls()
        if name == "QuantileSVR":  # at tau = 0.5 its loss is the absolute value
            formulation.set_params(tau=0.25)
        if name == "GroupMKL":  # a group of one kernel would show no norm
            formulation.set_params(groups=(1, 1, 2, 2))
        n_views = "any" if name in FOLDED else None
        dual = dualize(formulation, kernel=name in IN_KERNEL_FORM, n_views=n_views)
        body = dual._repr_markdown_() if typeset else f"```text\n{dual}\n```"
        sections.append(f"## {name}\n\n{body}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    Path(__file__).with_name("duals.md").write_text(page(), encoding="utf-8")
