"""The progress bar of a fit: the problems that are solved, and the gap of the present one."""

import sys
from time import monotonic
from typing import Any

from tqdm.auto import tqdm

PATIENCE = 3.0  # seconds before a bar appears by itself


class Progress:
    """`wanted` is the classifier's `progress`. A short fit never makes a bar, nor its thread."""

    def __init__(self, total: int, wanted: bool | None) -> None:
        self.total, self.wanted, self.done = total, wanted, 0
        self._start = monotonic()
        self._bar: Any = None
        self._show()

    def solved(self) -> None:
        self.done += 1
        self._show()

    def report(self, gap: float) -> None:
        self._show(f"gap {gap:.0e}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _show(self, note: str = "") -> None:
        if self._bar is None:
            if not (self._is_due() if self.wanted is None else self.wanted):
                return
            self._bar = tqdm(
                total=self.total, initial=self.done, unit="problem", leave=False, miniters=0
            )
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(self.done - self._bar.n)

    def _is_due(self) -> bool:
        return monotonic() - self._start > PATIENCE and bool(sys.stderr) and sys.stderr.isatty()
