"""What a sample of the training frames says about a record."""

import numpy as np

from .._memory import CHUNK_BYTES
from ._record import Record

# Squared, how much more than neighbouring cells the two ends of a periodic axis may differ.
_SEAM = 2.0
_SEAM_FRAMES = 64


def sample(frames: np.ndarray, count: int) -> np.ndarray:
    """Return at most ``count`` of the frames, in order, and always the same ones.

    They are drawn at random since an even spacing could lock on to a flow's period.
    """
    return np.sort(np.random.default_rng(0).permutation(frames)[: max(2, count)])


def channel_statistics(record: Record, frames: np.ndarray) -> dict[str, list[float]]:
    """Return each channel's mean and deviation over some frames of a record."""
    values = record.read(sample(frames, CHUNK_BYTES // record.frame_bytes))
    statistics: dict[str, list[float]] = {"mean": [], "scale": []}
    for channel in np.moveaxis(values, 1, 0):
        present = channel[~np.isnan(channel)].astype(np.float64)
        # In units of the peak, the squares of huge values do not overflow.
        peak = float(np.abs(present).max()) or 1.0
        present /= peak
        statistics["mean"].append(peak * float(present.mean()))
        statistics["scale"].append(peak * (float(present.std()) or 1.0))
    return statistics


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
