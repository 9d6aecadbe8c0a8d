"""Refuse a step that cannot fit in memory, before any of it is computed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroup v1 and v2: the controller, the file with the limit, and the entry of memory.stat that
# counts what is in use. The cache of files is left out, since the kernel gives it back.
HIERARCHIES = ("memory", "memory.limit_in_bytes", "total_rss"), ("", "memory.max", "anon")
SMALL = 2**24  # bytes, which are taken without asking the system
LANDMARKS = "n_components=300, for Nystroem features"


def available() -> int:
    """Bytes that this process can still take: free memory, under any cgroup's or ulimit's cap."""
    limits = [psutil.virtual_memory().available, *_left_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
    return max(min(limits), 0)


def _left_in_cgroups() -> Iterator[int]:
    """In this process's group and in each one above it. Their other processes count too."""
    membership = MEMBERSHIP.read_text() if MEMBERSHIP.exists() else ""
    for controller, limit, in_use in HIERARCHIES:
        for own in re.findall(rf"(?m)^\d+:{controller}:/(.*)", membership):
            for group in (own, *Path(own).parents):
                folder = CGROUPS / controller / group
                # A container does not see every level, and a group without a limit has "max".
                with suppress(OSError, ValueError):
                    entries = (folder / "memory.stat").read_text().split()
                    used = entries[entries.index(in_use) + 1]
                    yield int((folder / limit).read_text()) - int(used)


def require_memory(entries: float, n_rows: int | None, advice: str = LANDMARKS) -> None:
    """Raise `MemoryError` unless this many more floats can be held at once."""
    needed = 8 * entries
    free = available() if needed >= SMALL else SMALL
    if needed >= free:
        subject = f"A fit on {n_rows:,} rows" if n_rows else "The solver"
        digits = 1 if needed > 1e9 else 2
        raise MemoryError(
            f"{subject} needs about {needed / 1e9:,.{digits}f} GB, and {free / 1e9:,.{digits}f} GB "
            f"is available. Use {advice}."
        )
