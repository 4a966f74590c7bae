"""Rollouts of any fitted estimator, pipeline or search."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from .._params import check_params, integer, number
from ..preprocessing._labels import Labelled
from ..preprocessing._pooling import PoolingTransformer
from ..preprocessing._record import Record, is_list_of_runs
from ..preprocessing._run import Run
from ..preprocessing._window_transformer import WindowTransformer
from ..preprocessing._windows import Windows
from ._bands import MAX_COVERAGE
from ._base import BaseForecaster


def unpack(model: Any) -> tuple[list[Any], BaseForecaster]:
    """Return the transformers and the estimator of a fitted model, however it is nested."""

    def flatten(step: Any) -> list[Any]:
        if hasattr(step, "param_grid") or hasattr(step, "param_distributions"):
            check_is_fitted(step)
            if not hasattr(step, "best_estimator_"):
                raise ValueError("This search kept no model. Run it with refit=True.")
            return flatten(step.best_estimator_)
        if isinstance(step, Pipeline):
            return [part for _, inner in step.steps for part in flatten(inner)]
        return [] if step in (None, "passthrough") else [step]

    *transformers, estimator = flatten(model)
    if not isinstance(estimator, BaseForecaster):
        raise TypeError(
            "Expected a DMDForecaster, CNNForecaster or BNORegressor, or a pipeline or search "
            f"that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return transformers, estimator


class Request:
    """A record or windows, taken through a model's transformers, and the way back.

    Attributes
    ----------
    estimator : BaseForecaster
    windows : Windows
        The rows to forecast from: for snapshots, the one that ends them.
    """

    def __init__(self, model: Any, X: Any) -> None:
        transformers, self.estimator = unpack(model)
        self._to_invert: list[tuple[Any, Any]] = []
        self._by_row = isinstance(X, Windows)
        for step in transformers:
            if not isinstance(step, PoolingTransformer | WindowTransformer):
                _require_inverse(step)
                self._to_invert.append((step, X))
            X = step.transform(X)
        task = self.estimator._task
        if not isinstance(X, Windows):
            self._by_row = not isinstance(X, Labelled) and np.ndim(X) == task.frame_ndim + 2
            X = self.estimator._as_windows(X) if self._by_row else task.cut(X)
        self.windows = X if self._by_row else _last_window(X)

    def finish(self, future: np.ndarray) -> Any:
        """Return (rows, steps, channels, *grid) values as the user holds their record."""
        layout, steps = self.windows.record.layout, future.shape[1]
        values = layout.to_outer(future if self._by_row else future[0])
        times = self.windows.following_times(steps) if layout.labels else None
        result = layout.label(values, times)
        for step, before in reversed(self._to_invert):
            result = self._invert(step, result, before, steps)
        return result

    def _invert(self, step: Any, values: Any, before: Any, steps: int) -> Any:
        try:
            restored = step.inverse_transform(values)
        except ValueError as error:
            raise ValueError(
                f"{type(step).__name__} could not be inverted on the forecast. Put it after any "
                "pooling and before the WindowTransformer, and forecast from snapshots."
            ) from error
        if self._by_row or not isinstance(before, Labelled):
            return restored
        # The step may have dropped or replaced the labels.
        run = Run(before)
        if isinstance(restored, Labelled):
            plain = Run(restored)
            restored = plain.to_outer(plain.read(np.arange(steps)))
        last = Windows(Record([run]), np.array([len(run) - 1]), 1, self.windows.stride, 1)
        return run.label(restored, last.following_times(steps))


def _require_inverse(step: Any) -> None:
    # A FunctionTransformer's default inverse is the identity, whatever its function.
    pretends = isinstance(step, FunctionTransformer) and step.func and not step.inverse_func
    if pretends or not hasattr(step, "inverse_transform"):
        raise ValueError(
            f"The pipeline step {type(step).__name__} has no inverse_transform, so a forecast "
            "cannot be put in the units of X. Give it one, or apply it before the pipeline."
        )


def _last_window(windows: Windows) -> Windows:
    if windows.ends[-1] != len(windows.record) - 1:
        raise ValueError(
            f"A forecast starts from the record's last {windows.length} frames at stride "
            f"{windows.stride}, and those hold a lost (NaN) frame or a gap in time. Cut the record "
            f"after frame {windows.ends[-1]}, or fill the gap."
        )
    return windows[-1:]


def for_each_run(X: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to a record, or to each run of a list."""
    return [function(run) for run in X] if is_list_of_runs(X) else function(X)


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
        return request.finish(request.estimator._forecast(request.windows, int(n_steps)))

    return for_each_run(X, roll)


def _half_width(request: Request, steps: int, coverage: float) -> np.ndarray:
    estimator = request.estimator
    bands, alignment = estimator._assessment.bands, estimator._align(request.windows)
    leads = 0 if bands is None else len(bands.spread)
    if bands is None or steps > leads:
        raise ValueError(
            f"Bands are calibrated for {leads} leads, and n_steps={steps}. Ask for fewer, or fit "
            "again with that horizon, on a record whose validation tail is longer than it."
        )
    grid = alignment.apply(request.windows.record.live[None]).shape[2:]
    if grid != estimator.grid_:
        raise ValueError(
            f"Bands are calibrated on the grid {estimator.grid_}, and X has {grid}. Fit on that "
            "grid; train_pool keeps the training as cheap."
        )
    scale = np.reshape(estimator.net_.module_.scale, (-1, *[1] * len(grid)))
    return alignment.undo(bands.half_width(steps, coverage) * scale)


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
        for step, _ in request._to_invert:
            if not isinstance(step, OneToOneFeatureMixin | FunctionTransformer):
                raise ValueError(
                    f"{type(step).__name__} mixes cells, so the ends of a band cannot be taken "
                    "back through it. Apply it before the pipeline."
                )
        width = _half_width(request, int(n_steps), coverage)
        future = request.estimator._forecast(request.windows, int(n_steps))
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
