"""The variables of a record: their scales, their bounds, and which of them are no flow.

A variable is a channel, or a part of one where its cells are plainly unlike things, as the
columns of a table may be.
"""

import numpy as np

from .. import _memory
from ..data import Axis, Examples, Record
from ._sample import sample, thinning

# Sensors are one variable if their RMS fluctuations are within this factor of each other.
_ALIKE = 4
# Along an axis without positions, neighbouring entries may differ by this factor.
_ALIKE_NEIGHBOURS = 15
# In both cases their means must be within this many RMS fluctuations.
_ALIKE_MEANS = 300
_SHORT_AXIS, _SHORT_LINE, _MOST_LISTED = 8, 32, 256
_FLAG_VALUES = 8
# A variable that correlates less than this with every recent or later change is noise.
_COHERENT = 0.1
# An end of the range is a bound if 1 value in 200 lies within a thousandth of the range of it.
_PILE, _AT_BOUND = 0.005, 1e-3
_PEAK_ROOM = 0.05

#: How a variable that is no flow goes on.
HELD_AT_MEAN, HELD_AT_LAST = 1, 2


def _moments(values: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and deviation of the values that are not NaN."""
    # In units of the peak, the squares of huge values do not overflow.
    peak = np.fmax.reduce(np.abs(values), axes, keepdims=True).astype(np.float64)
    peak = np.where(peak > 0, peak, 1.0)
    values, known = values / peak, ~np.isnan(values)
    count = np.maximum(known.sum(axes, keepdims=True), 1)
    mean = values.sum(axes, keepdims=True, where=known) / count
    variance = np.square(values - mean).sum(axes, keepdims=True, where=known) / count
    return peak * mean, peak * np.sqrt(variance)


def _is_listed(axis: Axis) -> bool:
    """Return whether an axis lists some named things, and is not a mesh or a flattened grid."""
    return axis.size <= _MOST_LISTED and any(
        isinstance(name, str) for name in (axis.names or ())[:1]
    )


def _are_unlike(means: np.ndarray, sizes: np.ndarray, listed: bool, short: bool) -> bool:
    """Judge the entries along an axis by their means and their fluctuations."""
    varies = sizes > 1e-12 * np.abs(means)
    means, logs = means[varies], np.log(sizes[varies])
    if len(means) < 2:
        return False
    if (listed or short) and np.ptp(means) > _ALIKE_MEANS * sizes.max():
        return True
    if listed:
        return bool(np.ptp(logs) > np.log(_ALIKE))
    # On a line, one jump may be a wall.
    jumps = np.sort(np.abs(np.diff(logs)))
    return bool(jumps[-1 if short else -min(2, len(jumps))] > np.log(_ALIKE_NEIGHBOURS))


def _pooled_axes(record: Record, values: np.ndarray) -> tuple[int, ...]:
    """Return the axes of (frames, channels, *grid) values along which a variable stays one."""
    layout, pooled, cells = record.layout, [0], None
    for at, axis in enumerate(layout.axes, start=2):
        # A longer line may be a flattened grid, whose rows end in jumps.
        line = len(layout.axes) == 1 and axis.size <= _SHORT_LINE
        short = axis.size <= (_SHORT_AXIS if line else min(_SHORT_AXIS, max(layout.grid) / 2.5))
        listed = _is_listed(axis) or (line and short)
        if axis.size > 1 and axis.ticks is None and (listed or short or line):
            cells = cells or _moments(values[:: -(-len(values) // 128)], (0,))
            others = tuple(other for other in range(values.ndim) if other not in (1, at))
            means, sizes = (part.mean(others) for part in cells)
            if any(_are_unlike(*pair, listed, short) for pair in zip(means, sizes, strict=True)):
                continue
        pooled.append(at)
    return tuple(pooled)


def _sampled(record: Record, frames: np.ndarray) -> np.ndarray:
    return record.read(sample(frames, _memory.STATISTICS_BYTES // record.frame_bytes))


def channel_statistics(record: Record, frames: np.ndarray) -> dict[str, np.ndarray]:
    """Return each variable's ``mean`` and ``scale``, to broadcast over (channels, *grid)."""
    values = _sampled(record, frames)
    mean, scale = (part[0] for part in _moments(values, _pooled_axes(record, values)))
    return {"mean": mean, "scale": np.where(scale > 0, scale, np.where(mean, np.abs(mean), 1.0))}


def _by_variable(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Arrange (frames, channels, *grid) values as (variables, frames, cells)."""
    own = [axis for axis, size in enumerate(shape, start=1) if size > 1]
    return np.moveaxis(values, own, range(len(own))).reshape(int(np.prod(shape)), len(values), -1)


def held_variables(examples: Examples, scale: np.ndarray) -> np.ndarray | None:
    """Mark the variables that are flags or noise beside a flow, and would spoil its forecast."""
    record, table = examples.record, np.c_[examples.windows[:, -3:], examples.targets[:, 0]]
    table = table[table[:, -1] >= 0]
    if scale.size == 1 or len(table) < 16:
        return None
    table = table[sample(np.arange(len(table)), max(16, 2**18 // record.live.size))]
    # Along the axes that a variable spans, some cells of a large grid are enough.
    spanned = [size for size, own in zip(record.layout.shape, scale.shape, strict=True) if own == 1]
    every = thinning(spanned)
    some = (slice(None, None, every if own == 1 else 1) for own in scale.shape)
    index = (slice(None), *some)
    lagged = np.stack(
        [_by_variable(record.filled(column)[index], scale.shape) for column in table.T]
    )
    flags = np.array(
        [(v == v.round()).all() and 1 < len(np.unique(v)) <= _FLAG_VALUES for v in lagged[-1]]
    )
    lagged = (lagged - lagged.mean(2, keepdims=True)).reshape(*lagged.shape[:2], -1)
    lagged = lagged / scale.reshape(-1, 1)

    def unit(values: np.ndarray) -> np.ndarray:
        norms = np.linalg.norm(values, axis=-1, keepdims=True)
        return values / np.where(norms > 0, norms, 1)

    memory = np.abs((unit(lagged[:-1]) * unit(lagged[-1])).sum(2)).max(0)
    chance = 3.5 / np.sqrt(lagged.shape[2])
    noise = (memory < _COHERENT + chance) & lagged[-1].any(1)
    flowing = ~(noise | flags) & (memory > 0.5)
    if not flowing.any():
        return None
    # Noise that drives the flow, as a random forcing does, is kept.
    drives = np.abs(unit(lagged[-2]) @ unit(lagged[-1] - lagged[-2])[flowing].T).max(1)
    held = (
        np.where(flags, HELD_AT_LAST, HELD_AT_MEAN)
        * (flags | noise)
        * (drives < _COHERENT + chance)
    )
    return held.reshape(scale.shape) if held.any() else None


def _piles_up_at_least(values: np.ndarray) -> bool:
    above = (values - values.min()) / np.ptp(values)
    at_bound = np.count_nonzero(above <= _AT_BOUND)
    nearby = np.count_nonzero(above <= 20 * _AT_BOUND) - at_bound
    return int(at_bound) >= max(4, _PILE * values.size, int(nearby))


def limits(record: Record, frames: np.ndarray, scale: np.ndarray) -> np.ndarray | None:
    """Return each variable's (floor, ceiling), if the values of any pile up at a bound.

    Such a variable is intermittent, and a linear model overshoots its onsets. So its other
    end is bounded too, a little beyond the record's peak, unless that is still rising.
    """
    sensors = any(map(_is_listed, record.layout.axes[-1:]))
    shape = (*scale.shape[:-1], record.layout.shape[-1]) if sensors else scale.shape
    variables = _by_variable(_sampled(record, frames), shape)
    piles = np.zeros((2, len(variables)), bool)
    for at, values in enumerate(variables):
        # A body that was filled with zeros is no bound of the flow.
        values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)].astype(np.float64)
        known = values[~np.isnan(values)]
        piles[:, at] = [known.size > 0 and _piles_up_at_least(sign * known) for sign in (1, -1)]
    if not piles.any():
        return None
    # A sample would miss the peaks. Floors are negated, so that both ends are maxima.
    peaks = np.empty((2, len(variables), len(frames)))
    for part in _memory.chunks(len(frames), record.frame_bytes):
        values = _by_variable(record.read(frames[part]), shape)
        peaks[:, :, part] = -np.fmin.reduce(values, 2), np.fmax.reduce(values, 2)
    ends, early = (
        np.fmax.reduce(peaks[..., :count], 2) for count in (None, 1 + 3 * len(frames) // 4)
    )
    room = _PEAK_ROOM * ends.sum(0)
    bounded = piles | (piles.any(0) & (ends <= early + 2 * room))
    return (np.where(bounded, ends + room * ~piles, np.inf) * [[-1], [1]] + 0.0).reshape(2, *shape)
