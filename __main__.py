"""`python -m twinview` is the twinview command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
