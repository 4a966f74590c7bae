"""Rollouts of any fitted estimator, pipeline or search."""

from typing import Any

import numpy as np

from .._params import check_params, integer, number
from ..data import Windows, stack_members
from ..training import MAX_COVERAGE
from ._interval import band
from ._members import TRIAL_FRAMES, Ensemble
from ._request import Request, map_requests


def forecast(
    model: Any,
    X: Any,
    n_steps: int,
    *,
    inputs: Any = None,
    n_members: int | None = None,
    random_state: Any = None,
) -> Any:
    """Roll a fitted model out for any number of steps.

    Parameters
    ----------
    model : estimator, Pipeline or search
        Fitted, and ending in one of this package's estimators. Pipeline steps other
        than pooling are inverted on the result.
    X : snapshots, list of snapshots, Windows or array of shape (rows, length, *frame)
        What to continue. Of snapshots, only the last window is read, and as few as the
        estimator's ``min_length_`` will do.
    n_steps : int
        The number of frames, which come ``stride`` snapshots apart.
    inputs : mapping, Dataset or DataFrame, default=None
        What the model's inputs will be. A number replaces a parameter, or holds a series
        constant. A series or a changing field has a value for each snapshot after the last of
        ``X``, or is labelled by time and covers them. For several runs, it may be a list.
    n_members : int, default=None
        The number of equally likely futures to return, along a new first axis named ``member``.
        None gives the best single estimate.
    random_state : int, RandomState or None, default=None
        Seeds the members.

    Returns
    -------
    ndarray, labelled array or list
        (n_steps, *frame) for snapshots, (rows, n_steps, *frame) for windows, and a list
        for a list of runs. Labels are kept and times continued. Bodies and land are NaN.
        The members of a table are the first level of its index.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_bno import DMDForecaster, WindowTransformer, forecast
    >>> from sklearn_bno.datasets import make_waves
    >>> waves = make_waves(50, shape=(8, 16))
    >>> model = make_pipeline(WindowTransformer(12), DMDForecaster()).fit(waves[:40])
    >>> np.allclose(forecast(model, waves[:40], n_steps=10), waves[40:])
    True
    >>> forecast(model, waves[:40], n_steps=10, n_members=5, random_state=0).shape
    (5, 10, 8, 16)
    """
    check_params("forecast", {"n_steps": [integer()]}, n_steps=n_steps)
    ensemble, steps = Ensemble.asked("forecast", X, n_members, random_state), int(n_steps)

    def single(request: Request, rows: Windows) -> Any:
        return request.finish(rows, request.fitted.forecast(rows, steps))

    if ensemble is None:
        return map_requests(model, X, steps, inputs, single)

    def members(request: Request, rows: Windows) -> tuple[Any, ...]:
        request.fitted.planned(rows, steps)
        futures = ensemble.of_next_run().futures(request.fitted, rows, steps, np.arange(len(rows)))
        return tuple(request.finish(rows, future) for future in futures.swapaxes(0, 1))

    return stack_members(map_requests(model, X, steps, inputs, members, TRIAL_FRAMES))


def forecast_interval(
    model: Any, X: Any, n_steps: int, *, coverage: float = 0.9, inputs: Any = None
) -> tuple[Any, Any]:
    """Return a band that holds the truth with a given chance, for each cell and lead.

    The band is the members' mean, plus and minus a multiple of their spread. ``fit`` sets that
    multiple on the end of the record, which the model has not learned from. The band widens where
    members disagree, and where the model forecasts the last frames of ``X`` unusually badly. It
    always holds the single forecast, and is the same in every call.

    Parameters
    ----------
    model : estimator, Pipeline or search
        As in :func:`forecast`. Steps that are inverted must act on each cell alone.
    X : snapshots, list of snapshots, Windows or array of shape (rows, length, *frame)
        What to continue.
    n_steps : int
        The number of frames.
    coverage : float, default=0.9
        The share of true values that the band should hold, up to 0.999.
    inputs : mapping, Dataset or DataFrame, default=None
        As in :func:`forecast`. One beyond its trained range widens the band.

    Returns
    -------
    low, high : ndarray, labelled array or list
        Each like the result of :func:`forecast`.

    Examples
    --------
    >>> from sklearn_bno import DMDForecaster, forecast_interval, make_windows
    >>> from sklearn_bno.datasets import make_waves
    >>> waves = make_waves(200, shape=(8, 16), noise=0.1, random_state=0)
    >>> model = DMDForecaster().fit(*make_windows(waves[:197]))
    >>> low, high = forecast_interval(model, waves[:197], n_steps=3)
    >>> bool(((low < waves[197:]) & (waves[197:] < high)).mean() > 0.8)
    True
    """
    rules = {"n_steps": [integer()], "coverage": [number(0, MAX_COVERAGE + 1e-9)]}
    check_params("forecast_interval", rules, n_steps=n_steps, coverage=coverage)

    def ends(request: Request, rows: Windows) -> tuple[Any, Any]:
        low, high = band(request.fitted, rows, int(n_steps), coverage)
        _require_cellwise(request, rows, low, high)
        low, high = request.finish(rows, low), request.finish(rows, high)
        return np.minimum(low, high), np.maximum(low, high)

    return map_requests(model, X, int(n_steps), inputs, ends, TRIAL_FRAMES)


def _require_cellwise(request: Request, rows: Windows, low: np.ndarray, high: np.ndarray) -> None:
    """Refuse steps that mix cells: a patchwork of a band's ends must come back as one."""
    if not request.inverted:
        return
    patches = np.random.default_rng(0).random(low.shape) < 0.5
    low, high, mixed = (request.restore(rows, v) for v in (low, high, np.where(patches, low, high)))
    if mixed.shape != patches.shape or not np.allclose(
        (mixed - np.where(patches, low, high)) / (np.nanmean(np.abs(high - low)) or 1),
        0 * mixed,
        atol=1e-3,
        equal_nan=True,
    ):
        names = " or ".join(type(step).__name__ for step, _ in request.inverted)
        raise ValueError(
            f"{names} mixes cells, so the ends of a band cannot be taken back through it. Apply "
            "it before the pipeline."
        )
