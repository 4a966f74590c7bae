"""Ensembles of a fitted model, whose errors grow where it does badly on the window at hand."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import check_random_state

from .._params import NONE, RANDOM_STATE, Rules, check_params, integer
from ..data import Task, Windows, require_no_members
from ..nn import ErrorScale, pool_onto
from ..training import Feed, Uncertainty
from ._fitted import Fitted, gather

_RULES: Rules = {"n_members": [integer(), NONE], "random_state": RANDOM_STATE}
#: The frames at the end of a window on which the model is tried.
TRIAL_FRAMES = 3
# Errors up to this many times the reserve's are ordinary, and more so among few values.
_ORDINARY = 1.25
# Unusual errors lie in other cells than the usual ones, so they are made somewhat larger.
_MARGIN = 1.5


def uncertainty_of(fitted: Fitted) -> Uncertainty:
    """Return what members need, or say why the model lacks it."""
    if fitted.uncertainty is not None:
        return fitted.uncertainty
    if fitted.bands is not None:
        raise ValueError(
            "This model was saved by release 0.1.0, which kept no errors to make members from. "
            "Members need a new fit; forecast and forecast_interval work as they did."
        )
    raise ValueError(
        "Members and bands come from the model's errors on held-out rows, and this model has "
        "none that are finite. Fit it again, on a longer record, with validation_fraction above "
        "0 and with max_growth set."
    )


def _trial_misses(fitted: Fitted, feed: Feed, rows: Windows, depth: int) -> np.ndarray:
    """Return (rows, depth, channels, cells) errors in z-scores, on the fitted grid at most."""
    future = fitted.forecast(rows, depth)
    frames = rows.ends[:, None] + (rows.stride or 1) * np.arange(1, depth + 1)
    misses = future - rows.record.read(frames.ravel()).reshape(future.shape)
    misses = (misses / feed.in_record_order(fitted.module.scale)).reshape(-1, *future.shape[2:])
    misses = torch.from_numpy(fitted.task.align(Task.of(rows)).apply(misses).copy())
    grid = np.minimum(misses.shape[2:], fitted.task.layout.grid).astype(int).tolist()
    known = ~misses.isnan()
    misses = pool_onto(misses.nan_to_num(0), known, grid)
    misses[pool_onto(known.float(), None, grid) == 0] = torch.nan
    return misses.reshape(*future.shape[:3], -1).numpy()


def error_sizes(fitted: Fitted, windows: Windows) -> np.ndarray:
    """Return each row's factor, from the error of a forecast that starts a few frames earlier."""
    usual = (fitted.bands or uncertainty_of(fitted)).squares
    scale = ErrorScale(*fitted.uncertainty.scale) if fitted.uncertainty else ErrorScale()
    depth, factors = min(TRIAL_FRAMES, len(usual)), np.ones(len(windows))
    earlier = replace(windows, plan=None, ends=windows.ends - depth * (windows.stride or 1))
    reach = replace(windows, length=windows.length + depth).intact_lengths() - depth
    if windows.stride is None:
        reach[:] = windows.length - depth
    for length in np.unique(reach[reach >= fitted.fewest_frames]):
        rows = replace(earlier, length=int(length))[reach == length]
        feed = fitted.feed(rows)
        misses = _trial_misses(fitted, feed, rows, depth)
        known = ~np.isnan(misses)
        found, expected = (
            np.where(known, squares, 0).sum((1, 2, 3))
            for squares in (misses**2, usual[:depth, :, None])
        )
        ratios = np.sqrt(found / np.maximum(expected, 1e-30))
        # Members allow for a rough step by themselves.
        if scale.power and (unrests := feed.unrests(rows.frames())) is not None:
            ratios /= scale.of_steps(unrests).flatten().numpy()
        ordinary = _ORDINARY + 2 / np.sqrt(max(1, known[0].sum()))
        factors[reach == length] = np.clip(
            (ratios / ordinary) ** 2, 1, np.maximum(1, _MARGIN * ratios)
        )
    return factors


class Ensemble:
    """The members that one call asks for."""

    def __init__(self, n_members: int, random_state: Any) -> None:
        self.count, self._generator, self._seed = (
            int(n_members),
            check_random_state(random_state),
            0,
        )

    @classmethod
    def asked(cls, caller: str, X: Any, n_members: int | None, random_state: Any) -> Self | None:
        """Check a call's arguments, and return its ensemble if it has one."""
        check_params(caller, _RULES, n_members=n_members, random_state=random_state)
        if n_members is None:
            return None
        require_no_members(X)
        return cls(n_members, random_state)

    def of_next_run(self) -> Self:
        """Return the ensemble with new draws."""
        self._seed = self._generator.randint(2**31 - 1)
        return self

    def futures(
        self, fitted: Fitted, windows: Windows, steps: int, numbers: np.ndarray
    ) -> np.ndarray:
        """Return (rows, members, steps, channels, *grid); a row's number fixes its draws."""
        uncertainty = uncertainty_of(fitted)

        # A generator, so that a request which is too large is refused before any work.
        def parts() -> Iterator[tuple[Any, np.ndarray]]:
            seeds = np.c_[np.full(len(windows), self._seed), numbers]
            chance = uncertainty.chance(steps, error_sizes(fitted, windows), seeds)
            yield from fitted.feed(windows).members(windows.frames(), steps, self.count, chance)

        return gather(windows, steps, parts(), self.count)
