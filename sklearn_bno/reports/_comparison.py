"""Several models' forecasts from the same starts, beside the truth and the free baselines."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._memory import chunks
from ..data import Record, Windows, split_runs
from ..estimators import Ensemble, Request, unpack
from ..survey import Cycles, fit_cycles
from ._gaps import named

BASELINES = ("persistence", "mean flow", "climatology")


def product_index(**levels: Any) -> pd.MultiIndex:
    """Like ``MultiIndex.from_product``, but models and channels keep their given order."""
    codes = np.indices([len(level) for level in levels.values()]).reshape(len(levels), -1)
    return pd.MultiIndex(list(levels.values()), list(codes), names=list(levels))


def _requests(model: Any, X: Any) -> list[Request]:
    return [
        Request(model, run, None) for run in split_runs(X, unpack(model)[1].fitted_.input_names)
    ]


def _joined(requests: list[Request]) -> Record:
    records = [request.reference for request in requests]
    return records[0] if len(records) == 1 else Record([run for r in records for run in r.runs])


class Comparison:
    """Yields departures from the mean flow, in the order of ``X``'s first run."""

    def __init__(
        self, models: Any, X: Any, n_steps: int, train: Any, n_windows: int | None
    ) -> None:
        models = named(models)
        if not models or set(BASELINES) & set(models):
            raise ValueError(f"Give one or more models, under other names than {BASELINES}.")
        self._requests, self.steps = (
            [_requests(model, X) for model in models.values()],
            int(n_steps),
        )
        first = self._requests[0]
        self._record = record = _joined(first)
        self.layout, self._sizes = record.layout, record.layout.weights()
        self.channels = self.layout.channels
        if any(
            others[0].reference.layout.shape != first[0].reference.layout.shape
            for others in self._requests
        ):
            raise ValueError("The models pool to different grids. Compare those on one grid.")
        self._choose_rows(n_windows)

        self._train = (
            record if train is None else _joined(_requests(next(iter(models.values())), train))
        )
        self._alignment = self.layout.align(self._train.layout, ("X", "train"))
        if self._alignment.grid_of(self._train.layout) != self.layout.grid:
            raise ValueError("train and X have frames of different shapes. Put them on one grid.")
        total, count = np.zeros((2, *self._train.layout.shape))
        for _, values in self._train.chunks():
            total += np.nansum(values, 0, np.float64)
            count += (~np.isnan(values)).sum(0)
        self._mean = self._alignment.apply((total / np.where(count, count, np.nan))[None])[0]
        self._find_cycles()
        self.models = list(models)
        self.names = [*BASELINES[: 2 + (self._cycles is not None)], *models]

    def _choose_rows(self, n_windows: int | None) -> None:
        """Take evenly spaced starts from which every model has a whole window, and all targets."""
        first, record = self._requests[0][0], self._record
        tasks = [requests[0].fitted.task for requests in self._requests]
        strides = {task.stride for task in tasks if task.stride}
        if len(strides) > 1:
            raise ValueError(f"The models have the strides {strides}. Compare those of one stride.")
        # A step such as differencing may use up the first frames of a run.
        used_up = max(len(r[0].reference) - len(r[0].windows.record) for r in self._requests)
        rows = replace(first.windows, record=record, horizon=self.steps)
        if not first.by_row:
            length = max(task.length for task in tasks) + used_up
            rows = replace(
                rows, ends=np.arange(len(record)), length=length, stride=max(strides, default=1)
            )
            rows = rows[rows.intact_lengths() == length]
        rows = rows.with_targets()
        if not len(rows):
            raise ValueError(
                f"Too few snapshots: no window of X is followed by n_steps={self.steps} frames. "
                "Give a longer record or fewer steps."
            )
        count = min(len(rows), n_windows or len(rows))
        self._rows: Windows = rows[np.linspace(0, len(rows) - 1, count).round().astype(int)]

    def _find_cycles(self) -> None:
        """Fit the climatology, or take a model's if the record is short or the period odd."""
        cyclic = [r[0] for r in self._requests if r[0].fitted.module.traits.cycles]
        own = Cycles(**(cyclic[0].fitted.module.traits.cycles or {})) if cyclic else None
        frames = np.flatnonzero(~self._train.lost)
        self._cycles = fit_cycles(self._train, frames)
        if own is not None and (self._cycles is None or set(own.periods) - {"year", "day"}):
            fitted = cyclic[0].fitted.task.layout
            if cyclic[0].inverted or sorted(fitted.grid) != sorted(self.layout.grid):
                raise ValueError(
                    "The models follow cycles, and the record does not give their climatology. "
                    "Pass the training record as train."
                )
            patterns = fitted.align(self._train.layout).undo(own.patterns)
            self._cycles = own._replace(patterns=patterns)
        if self._cycles is not None:
            # The mean of a record that ends in mid-cycle holds a part of the cycle.
            times = self._train.times_after(frames, np.zeros(1, int))
            self._phase = self._cycles.features(times).mean(0)

    def fluctuations(self) -> Iterator[np.ndarray]:
        """Yield the training record's departures from its mean."""
        return (self._alignment.apply(values) - self._mean for _, values in self._train.chunks())

    def total(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Sum the known (rows, steps, channels, *grid) values over rows and cells, by size."""
        weighted = values if self._sizes is None else values * self._sizes
        return weighted.sum((0, *range(3, values.ndim)), where=known)

    def _futures(
        self, requests: list[Request], rows: Windows, ensemble: Ensemble | None
    ) -> np.ndarray:
        """Return (members or 1, rows, steps, channels, *grid) departures."""
        futures = np.empty(
            (ensemble.count if ensemble else 1, len(rows), self.steps, *self.layout.shape)
        )
        owners = rows.groups if len(requests) > 1 else np.zeros(len(rows), int)
        for owner in np.unique(owners):
            request, own, fitted = requests[owner], owners == owner, requests[owner].fitted
            end = self._record.starts[owner + 1] if len(requests) > 1 else len(self._record)
            ends = rows.ends[own] - end + len(request.windows.record)
            length = min(fitted.task.length, request.windows.length)
            given = replace(request.windows, ends=ends, length=length)
            if ensemble is None:
                members = fitted.forecast(given, self.steps)[None]
            else:
                members = ensemble.futures(fitted, given, self.steps, rows.ends[own]).swapaxes(0, 1)
            alignment = self.layout.align(request.reference.layout)
            for future, member in zip(futures, members, strict=True):
                values = request.restore(given, member)
                values = alignment.apply(values.reshape(-1, *values.shape[2:]))
                future[own] = values.reshape(-1, *future.shape[1:])
        return futures - self._mean

    def _truths(self, copies: int) -> Iterator[tuple[Windows, np.ndarray]]:
        for part in chunks(len(self._rows), copies * self.steps * self._record.frame_bytes):
            rows = self._rows[part]
            truth = self._record.read(rows.target_frames(self.steps).ravel())
            yield rows, truth.reshape(len(rows), self.steps, *self.layout.shape) - self._mean

    def members(self, ensemble: Ensemble) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Yield the truth, and each model's (members, rows, steps, channels, *grid) members."""
        ensemble.of_next_run()
        for rows, truth in self._truths(ensemble.count):
            yield truth, [self._futures(requests, rows, ensemble) for requests in self._requests]

    def __iter__(self) -> Iterator[tuple[np.ndarray, list[np.ndarray], np.ndarray]]:
        """Yield the truth, each forecast and the climatology: (rows, steps, channels, *grid)."""
        record = self._record
        for rows, truth in self._truths(1):
            last, usual = record.filled(rows.ends)[:, None] - self._mean, np.zeros_like(truth)
            forecasts = [np.broadcast_to(last, truth.shape), usual]
            if self._cycles is not None:
                features = self._cycles.features(rows.following_times(self.steps)) - self._phase
                patterns = self._alignment.apply(self._cycles.patterns)
                forecasts.append(usual := np.tensordot(features, patterns, 1).reshape(truth.shape))
            yield (
                truth,
                forecasts + [self._futures(r, rows, None)[0] for r in self._requests],
                usual,
            )
