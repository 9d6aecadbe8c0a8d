"""Refuse a step that cannot fit in memory, before any of it is computed."""

from pathlib import Path

import psutil

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
SMALL = 2**27  # bytes, which are taken without asking the system
LANDMARKS = "n_components=300, for Nystroem features"


def available() -> int:
    """Bytes that this process can still take: free memory, under any container or ulimit cap."""
    limits = [psutil.virtual_memory().available]
    process = psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
    text = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    if text.isdigit():
        limits.append(int(text) - process.memory_info().rss)
    return max(min(limits), 0)


def require_memory(entries: float, n_rows: int, advice: str) -> None:
    """Raise `MemoryError` unless this many more floats can be held at once."""
    needed = 8 * entries
    free = available() if needed >= SMALL else SMALL
    if needed >= free:
        raise MemoryError(
            f"A fit on {n_rows:,} rows needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} "
            f"GB is available. Use {advice}."
        )
