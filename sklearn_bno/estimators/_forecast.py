"""Rollouts of any fitted estimator, pipeline or search."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.preprocessing import FunctionTransformer

from .._params import check_params, integer, number
from ..training import MAX_COVERAGE
from ._request import Request, for_each_run


def forecast(model: Any, X: Any, n_steps: int) -> Any:
    """Roll a fitted model out for any number of steps.

    Parameters
    ----------
    model : estimator, Pipeline or search
        Fitted, and ending in one of this package's estimators. Pipeline steps other
        than pooling are inverted on the result.
    X : snapshots, list of snapshots, Windows or array of shape (rows, length, *frame)
        What to continue.
    n_steps : int
        The number of frames, which come ``stride`` snapshots apart.

    Returns
    -------
    ndarray, labelled array or list
        (n_steps, *frame) for snapshots, (rows, n_steps, *frame) for windows, and a list
        for a list of runs. Labels are kept and times continued. Bodies and land are NaN.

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
    """
    check_params("forecast", {"n_steps": [integer()]}, n_steps=n_steps)

    def roll(run: Any) -> Any:
        request = Request(model, run)
        return request.finish(request.fitted.forecast(request.windows, int(n_steps)))

    return for_each_run(X, roll)


def forecast_interval(
    model: Any, X: Any, n_steps: int, *, coverage: float = 0.9
) -> tuple[Any, Any]:
    """Return a band around the forecast, for each cell and lead.

    The band is calibrated in ``fit``, on rollouts from the held-out tail of the record:
    it is each cell's RMS error there, times the quantile of the errors so scaled.

    Parameters
    ----------
    model : estimator, Pipeline or search
        As in :func:`forecast`. Steps that are inverted must act on each cell alone.
    X : snapshots, list of snapshots, Windows or array of shape (rows, length, *frame)
        What to continue, on the fitted grid.
    n_steps : int
        The number of frames: at most 9, or the fitted horizon if that is longer.
    coverage : float, default=0.9
        The share of true values that the band should hold, up to 0.999.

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

    def band(run: Any) -> tuple[Any, Any]:
        request = Request(model, run)
        for step, _ in request.to_invert:
            if not isinstance(step, OneToOneFeatureMixin | FunctionTransformer):
                raise ValueError(
                    f"{type(step).__name__} mixes cells, so the ends of a band cannot be taken "
                    "back through it. Apply it before the pipeline."
                )
        width = request.fitted.half_width(request.windows, int(n_steps), coverage)
        future = request.fitted.forecast(request.windows, int(n_steps))
        low, high = (
            request.finish((future + sign * width).astype(future.dtype)) for sign in (-1, 1)
        )
        return np.minimum(low, high), np.maximum(low, high)

    bands = for_each_run(X, band)
    return (
        bands
        if isinstance(bands, tuple)
        else ([low for low, _ in bands], [high for _, high in bands])
    )
