"""What kind of flow a record shows, as far as that decides the corrector."""

from typing import Any, NamedTuple

import numpy as np

from .._memory import CHUNK_BYTES, STATISTICS_BYTES
from ..data import Examples, Record
from ._sample import in_common_units, probe, sample, thinning

# An axis is periodic if the mean square difference between its two ends is less than this many
# times that between other neighbouring cells.
_SEAM = 2.0
_SEAM_FRAMES = 64
_CHARACTER_ROWS = 96
# The mean flow has a pattern if it varies over the grid by this share of the RMS fluctuation.
_MARKED = 0.2
# That pattern is lasting if the two halves of the record correlate this well in it.
_LASTING = 0.6
# A flow is smooth if its second differences in time are less than this share of its first ones.
_SMOOTH = 0.5
# A channel is taken for vorticity if its change correlates this well with its own advection.
_INDUCED = 0.4
# A flow repeats if its last frames are within this share of the RMS fluctuation of an earlier one.
_REPEATS, _RECENT_FRAMES = 0.2, 512
# The most steps that are compared with each other.
_HASTE_ROWS = 2**15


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


class Character(NamedTuple):
    """What sets one flow's corrector apart from another's.

    Attributes
    ----------
    local : bool
        Whether the mean flow or its activity has a lasting pattern, as it has around a body.
    smooth : bool
        Whether frames change so gradually that two of them show where the flow is going.
    induced : bool
        Whether a channel is carried by the velocity that it induces, as vorticity is.
    repeats : bool
        Whether the flow comes back to states that it has been in.
    """

    local: bool
    smooth: bool
    induced: bool
    repeats: bool


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))


def _is_induced(frames: np.ndarray, changes: np.ndarray) -> bool:
    """Compare (count, y, x) changes with the advection of frames that are taken for vorticity."""
    shape = frames.shape[1:]
    squares = np.fft.fftfreq(shape[0])[:, None] ** 2 + np.fft.rfftfreq(shape[1]) ** 2
    stream = np.fft.irfft2(np.fft.rfft2(frames) / np.where(squares, squares, np.inf), shape)
    (stream_y, stream_x), (along_y, along_x) = (
        np.gradient(f, axis=(1, 2)) for f in (stream, frames)
    )
    advection = np.asarray(stream_y * along_x - stream_x * along_y)
    return abs(_correlation(advection, changes)) > _INDUCED


def _repeats(examples: Examples) -> bool:
    frames = examples.frames()[-_RECENT_FRAMES:]
    values = in_common_units(probe(examples.record, frames))
    squares = np.square(values).mean(1)
    distances = (squares[-8:, None] + squares - 2 * values[-8:] @ values.T / values.shape[1])[
        :, ::-1
    ]
    # Only frames from before the flow was last far away count.
    left = np.maximum.accumulate(distances, 1) > 1
    return bool(np.median(np.where(left, distances, np.inf).min(1)) < _REPEATS**2)


def character(examples: Examples) -> Character:
    """Judge a flow from some rows that are spread over its examples."""
    record = examples.record
    rows = examples.spaced(max(8, min(_CHARACTER_ROWS, STATISTICS_BYTES // record.frame_bytes)))
    table = np.c_[rows.windows[:, -2:], rows.targets[:, 0]]
    some: Any = (..., *[slice(None, None, thinning(record.layout.grid))] * len(record.layout.grid))
    values = np.stack([record.filled(row)[some] for row in table])
    values = values - values.mean((0, 1, *range(3, values.ndim)), keepdims=True, dtype=np.float64)
    peaks = np.abs(values).max((0, 1, *range(3, values.ndim)), keepdims=True)
    values = (values / np.where(peaks > 0, peaks, 1)).astype(np.float32)
    changes, local = np.diff(values, axis=1), record.has_mask or len(rows) < 4
    for channel in np.moveaxis(values[:, -1], 1, 0) if not local else ():
        halves = np.array_split(channel, 2)
        moved = (halves[0].mean(0) - halves[1].mean(0)).std() > np.mean(
            [h.std(0).mean() for h in halves]
        )
        # The mean of a flow that is still developing misleads, unless it dwarfs all change.
        developing = moved and channel.var(0).mean() > channel.var() / 25
        for measure in () if developing else (np.mean, np.std):
            first, second = np.stack([measure(half, 0) for half in halves])
            marked = (first + second).std() > _MARKED * channel.std(0).mean()
            local |= bool(marked) and _correlation(first, second) > _LASTING
    smooth = changes.shape[1] > 1 and np.diff(changes, axis=1).std() < _SMOOTH * changes.std()
    planar = len(record.layout.grid) == 2 and min(record.layout.grid) >= 8
    middles = (values[:16, -1] + values[:16, -2]) / 2
    induced = planar and any(
        _is_induced(middles[:, at], changes[:16, -1, at]) for at in range(record.layout.n_channels)
    )
    return Character(bool(local), bool(smooth), bool(induced), _repeats(examples))


def haste(steps: Examples) -> np.ndarray:
    """Return how much each row's next frame differs from its last, over the usual difference."""
    if len(steps) > _HASTE_ROWS:
        return np.ones(len(steps))
    frames, places = np.unique(
        np.r_[steps.windows[:, -1], steps.targets[:, 0]], return_inverse=True
    )
    values = in_common_units(probe(steps.record, frames))
    sizes = np.linalg.norm(np.subtract(*np.split(values[places], 2)), axis=1)
    return sizes / (np.quantile(sizes, 0.75) or np.inf)
