"""How much is read at a time, and the refusal of what cannot fit."""

import math
import mmap
import tempfile
from collections.abc import Iterator

import numpy as np
import psutil
from numpy.typing import DTypeLike

# One read from a record stays near this size.
CHUNK_BYTES = 2**24
# A working copy up to this size is held in memory; a larger one stays on disk.
RESIDENT_BYTES = 2**28
# Modes and statistics come from a sample of frames up to this size.
SAMPLE_BYTES = 2**27


class TooLargeError(MemoryError, ValueError):
    """A request needs more memory than the machine has free."""


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise before an allocation that would get the process killed."""
    if n_bytes > RESIDENT_BYTES and n_bytes > (free := psutil.virtual_memory().available):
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
