"""The one-step errors on held-out rows that a model keeps, for its members to meet again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..data import Examples, Split
from ..nn import ErrorScale, Network, pool_onto
from ._feed import Feed

# The most values in the errors that are kept, unless that leaves under 4 frames.
_MOST_VALUES = 2**22
# They come from stretches of this many steps, so that members can follow them in order.
_STRETCH = 8
# An operator whose errors fall by more than this has learned the rows by heart.
_MOST_FLATTERY = 2


class Errors(NamedTuple):
    """(count, channels, *grid) z-scores on the trained grid, divided by their ``scale``."""

    values: np.ndarray
    scale: ErrorScale
    #: How many of them, from the first on, are the tail's.
    of_tail: int


def _stretches(part: Examples, count: int) -> Examples:
    """Return ``count`` rows, in evenly spaced stretches of successive steps."""
    part = part.reaching(1)
    ends = part.windows[:, -1]
    part = part[np.lexsort((ends, ends % part.stride, part.record.run_of(ends)))]
    if len(part) <= count:
        return part
    size = min(_STRETCH, count)
    firsts = np.linspace(0, len(part) - size, count // size).round().astype(int)
    return part[(firsts[:, None] + np.arange(size)).ravel()]


def _one_step_errors(feed: Feed, rows: Examples) -> np.ndarray:
    module, record = feed.module, rows.record
    grid = module.grid if isinstance(module, Network) else record.layout.grid
    errors = np.empty((len(rows), record.layout.n_channels, *grid), np.float32)
    for some, future in feed.forecasts(rows.windows, 1):
        with np.errstate(over="ignore", invalid="ignore"):
            misses = (record.read(rows.targets[some, 0]) - future[:, 0]) / module.scale
        known = torch.from_numpy(~np.isnan(misses))
        pooled = pool_onto(torch.from_numpy(misses).nan_to_num(0), known, grid).clamp(-1e15, 1e15)
        errors[some] = pooled.masked_fill(pool_onto(known.float(), None, grid) == 0, np.nan)
    return errors


def _completed(feed: Feed, errors: np.ndarray) -> np.ndarray:
    """Give a value that was not observed a random error of its cell's size, or its channel's."""
    unknown, record = np.isnan(errors), feed.record
    if unknown.any():
        squares, counts = np.nansum(errors**2, 0), (~unknown).sum(0)
        cells = tuple(range(1, squares.ndim))
        usual = squares.sum(cells, keepdims=True) / counts.sum(cells, keepdims=True).clip(1)
        sizes = np.sqrt(np.where(counts > 1, squares / counts.clip(1), usual))
        live = pool_onto(torch.from_numpy(record.live).float(), None, errors.shape[2:]) > 1e-6
        sizes *= live.numpy() | feed.module.traits.bodies
        noise = np.random.default_rng(0).standard_normal(errors.shape, np.float32)
        np.copyto(errors, noise * sizes, where=unknown)
    held = feed.module.traits.held
    return errors if held is None else errors * (held == 0)


def held_out_errors(feed: Feed, split: Split, count: int) -> Errors | None:
    """Return the errors of a module that has learned the head alone, on up to ``count`` rows."""
    count = min(count, max(4, _MOST_VALUES // split.whole.record.live.size))
    parts = [split.tail] if split.reserve is split.tail else [split.tail, split.reserve]
    parts = [_stretches(part, count // len(parts)) for part in parts]
    windows, targets = np.vstack([p.windows for p in parts]), np.vstack([p.targets for p in parts])
    if not len(rows := replace(split.tail, windows=windows, targets=targets)):
        return None
    errors, scale = torch.from_numpy(_completed(feed, _one_step_errors(feed, rows))), ErrorScale()
    if len(rows) >= 4 and (unrests := feed.unrests(rows.windows)) is not None:
        scale = ErrorScale.fit(unrests, errors, len(parts[-1]))
        errors /= scale(unrests)
    return Errors(errors.numpy(), scale, len(parts[0]))


def after_refit(feed: Feed, split: Split, earlier: Errors | None) -> Errors | None:
    """Return the errors of an operator that has now seen those rows, at their held-out size.

    What the earlier operator left out of its modes can lie within the new one's, which would
    amplify it.
    """
    if earlier is None or (errors := held_out_errors(feed, split, len(earlier.values))) is None:
        return None
    cells = (0, *range(2, errors.values.ndim))
    before, now = (
        np.square(one.values, dtype=np.float64).mean(cells, keepdims=True)
        for one in (earlier, errors)
    )
    if (before > _MOST_FLATTERY**2 * now).any():
        return earlier
    factors = np.sqrt((before / now.clip(1e-300)).clip(1)).astype(np.float32)
    return errors._replace(values=errors.values * factors)
