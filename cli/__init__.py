"""The twinview command: run it, and turn a user's mistake into one line and an exit status.

`arguments` holds the flags. A command's own module, and with it the library, is imported only when
that command runs, so that --help is immediate.
"""

import argparse
import re
import shlex
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from .arguments import as_flags, flag_for, parser

__all__ = ["main"]
_KEYWORD = re.compile(
    r"\b(label|views|id|ignore|header|decimal|encoding|sheet|samples|categorical_columns)="
)


def main(argv: Sequence[str] | None = None) -> int:
    options = parser().parse_args(argv)
    # Formulas hold Greek letters, which a redirected stream may not take by default.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings(), ExitStack() as undo:
        # An orderly exit ends the workers. The other commands have none, and keep the default,
        # which does not wait for a compiled solver to return.
        if options.command in ("compare", "experiment") or getattr(options, "search", False):
            before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
            undo.callback(signal.signal, signal.SIGTERM, before)
        warnings.showwarning = _show_warning
        try:
            return _run(options)
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            return 141
        except Exception as error:
            place = _in_users_file(error, options)
            if not place and not isinstance(error, ValueError | OSError | MemoryError):
                raise
            print(f"twinview: error: {place}{error}{_translation(error)}", file=sys.stderr)
            return 2


def _run(options: argparse.Namespace) -> int:
    """The library is imported only here, so that --help is immediate."""
    match options.command:
        case "list":
            from .models import run_list as run
        case "dual":
            from .models import run_dual as run
        case "verify":
            from .models import run_verify as run
        case "fit":
            from .fitting import run_fit as run
        case "predict":
            from .predicting import run_predict as run
        case "compare":
            from .comparing import run_compare as run
        case "timing":
            from .comparing import run_timing as run
        case _:
            import_module(f"twinview.experiments.{options.name}").main(options.rest)
            return 0
    return run(options)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"twinview: warning: {message}", file=sys.stderr)


def _translation(error: Exception) -> str:
    """The flags for the Python keywords that the error's advice names."""
    hints = getattr(error, "hints", ())
    if hints:
        name, *_ = hints[0].keywords
        flags = "; or ".join(shlex.join(as_flags(hint.keywords)) for hint in hints)
        return f" On the command line, {name}= is {flag_for(name)}: {flags}"
    if "unlabeled=None" in str(error):
        return " Here that is --set unlabeled=None."
    names = _KEYWORD.findall(str(error))
    return f" On the command line, {names[0]}= is {flag_for(names[0])}." if names else ""


def _in_users_file(error: BaseException, options: argparse.Namespace) -> str:
    """The last line of a formulation file that the error passed through, if any."""
    specs = getattr(options, "models", None) or [getattr(options, "model", "")]
    files = {Path(spec.rpartition(":")[0]).resolve() for spec in specs if ":" in spec}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).resolve() in files:
            return f"{Path(frame.filename).name}, line {frame.lineno}: {type(error).__name__}: "
    return "SyntaxError: " if isinstance(error, SyntaxError) else ""
