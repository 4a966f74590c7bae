"""Which axes of a grid wrap around."""

import numpy as np

from .._memory import CHUNK_BYTES
from ..data import Record
from ._sample import sample

# Squared, how much more than neighbouring cells the two ends of a periodic axis may differ.
_SEAM = 2.0
_SEAM_FRAMES = 64


def periodic_axes(record: Record, frames: np.ndarray) -> list[bool]:
    """Return, for each grid axis, whether its two ends fluctuate like neighbours."""
    count = min(_SEAM_FRAMES, CHUNK_BYTES // record.frame_bytes)
    values = record.filled(sample(frames, count)).astype(np.float64)
    values -= values.mean(0)
    peaks = np.abs(values).max((0, *range(2, values.ndim)), keepdims=True)
    values /= np.where(peaks > 0, peaks, 1)
    wraps = []
    for axis, size in enumerate(record.layout.grid, start=2):
        around = values.take([-2, -1, 0, 1], axis, mode="wrap")
        inner, seam, outer = (
            np.moveaxis(np.diff(around, axis=axis) ** 2, axis, 0).reshape(3, -1).sum(1)
        )
        unrelated = np.square(around.take([1, 2], axis)).sum()
        wraps.append(bool(size >= 8 and seam < min(_SEAM * (inner + outer) / 2, unrelated / 2)))
    return wraps
