"""``y``: making it from a record, reading a given one, and arranging forecasts like it."""

import math
from typing import Any

import numpy as np

from .._memory import chunks, require_memory
from .._params import CHANNEL_AXIS, INPUTS, check_params, integer
from ._examples import Examples
from ._inputs import names_of, require_inputs
from ._record import Record, read_runs
from ._run import Run, as_numeric
from ._runs import split_runs
from ._windows import USE_WINDOWS, Windows, cut_windows


def _targets(windows: Windows) -> np.ndarray:
    record, frames = windows.record, windows.target_frames(windows.horizon)
    width = windows.horizon * int(record.live.sum())
    mapped = record.runs[0].mapped_file
    if (
        mapped is not None
        and mapped.flags.c_contiguous
        and len(record.runs) == 1
        and not (record.has_mask or record.holed.any())
        and 1 in (windows.horizon, windows.stride)
    ):
        # These targets lie side by side in the file, which may not fit in memory.
        values = mapped[frames[0, 0] :].reshape(-1)
        rows = np.lib.stride_tricks.sliding_window_view(values, width)
        return rows[:: windows.step * record.live.size][: len(windows)]
    require_memory(
        len(windows) * width * record.dtype.itemsize,
        f"y of shape {(len(windows), width)}",
        "Take the rows from WindowTransformer and fit them without y.",
    )
    y = np.empty((len(windows), width), record.dtype)
    for part in chunks(len(y), y[0].nbytes):
        values = record.filled(frames[part].ravel())
        y[part] = arrange(values.reshape(-1, windows.horizon, *record.live.shape), record, "live")
    return y


def make_windows(
    snapshots: Any,
    *,
    length: int = 20,
    stride: int = 1,
    horizon: int = 1,
    step: int = 1,
    channel_axis: int | str | None = None,
    inputs: Any = None,
) -> tuple[Windows, np.ndarray]:
    """Cut a record into rows and targets, for any scikit-learn scorer or splitter.

    No row joins two runs, crosses a gap in time or holds a lost frame.

    Parameters
    ----------
    snapshots : array-like of shape (time, *frame), xarray or pandas object, or list
        The record. A list holds separate runs.
    length : int, default=20
        Frames in a window: the paper's n.
    stride : int, default=1
        Snapshots from one frame to the next, in a window and its target: the paper's k.
    horizon : int, default=1
        Frames to forecast: the paper's s.
    step : int, default=1
        Snapshots from the start of one window to the start of the next.
    channel_axis : int or str, default=None
        The axis or dimension of ``snapshots`` that holds channels, if any.
    inputs : list of str, default=None
        Variables, coordinates or columns that are given and not forecast: each a number for the
        run, a series, a fixed field or a changing one. ``X`` carries them, and ``y`` does not.

    Returns
    -------
    X : Windows of shape (rows, length, *frame)
        The rows, which refer to the record and do not copy it.
    y : ndarray of shape (rows, horizon * values per frame)
        The frames that follow each row, without the cells of a body or land and with
        drop-outs filled in. Of a memory map it is a read-only view where possible.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bno import make_windows
    >>> X, y = make_windows(np.zeros((100, 8, 12)), length=20, stride=2, horizon=3)
    >>> X.shape, y.shape
    ((56, 20, 8, 12), (56, 288))
    """
    sizes = {"length": length, "stride": stride, "horizon": horizon, "step": step}
    rules = {name: [integer()] for name in sizes} | {"channel_axis": CHANNEL_AXIS, "inputs": INPUTS}
    check_params("make_windows", rules, channel_axis=channel_axis, inputs=inputs, **sizes)
    if isinstance(snapshots, Windows):
        raise ValueError("These are Windows already. Use WindowTransformer to shorten them.")
    names = names_of(inputs)
    for run in split_runs(snapshots, names):
        require_inputs(run, names)
    windows = cut_windows(
        Record(read_runs(snapshots, channel_axis, inputs=names)), for_targets=True, **sizes
    )
    return windows, _targets(windows)


def _refuse_shifted_snapshots(X: Windows, y: np.ndarray) -> None:
    if y.shape == X.shape and (y.ndim > 2 or y.shape[1] > 1):
        raise ValueError(
            f"X and y have the same shape {y.shape}, as fit(u[:-1], u[1:]) on snapshots has, and "
            f"that would read a grid axis as time. {USE_WINDOWS} y holds only the frames after "
            "each window."
        )


def _read_form(X: Windows, y: np.ndarray) -> tuple[str, int]:
    """Return how ``y`` is laid out, and its horizon."""
    record, frame = X.record, X.shape[2:]
    bare = X.stride is None
    horizon = (y.shape[1] if y.ndim == len(frame) + 2 else 1) if bare else X.horizon
    shapes = {
        "live": (horizon * int(record.live.sum()),),
        "cells": (horizon * record.live.size,),
        "frames": (horizon, *frame),
    }
    if horizon * record.live.size == 1:
        shapes["vector"] = ()
    for form, shape in shapes.items():
        if y.shape[1:] == shape and horizon:
            return form, horizon
    expected = f"{(len(X), *shapes['live'])} for horizon={horizon}"
    if bare:
        expected = f"{(len(X), record.live.size)} for one frame, or (rows, horizon, *{frame})"
    raise ValueError(
        f"With frames of shape {frame}, y must have shape {expected}; got {y.shape}. If X was "
        "pooled and y was not, pool the snapshots before make_windows, or leave out the pooling "
        f"and set train_pool on the estimator.{f' {USE_WINDOWS}' if bare else ''}"
    )


def _continues_record(X: Windows, y: np.ndarray, form: str) -> bool:
    """Return whether ``y`` is what follows each row in the record."""
    record, frames = X.record, X.target_frames(X.horizon)
    if X.stride is None or (frames < 0).any():
        return False
    for rows in chunks(len(X), X.horizon * record.frame_bytes):
        values = record.filled(frames[rows].ravel(), blank=np.nan)
        own = arrange(values.reshape(-1, X.horizon, *record.live.shape), record, form)
        given = y[rows]
        if not np.array_equal(own, given):
            # A change of dtype is no change of data, nor is NaN for a drop-out.
            agree = np.isclose(own, given, rtol=1e-6, atol=0) | np.isnan(own)
            if not (agree | (np.isnan(given) & record.holed.any())).all():
                return False
    return True


def arrange(frames: np.ndarray, record: Record, form: str) -> np.ndarray:
    """Arrange (rows, steps, channels, *grid) values like a ``y``."""
    outer = record.layout.to_outer(frames)
    if form == "frames":
        return outer
    if form == "live" and record.has_mask:
        # A cell that is in a body in this run alone keeps its place, and holds 0.
        outer = outer if record.bodies is None else np.nan_to_num(outer)
        outer = outer.reshape(*outer.shape[:2], -1)
        outer = outer.compress(record.layout.to_outer(record.live).ravel(), axis=2)
    flat = outer.reshape(len(outer), math.prod(outer.shape[1:]))
    return flat.ravel() if form == "vector" and flat.shape[1] == 1 else flat


def _with_given_targets(X: Windows, y: np.ndarray, form: str, horizon: int) -> Examples:
    record, layout = X.record, X.record.layout
    order = np.argsort(X.ends, kind="stable")
    y = y if (np.diff(order) > 0).all() else y[order]
    if form == "live" and record.has_mask:
        live, y = (
            y,
            np.full((len(y), horizon, *layout.frame), np.nan, np.result_type(y, record.dtype)),
        )
        y[:, :, layout.to_outer(record.live)] = live.reshape(len(y), horizon, -1)
    channel_axis = None if layout.channel_position is None else layout.channel_position + 1
    if np.isinf(y).any() or np.isnan(y.reshape(len(y) * horizon, -1)).all(1).any():
        raise ValueError(
            "Input y contains infinity, or a frame that is all NaN. Drop those rows, or take X "
            "and y from make_windows."
        )
    joined = Record([*record.runs, Run(y.reshape(-1, *layout.frame), channel_axis)])
    targets = np.arange(len(record), len(joined)).reshape(-1, horizon)
    return Examples(joined, X.frames()[order], targets, horizon, continuous=False)


def read_examples(X: Windows, y: Any, leads: int = 1) -> tuple[Examples, str]:
    """Return the rows that have targets, to ``leads`` where known, and the form of y."""
    form = "live"
    if y is None and X.stride is None:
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
        if X.stride is None:
            _refuse_shifted_snapshots(X, y)
        form, horizon = _read_form(X, y)
        if not _continues_record(X, y, form):
            return _with_given_targets(X, y, form, horizon), form

    X = X.with_targets()
    X = X[np.argsort(X.ends)]
    inputs, targets = X.frames(), X.target_frames(max(leads, X.horizon) + X.horizon - 1)
    given = np.zeros(len(X.record) + 1, bool)
    given[inputs] = given[targets[:, : X.horizon]] = True
    targets = np.where(np.logical_and.accumulate(given[targets], 1), targets, -1)
    return Examples(X.record, inputs, targets, X.horizon, True, X.stride or 1), form
