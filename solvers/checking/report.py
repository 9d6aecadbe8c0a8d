"""What `verify` returns."""

from dataclasses import dataclass

from .apart import Check
from .diagnosis import Finding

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
    """True if every check passed. `seed` reproduces a failure: `verify(model, seed=seed)`."""

    title: str
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...] = ()
    seed: int | None = None

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def gap(self) -> float:
        """The worst relative gap."""
        return max(check.gap for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [
            f"{self.title}: {'OK' if self.ok else 'FAILED'}, worst gap {self.gap:.1e}",
            " " * (width + 2) + "".join(f"{column:>15}" for column in COLUMNS),
        ]
        for check in self.checks:
            cells = [format(getattr(check, column), form) for column, form in COLUMNS.items()]
            lines.append(f"  {check.name:<{width}}{''.join(cells)}{'' if check.ok else '  <-'}")
        lines += [f"{finding.kind}: {finding.message}" for finding in self.findings]
        if self.seed is not None:
            lines.append(f"A small problem that fails: verify(model, seed={self.seed})")
        return "\n".join(lines)
