"""Measuring a fitted net on its training rows, and on the reserve that chose nothing."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import Examples, Split
from ._calibration import calibrate
from ._effort import CALIBRATED_LEADS, Effort
from ._errors import Errors
from ._feed import Feed
from ._uncertainty import Uncertainty

_ERROR_VALUES = 2**23
# A small grid has few neighbours to steady a spread, and takes more members for its band.
_MEMBER_VALUES, _FEWEST_MEMBERS, _MOST_MEMBERS = 2**9, 16, 64


class Assessment(NamedTuple):
    """The losses of the kept model, and its uncertainty if any rows were held out."""

    losses: dict[str, float]
    uncertainty: Uncertainty | None

    def with_errors(self, kept: Errors | None) -> "Assessment":
        """Return the assessment with other errors for members to meet."""
        if kept is None or self.uncertainty is None:
            return self
        return Assessment(
            self.losses, replace(self.uncertainty, errors=kept.values, scale=tuple(kept.scale))
        )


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
    return (complete if len(complete) >= max(1, count // 4) else examples.reaching(1)).spaced(count)


def assess(feed: Feed, split: Split, kept: Errors | None, effort: Effort) -> Assessment:
    """Measure evenly spaced rows of the head and of the reserve."""
    head, reserve = split.head, split.reserve
    horizon, layout = head.horizon, head.record.layout
    leads = min(max(CALIBRATED_LEADS * (effort.losses > 1), horizon), reserve.targets.shape[1])
    rows = min(effort.losses, max(4, _ERROR_VALUES // (leads * head.record.live.size)))
    errors = _errors(feed, reserve.reaching(1).spaced(rows), leads)
    losses = {
        "train_loss": _mean_square(
            _errors(feed, rows_reaching(head, horizon, rows), horizon), layout.weights()
        ),
        "validation_loss": _mean_square(errors[:, :horizon], layout.weights()),
    }
    # An unbounded DMD can overflow, and then has no members.
    if kept is None or (np.abs(errors) > 1e15).any():
        return Assessment(losses, None)
    squares = np.array(
        [[_mean_square(one, None) for one in at] for at in np.moveaxis(errors, 0, 2)]
    )
    squares = np.nan_to_num(squares[~np.isnan(squares).all(1)])
    members = int(np.clip(_MEMBER_VALUES // head.record.live.size, _FEWEST_MEMBERS, _MOST_MEMBERS))
    uncertainty = Uncertainty(kept.values, tuple(kept.scale), squares, members)
    if effort.short:
        quantiles = calibrate(feed, uncertainty, kept.of_tail, split, effort)
        uncertainty = replace(uncertainty, quantiles=quantiles)
    return Assessment(losses, uncertainty)
