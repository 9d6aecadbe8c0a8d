"""Refuse a fit that cannot fit in memory, before any of it is computed."""

from pathlib import Path

import psutil

from ...geometry.kernels import Kernel, Matrix

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    """Bytes that this process can still take: free memory, under any container or ulimit cap."""
    limits = [psutil.virtual_memory().available]
    process = psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        limits += [cap - process.memory_info().vms] if cap != psutil.RLIM_INFINITY else []
    if CONTAINER_LIMIT.exists() and (text := CONTAINER_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text) - process.memory_info().rss)
    return max(min(limits), 0)


def require_memory(
    kernels: list[Kernel],
    views: list[Matrix],
    n_labelled: int,
    n_components: int | None,
    dense_graphs: int,
    compress: bool,
) -> None:
    """The estimate counts the large arrays: features and their copies, and square matrices."""
    n, widths = views[0].shape[0], []
    for kernel in kernels:
        columns = views[kernel.source].shape[1] if kernel.column is None else 1
        full = n if kernel.function != "linear" else columns
        widths.append(min(full, n, n_components or n) if compress or full == n else full)
    multipliers = n_labelled * len(kernels) * (len(kernels) + 1) // 4 + 1
    features = sum(2 * n * d + 3 * n_labelled * d + 3 * d * d for d in widths)
    solving = 3 * min(multipliers, 2 * sum(widths)) ** 2 + 2 * multipliers * max(widths)
    graphs = (dense_graphs + 2) * n * n if dense_graphs else 0
    needed = 8 * (features + solving + graphs)
    if needed < 2**27 or needed < (free := available()):
        return
    advice = ["n_neighbors=7, for a sparse graph"] if graphs else []
    if max(widths) > 300:
        advice.append("n_components=300, for Nystroem features")
    raise MemoryError(
        f"A fit on {n:,} rows needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is "
        f"available. Use {', and '.join(advice) or 'fewer rows or views'}."
    )
