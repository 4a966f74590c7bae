"""Windows: a record and an index that together act as an array of rows."""

import math
import uuid
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from .._memory import chunks, require_memory
from ._axis import order_of
from ._labels import Labels
from ._origin import Origin
from ._record import Record
from ._run import Run, as_numeric
from ._runs import is_list_of_runs

WINDOW_DEFAULTS = {"length": 20, "stride": 1, "horizon": 1, "step": 1}
USE_WINDOWS = (
    "For a record of snapshots, put WindowTransformer before the estimator in a pipeline, or "
    "call make_windows."
)


class Family(NamedTuple):
    """Rows that were cut together: a mark that survives copying and pooling, and their ends."""

    mark: str
    ends: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """Lazy rows of shape ``(length, *frame)`` over a record.

    Get them from :func:`make_windows` or :class:`WindowTransformer`. Selecting rows
    gives ``Windows`` over the same record, so splitting and pickling never copy a
    frame once for each window. Any other indexing, or ``numpy.asarray``, gives an
    array, with drop-outs filled in and NaN in a body or on land.

    Parameters
    ----------
    record : Record
        The snapshots, which are not copied.
    ends : ndarray of int
        The frame on which each row ends.
    length : int
        Frames in a row.
    stride : int or None
        Snapshots from one frame of a row to the next. The rows of an array do not tell.
    horizon : int
        Frames after each row that are its target.
    step : int
        Snapshots from one row to the next, as the rows were made.
    family : Family or None
        All the rows that were made together, of which these may be a selection.
    lags : list of str or None
        The columns of a table that held the rows.
    origin : Origin or None
        The mesh that the record was interpolated from.
    plan : mapping or None
        Inputs for the snapshots after each row, in place of the record's.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bno import make_windows
    >>> X, _ = make_windows(np.arange(10.0), length=3, stride=2)
    >>> X.shape
    (4, 3)
    >>> np.asarray(X[2:])
    array([[2., 4., 6.],
           [3., 5., 7.]])
    """

    record: Record
    ends: np.ndarray
    length: int
    stride: int | None
    horizon: int
    step: int = 1
    family: Family | None = None
    lags: list[str] | None = None
    origin: Origin | None = None
    plan: Mapping[Hashable, np.ndarray] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """``(rows, length, *frame)``."""
        return (len(self.ends), self.length, *self.record.layout.frame)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        """Float32 or float64."""
        return self.record.dtype

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return self.record.layout.n_channels

    @property
    def labels(self) -> Labels | None:
        """The names, coordinates and attributes of a labelled record."""
        return self.record.runs[0].labels

    @property
    def groups(self) -> np.ndarray:
        """The run of each row, for ``GroupKFold`` and ``LeaveOneGroupOut``."""
        return self.record.run_of(self.ends)

    def frames(self) -> np.ndarray:
        """Return the (rows, length) numbers of each row's frames in the record."""
        return self.ends[:, None] + (self.stride or 1) * np.arange(1 - self.length, 1)

    def target_frames(self, steps: int) -> np.ndarray:
        """Return the (rows, steps) numbers of the following frames; -1 once they stop."""
        record = self.record
        frames = self.ends[:, None] + (self.stride or 1) * np.arange(1, steps + 1)
        inside = np.minimum(frames, len(record) - 1)
        present = (frames == inside) & ~record.lost[inside]
        present &= record.segments[inside] == record.segments[self.ends, None]
        return np.where(np.logical_and.accumulate(present, 1), frames, -1)

    def intact_lengths(self) -> np.ndarray:
        """Return how many of each row's last frames are there, with no gap or lost frame."""
        frames, record = self.frames()[:, ::-1], self.record
        inside = frames.clip(0)
        there = (
            (frames >= 0)
            & ~record.lost[inside]
            & (record.segments[inside] == record.segments[self.ends, None])
        )
        return np.logical_and.accumulate(there, 1).sum(1)

    def with_targets(self) -> "Windows":
        """Return the rows whose ``horizon`` following frames are all in the record."""
        return self[self.target_frames(self.horizon)[:, -1] >= 0]

    def following_times(self, steps: int) -> pd.Index | None:
        """Return the times of ``steps`` frames after each row, row by row."""
        return self.record.times_after(self.ends, (self.stride or 1) * np.arange(1, steps + 1))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) and key else (key,)
        if rows is Ellipsis and rest:
            return np.asarray(self)[key]
        ends = self.ends[rows]
        selected = replace(self, ends=np.ravel(ends))
        whole = all(
            part is Ellipsis or (isinstance(part, slice) and part == slice(None)) for part in rest
        )
        if np.ndim(ends) == 1 and whole:
            return selected
        if np.ndim(ends) == 0:
            return np.asarray(selected)[0][tuple(rest)]
        places = (
            slice(None) if isinstance(rows, slice) else np.arange(ends.size).reshape(ends.shape)
        )
        return np.asarray(selected)[(places, *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        require_memory(
            math.prod(self.shape) * self.dtype.itemsize,
            f"An array of windows of shape {self.shape}",
            "Select fewer rows, or pass the Windows themselves.",
        )
        values = np.empty(self.shape, dtype or self.dtype)
        layout, frames = self.record.layout, self.frames()
        for rows in chunks(len(self), self.length * self.record.frame_bytes):
            part = self.record.filled(frames[rows].ravel(), blank=np.nan)
            values[rows] = layout.to_outer(part).reshape(-1, *self.shape[1:])
        return values

    def __sizeof__(self) -> int:
        # joblib sends an argument to Dask workers once, not with each task, if it is large.
        return self.ends.nbytes + len(self.record) * self.record.frame_bytes

    def __repr__(self) -> str:
        return f"Windows(shape={self.shape}, stride={self.stride}, horizon={self.horizon})"


def cut_windows(
    record: Record, *, length: int, stride: int, horizon: int, step: int, for_targets: bool
) -> Windows:
    """Return every intact window of a record, ``step`` apart in each unbroken stretch.

    With ``for_targets`` the windows count from the first frame and all have targets.
    Otherwise they count back from the last frame.
    """
    length, stride, horizon, step = int(length), int(stride), int(horizon), int(step)
    span = (length - 1) * stride
    needed = span + 1 + for_targets * horizon * stride
    edges = np.flatnonzero(np.diff(record.segments, prepend=-1, append=-1))
    longest = int(np.diff(edges).max())
    if needed <= longest:
        stretches = [np.arange(a + span, b) for a, b in pairwise(edges)]
        ends = np.concatenate(
            [ends[::step] if for_targets else ends[::-step][::-1] for ends in stretches]
        )
        windows = Windows(record, ends, length, stride, horizon, step)
        if record.lost.any():
            windows = windows[~record.lost[windows.frames()].any(1)]
        windows = windows.with_targets() if for_targets else windows
        if len(windows):
            return replace(windows, family=Family(uuid.uuid4().hex, windows.ends))
    found = f"{longest} (n_samples={len(record)})"
    if len(edges) > 2 or record.lost.any():
        found = f"at most {longest} between its gaps, and {record.lost.sum()} lost (NaN) frames"
    raise ValueError(
        f"Too few snapshots: length={length} and stride={stride}"
        f"{f' with horizon={horizon}' if for_targets else ''} need {needed} in a row, and the "
        f"record has {found}. Shorten the window or give a longer record, with time first."
    )


def as_windows(
    X: Any, channel_position: int | None = None, lags: list[str] | None = None
) -> Windows:
    """Return ``X``, or a bare (rows, length, *frame) array as ``Windows``.

    The columns of a table are put in the order of ``lags``.
    """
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
    columns = [*map(str, X.columns)] if isinstance(X, pd.DataFrame) else None
    if order := order_of(lags, columns, "columns", ("the model", "X")):
        X, columns = X.iloc[:, order], lags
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
    return Windows(
        record, np.arange(length - 1, len(record), length), length, None, 1, lags=columns
    )
