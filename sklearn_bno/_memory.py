"""How much is read at a time, and the refusal of what cannot fit."""

import math
import mmap
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import DTypeLike

# One read from a record stays near this size.
CHUNK_BYTES = 2**24
# A working copy up to this size is held in memory; a larger one stays on disk.
RESIDENT_BYTES = 2**28
# Modes and statistics come from a sample of frames up to this size.
SAMPLE_BYTES = 2**27
# And a channel's mean, deviation and bounds from a sample of this size.
STATISTICS_BYTES = 2**22
# By the controller of cgroups 2 and 1: the files of the limit and of the use, and the cache's key.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


class TooLargeError(MemoryError, ValueError):
    """A request needs more memory than the machine has free."""


def _group_room(root: Path = Path("/")) -> Iterator[int]:
    """Yield what is left under each limit of a container or a batch job, on Linux."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers not in _GROUP_FILES:
            continue
        limit, used, cache = _GROUP_FILES[controllers]
        inner = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / p for p in (inner, *inner.parents)):
            if (folder / limit).exists() and (
                most := (folder / limit).read_text().strip()
            ) != "max":
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # Cached files count as used, and are given up on demand.
                yield int(most) - int((folder / used).read_text()) + int(counts.get(cache, 0))


def free_memory() -> int:
    """Return the bytes that this process can still take."""
    return min([psutil.virtual_memory().available, *_group_room()])


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise before an allocation that would get the process killed."""
    if n_bytes > RESIDENT_BYTES and n_bytes > (free := free_memory()):
        raise TooLargeError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free. {remedy}"
        )


def chunks(count: int, item_bytes: int, budget: int | None = None) -> Iterator[slice]:
    """Split ``count`` items into slices of about ``budget`` bytes, or of one read."""
    size = max(1, (budget or CHUNK_BYTES) // max(1, item_bytes))
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an empty array; a large one lives in a temporary file."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes <= RESIDENT_BYTES:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        file.truncate(n_bytes)
        return np.ndarray(shape, dtype, buffer=mmap.mmap(file.fileno(), n_bytes))
