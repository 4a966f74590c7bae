"""Reading ``X`` and ``y`` into one form: a record and tables of frame numbers."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from .._memory import chunks, require_memory
from ..preprocessing._record import Record, is_list_of_runs
from ..preprocessing._run import Run, as_numeric
from ..preprocessing._windows import Windows

USE_WINDOWS = (
    "For a record of snapshots, put WindowTransformer before the estimator in a pipeline, or "
    "call make_windows."
)


@dataclass(frozen=True)
class Examples:
    """Windows and the frames that follow them, in the order of time.

    Attributes
    ----------
    record : Record
    inputs : ndarray of shape (rows, length)
        Frame numbers.
    targets : ndarray of shape (rows, depth)
        Frame numbers, and -1 from where a row's targets stop. The depth can exceed
        the horizon, by frames that other rows hold.
    horizon : int
    continuous : bool
        Whether targets continue the record that the inputs come from.
    """

    record: Record
    inputs: np.ndarray
    targets: np.ndarray
    horizon: int
    continuous: bool

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Any) -> "Examples":
        return replace(self, inputs=self.inputs[rows], targets=self.targets[rows])

    def frames(self) -> np.ndarray:
        """Return the distinct frames of all inputs and targets."""
        used = np.zeros(len(self.record) + 1, bool)
        used[self.inputs] = used[self.targets] = True
        return np.flatnonzero(used[:-1])

    def transitions(self, width: int, *, within_rows: bool) -> "Examples":
        """Return one example for each frame that comes after ``width`` known ones.

        Those are all targets up to the horizon and, if asked, frames within the rows.
        """
        length, depth = self.inputs.shape[1], self.targets.shape[1]
        table = np.hstack([self.inputs, self.targets, np.full((len(self), self.horizon), -1)])
        first = width if within_rows else length
        # Column by column, so that the copy which is kept has the most targets left.
        frames, where = np.unique(table[:, first : length + self.horizon].T, return_index=True)
        column, row = np.divmod(where[frames >= 0], max(len(self), 1))
        picked = table[row[:, None], first + column[:, None] + np.arange(-width, depth)]
        return replace(self, inputs=picked[:, :width], targets=picked[:, width:])

    def split(self, fraction: float) -> tuple["Examples", "Examples"]:
        """Return the head and the chronological tail, which share no target."""
        n_tail = math.ceil(fraction * len(self) - 1e-9)
        if not 0 < n_tail < len(self):
            return self, self[:0]
        head, tail = self[:-n_tail], self[-n_tail:]
        return replace(
            head, targets=np.where(head.targets < tail.targets[0, 0], head.targets, -1)
        ), tail

    def reaching(self, lead: int) -> "Examples":
        """Return the rows that have targets up to a lead."""
        return self[self.targets[:, lead - 1] >= 0]

    def spread(self, count: int) -> "Examples":
        """Return at most ``count`` evenly spaced rows."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int)]


def as_windows(X: Any, channel_position: int | None = None) -> Windows:
    """Return ``X``, or a bare (rows, length, *frame) array as ``Windows``."""
    if isinstance(X, Windows):
        if not len(X):
            raise ValueError("X holds 0 samples. Select at least one row.")
        return X
    if is_list_of_runs(X) and len({np.shape(row) for row in X}) > 1:
        raise ValueError(f"X is a list of arrays of different shapes. {USE_WINDOWS}")
    if isinstance(X, xr.Dataset) or (
        isinstance(X, xr.DataArray) and "time" in str(X.dims[:1]).lower()
    ):
        raise ValueError(f"X is a labelled record, and estimators take windows. {USE_WINDOWS}")
    rows = np.asanyarray(as_numeric(X, "X"))
    if rows.ndim < 2:
        raise ValueError(
            f"Expected X of shape (rows, length, *grid), got {rows.shape}. Reshape your data. "
            + USE_WINDOWS
        )
    if not rows.size:
        raise ValueError(
            f"Found X with 0 {'feature(s)' if len(rows) else 'sample(s)'} (shape={rows.shape}) "
            "while a minimum of 1 is required. Give at least one window."
        )
    if not rows.flags.c_contiguous:
        require_memory(rows.nbytes, f"A copy of X of shape {rows.shape}", USE_WINDOWS)
    channel_axis = None if channel_position is None else channel_position + 1
    record = Record([Run(rows.reshape(-1, *rows.shape[2:]), channel_axis)])
    length = rows.shape[1]
    if record.lost.any():
        raise ValueError(
            f"Row {np.argmax(record.lost) // length} of X holds a frame that is mostly NaN. Drop "
            "that row, or use make_windows, which leaves out lost frames."
        )
    return BareWindows(record, np.arange(length - 1, len(record), length), length, 1, 1)


class BareWindows(Windows):
    """The rows of an array, which tell neither their stride nor what follows them."""


def _refuse_shifted_snapshots(X: Windows, y: np.ndarray) -> None:
    if y.shape == X.shape and (y.ndim > 2 or y.shape[1] > 1):
        raise ValueError(
            f"X and y have the same shape {y.shape}, as fit(u[:-1], u[1:]) on snapshots has, and "
            f"that would read a grid axis as time. {USE_WINDOWS} y holds only the frames after "
            "each window."
        )


def _read_layout(X: Windows, y: np.ndarray) -> tuple[str, int]:
    """Return how ``y`` is laid out, and its horizon."""
    record, frame = X.record, X.shape[2:]
    bare = isinstance(X, BareWindows)
    horizon = (y.shape[1] if y.ndim == len(frame) + 2 else 1) if bare else X.horizon
    shapes = {
        "live": (horizon * int(record.live.sum()),),
        "cells": (horizon * record.live.size,),
        "frames": (horizon, *frame),
    }
    if horizon * record.live.size == 1:
        shapes["vector"] = ()
    for layout, shape in shapes.items():
        if y.shape[1:] == shape and horizon:
            return layout, horizon
    expected = f"{(len(X), *shapes['live'])} for horizon={horizon}"
    if bare:
        expected = f"{(len(X), record.live.size)} for one frame, or (rows, horizon, *{frame})"
    raise ValueError(
        f"With frames of shape {frame}, y must have shape {expected}; got {y.shape}. If X was "
        "pooled and y was not, pool the snapshots before make_windows, or leave out the pooling "
        f"and set train_pool on the estimator.{f' {USE_WINDOWS}' if bare else ''}"
    )


def _continues_record(X: Windows, y: np.ndarray, layout: str) -> bool:
    """Return whether ``y`` is what follows each row in the record."""
    record, frames = X.record, X.target_frames(X.horizon)
    if isinstance(X, BareWindows) or (frames < 0).any():
        return False
    for rows in chunks(len(X), X.horizon * record.layout.frame_bytes):
        values = record.filled(frames[rows].ravel(), blank=np.nan)
        own = lay_out(values.reshape(-1, X.horizon, *record.live.shape), record, layout)
        given = y[rows]
        if not np.array_equal(own, given):
            # A change of dtype is no change of data, nor is NaN for a drop-out.
            agree = np.isclose(own, given, rtol=1e-6, atol=0) | np.isnan(own)
            if not (agree | (np.isnan(given) & record.holed.any())).all():
                return False
    return True


def lay_out(frames: np.ndarray, record: Record, layout: str) -> np.ndarray:
    """Arrange (rows, steps, channels, *grid) values like a ``y``."""
    if layout == "live":
        return record.flatten(frames)
    outer = record.layout.to_outer(frames)
    if layout == "frames":
        return outer
    return (
        outer.reshape(len(outer), -1) if layout == "cells" or outer[0].size > 1 else outer.ravel()
    )


def _with_given_targets(X: Windows, y: np.ndarray, layout: str, horizon: int) -> Examples:
    record, run = X.record, X.record.layout
    order = np.argsort(X.ends, kind="stable")
    y = y if (np.diff(order) > 0).all() else y[order]
    if layout == "live" and record.has_mask:
        live, y = y, np.full((len(y), horizon, *run.frame), np.nan, np.result_type(y, run.dtype))
        y[:, :, run.to_outer(record.live)] = live.reshape(len(y), horizon, -1)
    channel_axis = None if run.channel_position is None else run.channel_position + 1
    if np.isinf(y).any() or np.isnan(y.reshape(len(y) * horizon, -1)).all(1).any():
        raise ValueError(
            "Input y contains infinity, or a frame that is all NaN. Drop those rows, or take X "
            "and y from make_windows."
        )
    joined = Record([*record.runs, Run(y.reshape(-1, *run.frame), channel_axis)])
    targets = np.arange(len(record), len(joined)).reshape(-1, horizon)
    return Examples(joined, X.input_frames()[order], targets, horizon, continuous=False)


def read_examples(X: Windows, y: Any, leads: int = 1) -> tuple[Examples, str]:
    """Return the rows that have targets, to ``leads`` where known, and the layout of y."""
    layout = "live"
    if y is None and isinstance(X, BareWindows):
        raise ValueError(
            f"This estimator requires y to be passed, but the target y is None. {USE_WINDOWS}"
        )
    if y is not None:
        y = as_numeric(y, "y")
        y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else np.asarray(y)
        if not y.ndim or len(y) != len(X):
            raise ValueError(
                f"X has {len(X)} rows and y has shape {y.shape}. Take both from make_windows, or "
                "leave out y after a WindowTransformer, which makes rows of its own."
            )
        if isinstance(X, BareWindows):
            _refuse_shifted_snapshots(X, y)
        layout, horizon = _read_layout(X, y)
        if not _continues_record(X, y, layout):
            return _with_given_targets(X, y, layout, horizon), layout

    X = X.with_targets()
    X = X[np.argsort(X.ends)]
    inputs, targets = X.input_frames(), X.target_frames(max(leads, X.horizon) + X.horizon - 1)
    given = np.zeros(len(X.record) + 1, bool)
    given[inputs] = given[targets[:, : X.horizon]] = True
    targets = np.where(np.logical_and.accumulate(given[targets], 1), targets, -1)
    return Examples(X.record, inputs, targets, X.horizon, continuous=True), layout
