"""The ends of a forecast band."""

import warnings

import numpy as np
from scipy.special import stdtrit

from ..data import Task, Windows
from ..training import LEVELS, at_coverage
from ._fitted import Fitted
from ._members import error_sizes, uncertainty_of

# A band grows by this many times its width when an input is outside its trained range by as much
# as that range is wide.
_PER_RANGE = 6.0


def _from_members(
    fitted: Fitted, windows: Windows, future: np.ndarray, coverage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the band's middle less the single forecast, and its half-width, in z-scores."""
    uncertainty, feed, steps = uncertainty_of(fitted), fitted.feed(windows), future.shape[1]
    quantiles = uncertainty.quantiles
    if quantiles is None:
        warnings.warn(
            "max_time left no time to calibrate this model's band, so it is the members' spread "
            "as it is, taken for Gaussian. Check its coverage, or fit with more time.",
            stacklevel=2,
        )
        quantiles = stdtrit(uncertainty.n_members - 1, (1 + LEVELS) / 2)[None, None]
    # Every row meets the same errors, so that a band depends on its window alone.
    seeds = np.zeros((len(windows), 1), int)
    chance = uncertainty.chance(steps, error_sizes(fitted, windows), seeds)
    middle, spread = uncertainty.moments(feed, windows.frames(), future, chance)
    factors = at_coverage(quantiles, coverage)
    factors = factors[np.arange(steps).clip(max=len(factors) - 1)]
    return middle, spread * feed.in_record_order(factors[(..., *[None] * (future.ndim - 3))])


def band(
    fitted: Fitted, windows: Windows, steps: int, coverage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, steps, channels, *grid) low and high ends."""
    feed, traits = fitted.planned(windows, steps), fitted.module.traits
    future, scale = fitted.forecast(windows, steps), feed.in_record_order(traits.scale)
    if fitted.bands is None:
        middle, width = _from_members(fitted, windows, future, coverage)
    else:
        grid = fitted.task.align(Task.of(windows)).grid_of(windows.record.layout)
        width = feed.in_record_order(fitted.bands.half_width(steps, coverage, grid))
        middle, width = np.zeros(()), np.multiply.outer(error_sizes(fitted, windows), width)
    if fitted.inputs:
        excess = feed.forcing.steps(windows.ends, 0, steps).excess
        width = width * (1 + _PER_RANGE * excess)[(..., *[None] * (future.ndim - 2))]
    low = future + scale * np.minimum(middle - width, 0)
    high = future + scale * np.maximum(middle + width, 0)
    if traits.limits is not None:
        floor, ceiling = feed.in_record_order(traits.limits)
        # A forecast passes a limit only where its window has shown that it is none.
        slack = 1e-6 * scale
        low = np.where(future < floor - slack, low, low.clip(np.minimum(floor, future)))
        high = np.where(
            future > ceiling + slack, high, high.clip(None, np.maximum(ceiling, future))
        )
    return low.astype(future.dtype), high.astype(future.dtype)
