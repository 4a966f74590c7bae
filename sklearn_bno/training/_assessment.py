"""Measuring a fitted net on its training rows and on the held-out tail."""

import math
from typing import NamedTuple

import numpy as np

from ..data import Examples
from ._bands import Bands
from ._feed import Feed

#: Held-out rollouts reach at least this lead, whatever the horizon.
CALIBRATED_LEADS = 9
#: Rows of the head, and of the tail, that are measured when time allows.
ASSESSED_ROWS = 64
_ERROR_VALUES = 2**23


class Assessment(NamedTuple):
    """The losses of the kept weights, and the forecast bands if the tail allowed any."""

    losses: dict[str, float]
    bands: Bands | None


def _errors(feed: Feed, examples: Examples, steps: int) -> np.ndarray:
    """Return (rows, steps, channels, *grid) errors in z-scores, NaN where unknown."""
    record = examples.record
    errors = np.empty((len(examples), steps, *record.live.shape), np.float32)
    scale = feed.module.scale
    for rows, future in feed.forecasts(examples.windows, steps):
        targets = examples.targets[rows, :steps]
        truth = record.read(np.maximum(targets, 0).ravel()).reshape(future.shape)
        with np.errstate(over="ignore"):
            part = ((future - truth) / scale.astype(future.dtype)).astype(np.float32, copy=False)
        part[targets < 0] = math.nan
        errors[rows] = part
    return errors


def _mean_square(errors: np.ndarray, sizes: np.ndarray | None) -> float:
    known = ~np.isnan(errors)
    weights = None if sizes is None else np.broadcast_to(sizes, errors.shape)[known]
    squares = np.square(errors[known], dtype=np.float64)
    return float(np.average(squares, weights=weights)) if squares.size else math.nan


def rows_reaching(examples: Examples, lead: int, count: int) -> Examples:
    """Return evenly spaced rows: those with targets up to a lead, unless they are few."""
    complete = examples.reaching(min(lead, examples.targets.shape[1]))
    return (complete if len(complete) >= count // 4 else examples.reaching(1)).spaced(count)


def assess(feed: Feed, head: Examples, tail: Examples, rows: int = ASSESSED_ROWS) -> Assessment:
    """Measure evenly spaced rows of each part."""
    horizon, layout = head.horizon, head.record.layout
    leads = min(max(CALIBRATED_LEADS, horizon), tail.targets.shape[1])
    rows = min(rows, max(4, _ERROR_VALUES // (leads * head.record.live.size)))
    errors = _errors(feed, rows_reaching(tail, leads, rows), leads)
    losses = {
        "train_loss": _mean_square(
            _errors(feed, rows_reaching(head, horizon, rows), horizon), layout.weights()
        ),
        "validation_loss": _mean_square(errors[:, :horizon], layout.weights()),
    }
    # An unbounded DMD can overflow, and then has no band.
    usable = len(errors) and not (np.abs(errors) > 1e15).any()
    return Assessment(
        losses, Bands.calibrate(errors, smooth=not layout.is_unordered) if usable else None
    )
