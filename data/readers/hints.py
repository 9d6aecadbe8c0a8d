"""Errors that offer keywords, and the trial that each offer must pass before it is shown."""

from collections.abc import Callable
from typing import Any

Keywords = dict[str, Any]

# An offer may lead to another doubt, as in a file with both categories and missing values.
_MOST_STEPS = 4


class Offer:
    """Keywords that would settle a doubt, and the case in which they are the right ones."""

    def __init__(self, case: str, **keywords: Any) -> None:
        self.case = case
        self.keywords = keywords


class Doubt(ValueError):
    """A file that a keyword may make readable. The message itself never gives a value."""

    def __init__(self, message: str, *offers: Offer) -> None:
        super().__init__(message)
        self.offers = offers


def with_hints(doubt: Doubt, attempt: Callable[[Keywords], object], given: Keywords) -> Doubt:
    """The error for the user, which holds only the offers with which `attempt` succeeds."""
    trials = (_steps(offer, attempt, given) for offer in doubt.offers)
    if working := [steps for steps in trials if steps]:
        advice = "; or ".join(", with ".join(map(_spelt, steps)) for steps in working)
        merged = [Offer(steps[0].case, **_merged(steps)) for steps in working]
        return Doubt(f"{doubt} Pass {advice}.", *merged)
    names = dict.fromkeys(f"{name}=" for offer in doubt.offers for name in offer.keywords)
    advice = f" No value that was tried for {' or '.join(names)} makes the file readable."
    return Doubt(f"{doubt}{advice if names else ''}")


def _steps(offer: Offer, attempt: Callable[[Keywords], object], given: Keywords) -> list[Offer]:
    """The offer, then the first offer of each doubt that follows it. Empty if reading fails."""
    steps: list[Offer] = []
    for _ in range(_MOST_STEPS):
        keywords = dict(offer.keywords)
        if "ignore" in keywords:  # it adds to the columns that are left out already
            keywords["ignore"] = [*(given | _merged(steps)).get("ignore", ()), *keywords["ignore"]]
            steps = [step for step in steps if "ignore" not in step.keywords]
        if set(keywords) & set(_merged(steps)):
            break
        steps.append(Offer(offer.case, **keywords))
        try:
            attempt(given | _merged(steps))
            return steps
        except Doubt as doubt:
            if not doubt.offers:
                break
            offer = doubt.offers[0]
        except (ValueError, MemoryError):
            break
    return []


def _merged(steps: list[Offer]) -> Keywords:
    return {name: value for step in steps for name, value in step.keywords.items()}


def _spelt(offer: Offer) -> str:
    values = ", ".join(f"{name}={value!r}" for name, value in offer.keywords.items())
    return f"{values} {offer.case}"
