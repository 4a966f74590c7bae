"""Taking a record through a fitted model's transformers, and its forecast back."""

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin

from ..data import (
    Input,
    Labelled,
    Record,
    Run,
    Timeline,
    Windows,
    as_transformed,
    as_windows,
    for_run,
    last_frames,
    map_runs,
    read_plan,
    read_runs,
    run_dimension,
    split_runs,
    times_of,
)
from ..preprocessing import (
    GridInterpolator,
    PoolingTransformer,
    RecordTransformer,
    WindowTransformer,
)
from ._steps import guarded, require_inverse, unpack

# The share of a window that may be lost, and filled in by the model.
_MOST_LOST = 0.25


class Request:
    """One run or some windows, taken through a model's transformers, and the way back.

    Parameters
    ----------
    model : estimator, Pipeline or search
    X : snapshots, Windows or array of windows
    earlier : int or None
        How many frames before the last window will be needed. None reads the whole run.

    Attributes
    ----------
    fitted : Fitted
    by_row : bool
        Whether ``X`` was windows.
    windows : Windows
        Those, or else the row that ends the run, which may not be intact.
    """

    def __init__(self, model: Any, X: Any, earlier: int | None = 0) -> None:
        self._steps, estimator = unpack(model)
        self.fitted, task = estimator.fitted_, estimator.fitted_.task
        X = self._as_rows(X)
        self.by_row = isinstance(X, Windows)
        self._replaced: dict[Hashable, float] = {}
        times, units = times_of(X)
        self._timeline = (
            None if times is None else Timeline(times, units, (task.time_step, task.time_unit))
        )
        # Any other step may work on the whole record, as a running mean does.
        by_frame = all(isinstance(s, RecordTransformer | OneToOneFeatureMixin) for s in self._steps)
        if self.by_row or earlier is None or not by_frame:
            self._transform(X)
            return
        count = (task.length + earlier - 1) * (task.stride or 1) + 1
        self._transform(last_frames(X, count))
        if self.windows.record.lost.any():
            self._transform(last_frames(X, 3 * count))

    def _as_rows(self, X: Any) -> Any:
        """Return an array with one axis more than the fitted snapshots as ``Windows``."""
        task = self.fitted.task
        if isinstance(X, Labelled | Windows) or len(np.shape(X)) != len(task.layout.frame) + 2:
            return X
        ours = all(isinstance(step, PoolingTransformer | WindowTransformer) for step in self._steps)
        return as_windows(X, task.layout.channel_position) if ours else X

    def _transform(self, X: Any) -> None:
        task, names = self.fitted.task, self.fitted.input_names
        #: The steps to undo, each with what it was given.
        self.inverted: list[tuple[Any, Any]] = []
        for step in self._steps:
            if isinstance(step, WindowTransformer):
                if not isinstance(X, Windows):
                    X = self._last_row(step.read(X, inputs=names))
                elif self.by_row:
                    X = step.transform(X) if X.length > task.length else X
                continue
            if isinstance(step, PoolingTransformer):
                self.inverted = [(s, guarded(s, step.transform, seen)) for s, seen in self.inverted]
            else:
                require_inverse(step)
                self.inverted.append((step, X))
            X = step.transform(X)
        self.windows: Windows = X if isinstance(X, Windows) else self._last_row(task.read(X, names))

    def _last_row(self, runs: list[Run]) -> Windows:
        task, [run] = self.fitted.task, runs
        # The times of the whole say how they go on, and a step may have dropped them.
        if self._timeline is not None and len(run) <= len(self._timeline.times):
            run.timeline = self._timeline.last(len(run))
        return Windows(
            Record(runs), np.array([len(run) - 1]), task.length, task.stride or 1, task.horizon
        )

    def mended(self, rows: Windows) -> Windows:
        """Return rows whose lost frames hold the model's forecast from the frames before them."""
        frames = rows.frames()
        lost = rows.record.lost[frames.clip(0)] & (frames >= 0)
        few = lost.sum(1) <= max(1, _MOST_LOST * rows.length)
        for frame in np.unique(frames[few][lost[few]]):
            before = replace(rows, ends=np.array([frame - (rows.stride or 1)]))
            joined = (
                before.ends[0] >= 0 and len(set(rows.record.segments[[before.ends[0], frame]])) == 1
            )
            if joined and (length := int(before.intact_lengths()[0])) >= self.fitted.fewest_frames:
                guess = self.fitted.forecast(replace(before, length=length), 1)[0, 0]
                rows = replace(rows, record=rows.record.patched(int(frame), guess))
        return rows

    def start(self, inputs: Mapping[Hashable, Any], steps: int) -> Windows:
        """Return the given windows, or the run's last as far as it is intact, with their plan."""
        rows, specs = self.windows, self.fitted.inputs
        plan = read_plan(inputs, specs, rows, steps)
        self._replaced = {name: values[0] for name, values in plan.items() if values.shape == (1,)}
        if any(not isinstance(step, GridInterpolator) for step, _ in self.inverted):
            before, after = self._runs[0].inputs, self._runs[-1].inputs
            for name in plan.keys() & before.keys() & after.keys():
                plan[name] = as_transformed(name, plan[name], before[name], after[name])
        for spec in specs:
            # A constant that X does not mention is taken to have held in X too.
            if (
                len(values := plan.get(spec.name, np.empty(0))) == 1
                and spec.name not in rows.record.runs[0].inputs
            ):
                constant = Run(values, thin=True) if spec.is_field else values
                rows = replace(
                    rows, record=rows.record.with_input(spec.name, Input(constant, False, None))
                )
        if self.by_row:
            return replace(rows, plan=plan)
        row = self.mended(rows)
        length, fewest = int(row.intact_lengths()[0]), self.fitted.fewest_frames
        if length < fewest:
            raise ValueError(
                f"Too few snapshots: this model starts from {fewest} or more frames at stride "
                f"{row.stride}, and the record ends with {length} that have no gap in time and no "
                "stretch of lost (NaN) frames. Give more, or cut the record before the gap."
            )
        return replace(row, length=length, plan=plan)

    @functools.cached_property
    def _runs(self) -> list[Run]:
        """What each inverted step was given, and last what the estimator is given."""
        runs, names = [self.windows.record.runs[0]], self.fitted.input_names
        for step, seen in reversed(self.inverted):
            if isinstance(step, GridInterpolator):
                runs.insert(0, step.read(seen, inputs=names)[0])
            else:
                layout = runs[0].layout
                runs.insert(
                    0,
                    read_runs(
                        seen,
                        fitted=(layout.channel_position, layout.channel_dim),
                        thin=True,
                        inputs=names,
                    )[0],
                )
        return runs

    @property
    def reference(self) -> Record:
        """The record in the terms of a result: pooled, and otherwise as it was given."""
        return Record(self._runs[:1]) if self.inverted else self.windows.record

    def restore(self, rows: Windows, future: np.ndarray) -> np.ndarray:
        """Take (rows, steps, channels, *grid) forecasts back through the inverted steps."""
        if not self.inverted:
            return future
        steps, runs, results = future.shape[1], self._runs, []
        for end, values in zip(rows.ends, future, strict=True):
            times = replace(rows, ends=np.array([end])).following_times(steps)
            for (step, seen), (before, after) in reversed(
                list(zip(self.inverted, itertools.pairwise(runs), strict=True))
            ):
                if isinstance(step, GridInterpolator):
                    values = step.carry_back(values, before, end + len(before) - len(rows.record))
                    continue
                given = after.label(after.layout.to_outer(values), times)
                values = guarded(step, before.values_of, self._undo(step, given, seen))
            results.append(values)
        return np.stack(results)

    def _undo(self, step: Any, forecast: Any, seen: Any) -> Any:
        """Invert a step, which may expect the columns of the inputs too."""
        names = self.fitted.input_names
        if not (names and isinstance(seen, pd.DataFrame) and isinstance(forecast, pd.DataFrame)):
            return guarded(step, step.inverse_transform, forecast)
        whole = guarded(
            step, step.inverse_transform, forecast.reindex(columns=seen.columns, fill_value=0.0)
        )
        return pd.DataFrame(whole, forecast.index, seen.columns).drop(columns=names)

    def finish(self, rows: Windows, future: np.ndarray, *, by_row: bool = False) -> Any:
        """Return (rows, steps, channels, *grid) forecasts as the user holds their record."""
        run, future = self._runs[0], self.restore(rows, future)
        times = rows.following_times(future.shape[1]) if run.labels else None
        result = run.label(
            run.layout.to_outer(future if by_row or self.by_row else future[0]), times
        )
        coords = getattr(result, "coords", ())
        replaced = {name: value for name, value in self._replaced.items() if name in coords}
        return result.assign_coords(replaced) if replaced else result


def map_requests(
    model: Any,
    X: Any,
    n_steps: int,
    inputs: Any,
    function: Callable[[Request, Windows], Any],
    earlier: int = 0,
) -> Any:
    """Call a function with each run's request and its rows; hold the results as the runs were."""
    names = unpack(model)[1].fitted_.input_names
    dim, count, numbers = run_dimension(X, names), len(split_runs(X, names)), itertools.count()

    def answer(run: Any) -> Any:
        request = Request(model, run, earlier)
        return function(
            request,
            request.start(
                for_run(inputs, request.fitted.inputs, run, next(numbers), count, dim), n_steps
            ),
        )

    return map_runs(X, answer, names)
