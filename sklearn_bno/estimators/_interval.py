"""The ends of a forecast band, which widen where the model does badly on the window at hand."""

from dataclasses import replace

import numpy as np

from ..data import Task, Windows
from ._fitted import Fitted

#: The frames at the end of a window on which the model is tried.
TRIAL_FRAMES = 3
# Errors up to this many times the tail's are ordinary, and more so among few values.
_ORDINARY = 1.25
# Unusual errors lie in other cells than the usual ones, so the band grows somewhat faster.
_MARGIN = 1.5
# What an input adds to the band, in its widths, by lying one trained range beyond that range.
_PER_RANGE = 6.0


def _widening(fitted: Fitted, windows: Windows, usual: np.ndarray) -> np.ndarray:
    """Return each row's factor, from the error of a forecast that starts a few frames earlier."""
    depth, factors = min(TRIAL_FRAMES, len(usual)), np.ones(len(windows))
    earlier = replace(windows, plan=None, ends=windows.ends - depth * (windows.stride or 1))
    reach = replace(windows, length=windows.length + depth).intact_lengths() - depth
    if windows.stride is None:
        reach[:] = windows.length - depth
    for length in np.unique(reach[reach >= fitted.fewest_frames]):
        rows = replace(earlier, length=int(length))[reach == length]
        truth = windows.record.read(
            replace(windows[reach == length], length=depth).frames().ravel()
        )
        future = fitted.forecast(rows, depth)
        misses = (future - truth.reshape(future.shape)) / fitted.as_given(
            fitted.module.scale, windows
        )
        known = ~np.isnan(misses)
        found, expected = (
            np.where(known, v**2, 0).reshape(len(rows), -1).sum(1) for v in (misses, usual[:depth])
        )
        ratios = np.sqrt(found / np.maximum(expected, 1e-30))
        ordinary = _ORDINARY + 2 / np.sqrt(max(1, known[0].sum()))
        factors[reach == length] = np.clip(
            (ratios / ordinary) ** 2, 1, np.maximum(1, _MARGIN * ratios)
        )
    return factors


def band(
    fitted: Fitted, windows: Windows, steps: int, coverage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, steps, channels, *grid) low and high ends."""
    alignment, bands, traits = (
        fitted.task.align(Task.of(windows)),
        fitted.bands,
        fitted.module.traits,
    )
    leads = 0 if bands is None else len(bands.rms)
    if bands is None or steps > leads:
        raise ValueError(
            f"Bands are calibrated for {leads} leads, and n_steps={steps}. Ask for fewer, or fit "
            "again with that horizon, on a record whose validation tail is longer than it."
        )
    if (grid := alignment.grid_of(windows.record.layout)) != fitted.task.layout.grid:
        raise ValueError(
            f"Bands are calibrated on the grid {fitted.task.layout.grid}, and X has {grid}. Fit "
            "on that grid; train_pool keeps the training as cheap."
        )
    future = fitted.forecast(windows, steps)
    factors = _widening(fitted, windows, alignment.undo(bands.rms))[:, None]
    if fitted.inputs:
        excess = fitted.feed(windows).forcing.steps(windows.ends, 0, steps).excess
        factors = factors * (1 + _PER_RANGE * excess)
    width = alignment.undo(bands.half_width(steps, coverage) * traits.scale)
    width = width * factors[(..., *[None] * (width.ndim - 1))]
    low, high = future - width, future + width
    if traits.limits is not None:
        floor, ceiling = (fitted.as_given(limit, windows) for limit in traits.limits)
        # A forecast passes a limit only where its window has shown that it is none.
        slack = 1e-6 * fitted.as_given(traits.scale, windows)
        low = np.where(future < floor - slack, low, low.clip(np.minimum(floor, future)))
        high = np.where(
            future > ceiling + slack, high, high.clip(None, np.maximum(ceiling, future))
        )
    return low.astype(future.dtype), high.astype(future.dtype)
