"""One run of snapshots, read a few frames at a time from wherever it lives."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from .. import _memory
from ._labels import Labelled, Labels, unwrap
from ._storage import by_reference, read_frames
from ._timeline import Timeline

_FEW_CHANNELS = 3


def as_numeric(data: Any, name: str = "The record") -> Any:
    """Return real numbers with a NumPy dtype and indexing, without reading a file."""
    if scipy.sparse.issparse(data):
        raise TypeError(f"{name} is sparse, and dense data is required. Use .toarray().")
    if hasattr(data, "detach"):
        tensor = data.detach().cpu()
        data = (tensor.float() if tensor.element_size() < 4 else tensor).numpy()
    lazy = isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "__getitem__")
    if not lazy or isinstance(data, np.matrix) or data.dtype == object:
        data = np.asarray(data)
    if data.dtype == object:
        data = data.astype(np.float64)
    if data.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported. {name} must be real: stack its real and imaginary "
            "parts as channels."
        )
    if data.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, got dtype {data.dtype}. Convert it first.")
    return data


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return float32 where that holds every value exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def channel_axis_in(snapshots: Any, position: int | None, dim: str | None) -> int | str | None:
    """Return the ``channel_axis`` that finds channels where an earlier run had them."""
    if position is None or isinstance(snapshots, xr.Dataset):
        return None
    return dim if isinstance(snapshots, xr.DataArray) and dim in snapshots.dims else position + 1


class Run:
    """Snapshots at successive times.

    Users see frames of shape ``frame``, with any channel axis where they put it.
    Inside the package a frame is always ``(channels, *grid)``. With ``thin``, a short
    last axis is known to belong to the grid.

    Attributes
    ----------
    frame : tuple of int
    channel_position : int or None
        The channel axis within ``frame``.
    dtype : dtype
        Float32 or float64.
    labels : Labels or None
    timeline : Timeline or None
    """

    def __init__(
        self, data: Any, channel_axis: int | str | None = None, *, thin: bool = False
    ) -> None:
        fields, times = [data], None
        self.labels: Labels | None = None
        if isinstance(data, Labelled):
            fields, self.labels, times = unwrap(data)
        fields = [as_numeric(field) for field in fields]
        shape = tuple(fields[0].shape)
        if not shape or not shape[0]:
            raise ValueError(f"Expected snapshots with time first, got 0 samples (shape={shape}).")
        if 0 in shape:
            raise ValueError(
                f"Found a record with 0 feature(s) (shape={shape}) while a minimum of 1 is "
                "required. Every grid axis needs at least one cell."
            )
        self.frame = (*shape[1:], len(fields)) if self._stacked else shape[1:]
        self.channel_position = self._find_channels(channel_axis, thin)
        self.dtype = working_dtype(np.result_type(*(field.dtype for field in fields)))
        self.timeline = None if times is None else Timeline(times)
        small = shape[0] * self.frame_bytes <= _memory.RESIDENT_BYTES
        self._fields = [self._resident(field) if small else field for field in fields]

    def _resident(self, field: Any) -> np.ndarray:
        """Load a small field, since each read from a file has a high fixed cost."""
        if isinstance(field, np.ndarray):
            return field
        if isinstance(field, xr.Variable):
            return field.to_numpy()
        parts = _memory.chunks(field.shape[0], self.frame_bytes)
        return np.concatenate(
            [read_frames(field, np.arange(part.start, part.stop), self.dtype) for part in parts]
        )

    def _find_channels(self, channel_axis: int | str | None, thin: bool) -> int | None:
        ndim = len(self.frame) + 1
        if self._stacked:
            if channel_axis is not None:
                raise ValueError("A Dataset's fields are its channels. Leave out channel_axis.")
            return ndim - 2
        if channel_axis is None:
            if ndim >= 4 and self.frame[-1] <= _FEW_CHANNELS and not thin:
                raise ValueError(
                    f"Frames of shape {self.frame} end in an axis that may be channels or a thin "
                    "grid. Pass channel_axis=-1 for channels (to make_windows or a transformer); "
                    "for a thin grid, move that axis forward."
                )
            return None
        order: tuple[Hashable, ...] = tuple(range(ndim))
        time: Hashable = 0
        if self.labels is not None:
            order, time = next(iter(self.labels.fields.values()))[0], self.labels.time
        dim: Hashable = channel_axis
        if not isinstance(channel_axis, str):
            dim = order[channel_axis] if -ndim <= channel_axis < ndim else time
        others = [name for name in order if name != time]
        if dim not in others:
            raise ValueError(
                f"channel_axis={channel_axis!r} must be an axis of the record other than time. "
                f"Choose one of {others}."
            )
        return others.index(dim)

    def __len__(self) -> int:
        return self._fields[0].shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fields": [by_reference(field) for field in self._fields]}

    @property
    def _stacked(self) -> bool:
        return self.labels is not None and self.labels.kind is xr.Dataset

    @property
    def frame_bytes(self) -> int:
        """The size of one frame in memory."""
        return math.prod(self.frame) * self.dtype.itemsize

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape of one channel of a frame."""
        return tuple(n for axis, n in enumerate(self.frame) if axis != self.channel_position)

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return 1 if self.channel_position is None else self.frame[self.channel_position]

    @property
    def grid_dims(self) -> tuple[Hashable, ...] | None:
        """The names of the grid axes, if the run is labelled."""
        if self.labels is None:
            return None
        return tuple(d for axis, d in enumerate(self.labels.dims) if axis != self.channel_position)

    @property
    def channel_dim(self) -> str | None:
        """The name of the dimension that holds the channels, if there is one."""
        if self.labels is None or self.channel_position is None or self._stacked:
            return None
        return str(self.labels.dims[self.channel_position])

    @property
    def channel_names(self) -> list[str] | None:
        """The names of the channels, if they have any."""
        if self.labels is None or self.channel_position is None:
            return None
        if self._stacked:
            return [str(name) for name in self.labels.fields]
        names = self.labels.names_along(self.labels.dims[self.channel_position])
        return None if names is None else [str(name) for name in names]

    @property
    def is_table(self) -> bool:
        """Whether cells are sensors, whose neighbours say nothing about them."""
        return self.labels is not None and self.labels.kind is pd.DataFrame

    @property
    def mapped_file(self) -> np.memmap | None:
        """The memory map that holds the run as it is read, if there is one."""
        field = self._fields[0]
        return field if isinstance(field, np.memmap) and field.dtype == self.dtype else None

    def read(self, frames: np.ndarray) -> np.ndarray:
        """Return (frames, channels, *grid) values. They may be the caller's own memory."""
        fields = [read_frames(field, frames, self.dtype) for field in self._fields]
        return np.stack(fields, 1) if self._stacked else self.to_inner(fields[0])

    def to_inner(self, values: np.ndarray) -> np.ndarray:
        """View (..., *frame) values as (..., channels, *grid)."""
        first = values.ndim - len(self.frame)
        if self.channel_position is None:
            return np.expand_dims(values, first)
        return np.moveaxis(values, first + self.channel_position, first)

    def to_outer(self, values: np.ndarray) -> np.ndarray:
        """View (..., channels, *grid) values as (..., *frame)."""
        first = values.ndim - len(self.grid) - 1
        if self.channel_position is None:
            return values.squeeze(first)
        return np.moveaxis(values, first, first + self.channel_position)

    def regridded(
        self,
        grid: tuple[int, ...],
        resize: Callable[[np.ndarray], np.ndarray],
        labels: Labels | None,
    ) -> "Run":
        """Return the run on another grid; ``resize`` maps (frames, channels, *grid) values."""
        run = Run.__new__(Run)
        vars(run).update(vars(self), labels=labels)
        sizes = list(grid)
        if self.channel_position is not None:
            last = self.channel_position == len(self.grid)
            run.channel_position = len(grid) if last else min(self.channel_position, len(grid))
            sizes.insert(run.channel_position, self.n_channels)
        run.frame = tuple(sizes)
        values = _memory.allocate((len(self), *run.frame), self.dtype)
        for part in _memory.chunks(len(self), 4 * max(self.frame_bytes, run.frame_bytes)):
            values[part] = run.to_outer(resize(self.read(np.arange(part.start, part.stop))))
        run._fields = list(np.moveaxis(values, -1, 0)) if self._stacked else [values]
        return run

    def to_snapshots(self) -> Any:
        """Return a run that is in memory as the kind of object that it came from."""
        if self.labels is None:
            return self._fields[0]
        return self.labels.wrap(self._fields, self.timeline and self.timeline.times)

    def label(self, frames: np.ndarray, times: pd.Index | None) -> Any:
        """Label (time, *frame) or (rows, steps, *frame) values like this run."""
        if self.labels is None:
            return frames
        fields = list(np.moveaxis(frames, -1, 0)) if self._stacked else [frames]
        by_row = frames.ndim > len(self.frame) + 1
        return (self.labels.wrap_rows if by_row else self.labels.wrap)(fields, times)
