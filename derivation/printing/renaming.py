"""The names that symbols are printed under: the second plane's, and the user's own."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .notation import Notation, from_latex, spelled

# One name, or one for each plane of a twin model.
Symbols = Mapping[str, str | tuple[str, str]]
OTHER_CLASS = {"A": "B", "B": "A"}
# A matrix of rows as the subscript of another symbol, as in K_A, E_X and K_B,2.
ROWS_AS_SUBSCRIPT = re.compile(r"(?<=_)[ABXUJ](?=$|,\d)")


def checked(symbols: Symbols | None) -> dict[str, tuple[str, ...]]:
    found = {}
    for name, given in (symbols or {}).items():
        names = tuple(given) if isinstance(given, tuple | list) else (given,)
        if len(names) not in (1, 2) or not all(isinstance(n, str) and n for n in (name, *names)):
            raise ValueError(
                f"symbols maps a name to a name, or to one name per plane; got {name!r}: {given!r}."
            )
        found[from_latex(name)] = tuple(map(from_latex, names))
    return found


@dataclass(frozen=True)
class Renaming:
    """In the `second` plane the symbols in `own` get a tilde.

    If there is one plane for each class (`by_class`), A and B also change places.
    """

    symbols: Mapping[str, tuple[str, ...]]
    second: bool = False
    own: Collection[str] = ()
    by_class: bool = True

    def __call__(self, name: str) -> str:
        tilde, second = self.second and name in self.own, self.second or "~" in name
        name = self.of_class(name)
        tilde, name = tilde or "~" in name, name.replace("~", "")
        key = self.key(name)
        if key:
            given, index = self.symbols[key], spelled(name).removeprefix(key)
            name, tilde = given[-1 if second else 0], tilde and len(given) == 1
            name += index.replace("_", ",", 1) if "_" in name else index
        else:
            name = ROWS_AS_SUBSCRIPT.sub(lambda rows: self.given(rows[0]).replace("_", ","), name)
        return re.sub(r"^[^\W\d_]+", r"\g<0>~", name) if tilde else name

    def given(self, name: str) -> str:
        """The user's name for exactly this one, in this plane."""
        return self.symbols.get(name, (name,))[-1 if self.second else 0]

    def of_class(self, name: str) -> str:
        swaps = self.second and self.by_class and name not in self.own
        return _of_the_other_class(name) if swaps else name

    def key(self, name: str) -> str | None:
        """The entry of `symbols` for this name: its own, or that of its letter without a number."""
        name = spelled(name.replace("~", ""))
        letter = re.sub(r"_\d[\d,]*$", "", name)
        return next((each for each in (name, letter) if each in self.symbols), None)

    def require_distinct(self, names: Collection[str]) -> None:
        printed: dict[str, str] = {}
        for name in sorted(names):
            text = Notation(rename=self).symbol(name)
            if printed.setdefault(text, name) != name and (
                self.key(name) or self.key(printed[text])
            ):
                raise ValueError(f"With these symbols, {printed[text]} and {name} are both {text}.")


def _of_the_other_class(name: str) -> str:
    if name in ("e", "e_A"):
        return "e" if name == "e_A" else "e_A"
    return re.sub(r"^[AB](?=$|_\d)|(?<=_)[AB](?=$|,\d)", lambda found: OTHER_CLASS[found[0]], name)
