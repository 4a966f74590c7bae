"""Samples of a record's frames and cells, which bound the cost of a survey."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _memory
from ..data import Record

_PROBED_VALUES, _MOST_CELLS = 512, 2**15


def sample(items: np.ndarray, count: int) -> np.ndarray:
    """Return at most ``count`` of the items, in order, and always the same ones.

    They are drawn at random since an even spacing could lock on to a flow's period.
    """
    return np.sort(np.random.default_rng(0).permutation(items)[: max(2, count)])


def thinning(sizes: Sequence[int]) -> int:
    """Return the step along each of some axes that leaves a bounded number of cells."""
    return math.ceil((math.prod(sizes) / _MOST_CELLS) ** (1 / max(1, len(sizes))) - 1e-9)


def probe(record: Record, frames: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Return (frames, channels, cells) float64 values over a scale, in some live cells."""
    channels = record.layout.n_channels
    cells = sample(np.flatnonzero(record.live.any(0)), _PROBED_VALUES // channels + 16)
    grid = record.layout.grid
    index: Any = (..., *(np.unravel_index(cells, grid) if grid else ()))
    values = np.empty((len(frames), channels, len(cells)))
    for part in _memory.chunks(len(frames), record.frame_bytes):
        values[part] = record.filled(frames[part])[index].reshape(-1, channels, len(cells))
    return values / np.broadcast_to(scale, record.live.shape).reshape(channels, -1)[:, cells]


def in_common_units(values: np.ndarray) -> np.ndarray:
    """Return (frames, channels, cells) values as (frames, values) departures of like size."""
    values = values - values.mean(0)
    peaks = np.abs(values).max((0, 2), keepdims=True)
    values /= np.where(peaks > 0, peaks, 1)
    sizes = np.sqrt(np.square(values).mean((0, 2), keepdims=True))
    return (values / np.where(sizes > 0, sizes, 1)).reshape(len(values), -1)


def regress(record: Record, frames: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the (1 + features, channels, *grid) constant and slopes that fit some frames."""
    weights = np.linalg.pinv(np.c_[np.ones(len(frames)), features], rcond=1e-3)
    total = np.zeros((len(weights), record.live.size))
    for part in _memory.chunks(len(frames), 2 * record.frame_bytes):
        total += weights[:, part] @ record.filled(frames[part]).reshape(-1, record.live.size)
    return total.reshape(-1, *record.live.shape)
