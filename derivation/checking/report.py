"""What `verify` returns."""

from dataclasses import dataclass, field
from html import escape

import numpy as np

from ..printing.notation import printable
from .apart import Check
from .diagnosis import Finding
from .generic import SampleValues

COLUMNS = {
    "primal": "15.8g",
    "dual": "15.8g",
    "gap": "15.1e",
    "recovered": "15.8g",
    "infeasibility": "15.1e",
    "distance": "15.1e",
}


@dataclass(frozen=True, repr=False)
class Report:
    """True if every check passed. `seed` reproduces a failure: `verify(model, seed=seed)`.

    Without data, `values` holds the numbers of each check under its name, and `fixed` holds what
    no check could vary. `inactive` names the bounds on multipliers that no sample reached.
    """

    title: str
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...] = ()
    seed: int | None = None
    values: dict[str, SampleValues] = field(default_factory=dict)
    fixed: SampleValues = field(default_factory=dict)
    inactive: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def gap(self) -> float:
        """The worst relative gap."""
        return max(check.gap for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def _verdict(self) -> str:
        return f"{self.title}: {'OK' if self.ok else 'FAILED'}, worst gap {self.gap:.1e}"

    def _advice(self) -> list[str]:
        lines = [f"Values of {name}: {_listed(each)}" for name, each in self.values.items()]
        if self.fixed:
            lines.append(f"Held fixed: {_listed(self.fixed)}")
        if self.inactive:
            lines.append(f"Never active, so not checked: {', '.join(self.inactive)}")
        lines += [f"{finding.kind}: {finding.message}" for finding in self.findings]
        if self.seed is not None:
            lines.append(f"A small problem that fails: verify(model, seed={self.seed})")
        return lines

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [
            self._verdict(),
            " " * (width + 2) + "".join(f"{column:>15}" for column in COLUMNS),
        ]
        for check in self.checks:
            mark = "" if check.ok else "  <-"
            lines.append(f"  {check.name:<{width}}{''.join(_numbers(check))}{mark}")
        return printable("\n".join(lines + self._advice()))

    def _repr_html_(self) -> str:
        rows = ["".join(f"<th>{column}</th>" for column in ("", *COLUMNS, ""))]
        for check in self.checks:
            cells = [check.name, *map(str.strip, _numbers(check)), "OK" if check.ok else "FAILED"]
            rows.append("".join(f"<td>{escape(cell)}</td>" for cell in cells))
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        advice = "".join(f"<p>{escape(line)}</p>" for line in self._advice())
        # These classes keep a notebook from reading a dollar sign in a class's name as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(self._verdict())}</b></p><table>{table}</table>{advice}</div>"
        )


def _numbers(check: Check) -> list[str]:
    return [format(getattr(check, column), form) for column, form in COLUMNS.items()]


def _listed(values: SampleValues) -> str:
    return ", ".join(f"{name} = {_brief(value)}" for name, value in values.items())


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"[{' '.join(map(_brief, value.flat[:3]))}{' ...' * (value.size > 3)}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
