"""Taking a record through a fitted model's transformers, and its forecast back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from ..data import (
    Labelled,
    Run,
    Timeline,
    Windows,
    as_windows,
    is_list_of_runs,
    last_frames,
    times_of,
)
from ..preprocessing import PoolingTransformer, RecordTransformer, WindowTransformer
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
    fitted : Fitted
    windows : Windows
        The rows to forecast from: for snapshots, the one that ends them.
    """

    def __init__(self, model: Any, X: Any) -> None:
        transformers, estimator = unpack(model)
        self.fitted, task = estimator.fitted_, estimator.fitted_.task
        self.to_invert: list[tuple[Any, Any]] = []
        self._by_row = isinstance(X, Windows) or (
            not (transformers or isinstance(X, Labelled))
            and np.ndim(X) == len(task.layout.frame) + 2
        )
        times = None if self._by_row else times_of(X)
        timeline = None if times is None else Timeline(times)
        # Any other step may work on the whole record, as a running mean does.
        by_frame = (RecordTransformer, OneToOneFeatureMixin)
        if not self._by_row and all(isinstance(step, by_frame) for step in transformers):
            X = last_frames(X, (task.length - 1) * (task.stride or 1) + 1)
        for step in transformers:
            if isinstance(step, WindowTransformer) and not isinstance(X, Windows):
                X = step.cut(_on_timeline(step.read(X), timeline))
                continue
            if not isinstance(step, PoolingTransformer | WindowTransformer):
                _require_inverse(step)
                self.to_invert.append((step, X))
            X = step.transform(X)
        if self._by_row:
            self.windows = as_windows(X, task.layout.channel_position)
        else:
            self.windows = _last_window(
                X if isinstance(X, Windows) else task.cut(_on_timeline(task.read(X), timeline))
            )

    def finish(self, future: np.ndarray) -> Any:
        """Return (rows, steps, channels, *grid) values as the user holds their record."""
        run, steps = self.windows.record.runs[0], future.shape[1]
        values = run.layout.to_outer(future if self._by_row else future[0])
        times = self.windows.following_times(steps) if run.labels else None
        result = run.label(values, times)
        for step, before in reversed(self.to_invert):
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
            restored = plain.layout.to_outer(plain.read(np.arange(steps)))
        return run.label(restored, self.windows.following_times(steps))


def _on_timeline(runs: list[Run], timeline: Timeline | None) -> list[Run]:
    """Give the end of a record the timeline of the whole, which a step may have dropped."""
    if timeline is not None and len(runs[0]) <= len(timeline.times):
        runs[0].timeline = timeline.last(len(runs[0]))
    return runs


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
            "before it, or fill it."
        )
    return windows[-1:]


def for_each_run(X: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to a record, or to each run of a list."""
    return [function(run) for run in X] if is_list_of_runs(X) else function(X)
