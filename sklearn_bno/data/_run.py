"""One run of snapshots, read a few frames at a time from wherever it lives."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from .. import _memory
from ._axis import Axis
from ._labels import Labelled, Labels
from ._layout import Layout
from ._missing import check_values
from ._reordered import Reordered
from ._storage import by_reference, read_frames
from ._timeline import Timeline
from ._unwrap import ramps, time_dimension, times_of, unwrap

_FEW_CHANNELS = 3
_CHANNEL_DIMS = {"variable", "variables", "var", "channel", "channels", "component", "field"}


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


def last_frames(snapshots: Any, count: int) -> Any:
    """Return the end of any kind of record, without reading the rest."""
    if isinstance(snapshots, xr.DataArray | xr.Dataset):
        return snapshots.isel({time_dimension(snapshots): slice(-count, None)})
    if isinstance(snapshots, pd.DataFrame | pd.Series):
        end = snapshots.iloc[-count:]
        # A sensor that is down keeps a value from earlier.
        return snapshots if end.isna().any(axis=None) else end
    snapshots = snapshots if hasattr(snapshots, "shape") else np.asarray(snapshots)
    return snapshots[max(0, snapshots.shape[0] - count) :] if len(snapshots.shape) else snapshots


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return float32 where that holds every value exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _declared_fills(field: Any) -> np.ndarray:
    """Return the values that a field's attributes mark as missing."""
    attrs = getattr(field, "attrs", {})
    values = (np.ravel(attrs[name]) for name in ("_FillValue", "missing_value") if name in attrs)
    fills = np.concatenate([[], *(value for value in values if value.dtype.kind in "iuf")])
    # An attribute is often wider than its field, which holds it rounded.
    return fills.astype(field.dtype) if len(fills) and field.dtype.kind == "f" else fills


def channel_axis_in(snapshots: Any, position: int | None, dim: str | None) -> int | str | None:
    """Return the ``channel_axis`` that finds channels where an earlier run had them."""
    if position is None or isinstance(snapshots, xr.Dataset):
        return None
    return dim if isinstance(snapshots, xr.DataArray) and dim in snapshots.dims else position + 1


def _describe(frame: tuple[int, ...], position: int | None, labels: Labels | None) -> Layout:
    """Return the layout of frames whose channels, if any, are at ``position``."""
    n_channels = 1 if position is None else frame[position]
    if labels is None:
        axes = [Axis(size) for at, size in enumerate(frame) if at != position]
        return Layout(tuple(axes), n_channels, position)
    is_table, axes = labels.kind is pd.DataFrame, []
    channel_dim, names = None, [*map(str, labels.fields)] if labels.kind is xr.Dataset else None
    for at, (dim, size) in enumerate(zip(labels.dims, frame, strict=False)):
        along = labels.names_along(dim) if is_table or at == position else None
        texts = None if along is None else [*map(str, along)]
        if at == position:
            channel_dim, names = str(dim), texts
        else:
            axes.append(
                Axis(size, names=texts) if is_table else Axis.along(size, dim, labels.static)
            )
    units = [str(attrs.get("units", "")) or None for _, attrs in labels.fields.values()]
    units *= n_channels // len(units)
    return Layout(tuple(axes), n_channels, position, channel_dim, names, is_table, units)


class Input(NamedTuple):
    """A number or a field, for each frame of a run if it is ``in_time``, and else once."""

    values: "np.ndarray | Run"
    in_time: bool
    units: str | None

    def at(self, frames: np.ndarray) -> np.ndarray:
        """Return its (frames,) or (frames, *grid) values."""
        frames = frames if self.in_time else np.zeros_like(frames)
        return (
            self.values.read(frames)[:, 0] if isinstance(self.values, Run) else self.values[frames]
        )


class Run:
    """Snapshots at successive times.

    With ``thin``, a short last axis is known to belong to the grid.

    Attributes
    ----------
    layout : Layout
    dtype : dtype
        Float32 or float64.
    labels : Labels or None
    times : pandas.Index or None
    inputs : dict of Input
    """

    def __init__(
        self, data: Any, channel_axis: int | str | None = None, *, thin: bool = False
    ) -> None:
        fields = [data]
        self.times, self._time_units = times_of(data)
        self.labels: Labels | None = None
        self.inputs: dict[Hashable, Input] = {}
        if isinstance(data, Labelled):
            fields, self.labels = unwrap(data)
        self._fills = [_declared_fills(field) for field in fields]
        fields = [as_numeric(field) for field in fields]
        shape = tuple(fields[0].shape)
        if not shape or not shape[0]:
            raise ValueError(f"Expected snapshots with time first, got 0 samples (shape={shape}).")
        if 0 in shape:
            raise ValueError(
                f"Found a record with 0 feature(s) (shape={shape}) while a minimum of 1 is "
                "required. Every grid axis needs at least one cell."
            )
        frame = (*shape[1:], len(fields)) if self._stacked else shape[1:]
        self.layout = _describe(frame, self._find_channels(frame, channel_axis, thin), self.labels)
        self.dtype = working_dtype(np.result_type(*(field.dtype for field in fields)))
        small = shape[0] * self.frame_bytes <= _memory.RESIDENT_BYTES
        self._fields = [self._resident(field) if small else field for field in fields]
        if self.labels is None and len(shape) == 2 and shape[1] > 1 and not thin:
            self._refuse_clock()

    def _refuse_clock(self) -> None:
        clocks = ramps(read_frames(self._fields[0], np.arange(min(len(self), 32)), self.dtype))
        if clocks[0] and clocks.sum() == 1:
            raise ValueError(
                "The first column counts up evenly, so it is time and no sensor. Leave it out, "
                "with u[:, 1:]."
            )

    def _resident(self, field: Any) -> np.ndarray:
        """Load a small field, since each read from a file has a high fixed cost."""
        if isinstance(field, np.ndarray):
            return field
        if isinstance(field, xr.Variable):
            return field.to_numpy()
        if isinstance(field, Reordered):
            return np.ascontiguousarray(field[:])
        parts = _memory.chunks(field.shape[0], self.frame_bytes)
        return np.concatenate(
            [read_frames(field, np.arange(part.start, part.stop), self.dtype) for part in parts]
        )

    @functools.cached_property
    def _readable(self) -> list[Any]:
        """The fields, with a copy in place of each one on disk whose frames are scattered."""
        return [
            f.quick_to_read(self.dtype) if isinstance(f, Reordered) else f for f in self._fields
        ]

    def _find_channels(
        self, frame: tuple[int, ...], channel_axis: int | str | None, thin: bool
    ) -> int | None:
        ndim = len(frame) + 1
        if self._stacked:
            if channel_axis is not None:
                raise ValueError("A Dataset's fields are its channels. Leave out channel_axis.")
            return ndim - 2
        if channel_axis is None:
            for at, dim in enumerate(self.labels.dims if self.labels else ()):
                if (
                    self.labels
                    and self.labels.kind is xr.DataArray
                    and str(dim).lower() in _CHANNEL_DIMS
                ):
                    return at
            if ndim >= 4 and frame[-1] <= _FEW_CHANNELS and not thin:
                raise ValueError(
                    f"Frames of shape {frame} end in an axis that may be channels or a thin "
                    "grid. Pass channel_axis=-1 for channels (to make_windows or a transformer); "
                    "for a thin grid, move that axis forward."
                )
            return None
        order: tuple[Hashable, ...] = tuple(range(ndim))
        time: Hashable = 0
        if self.labels is not None:
            order, time = next(iter(self.labels.fields.values()))[0], self.labels.time
        dim = channel_axis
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
        state = vars(self) | {"_fields": [by_reference(field) for field in self._fields]}
        state.pop("_readable", None)
        return state

    @property
    def _stacked(self) -> bool:
        return self.labels is not None and self.labels.kind is xr.Dataset

    @property
    def frame_bytes(self) -> int:
        """The size of one frame in memory."""
        return math.prod(self.layout.shape) * self.dtype.itemsize

    @functools.cached_property
    def timeline(self) -> Timeline | None:
        """The step, gaps and continuation of the times, if there are any."""
        return None if self.times is None else Timeline(self.times, self._time_units)

    @property
    def grid_dims(self) -> list[Hashable]:
        """The dimensions of the grid axes; none if the run is not labelled."""
        dims = self.labels.dims if self.labels else ()
        return [dim for at, dim in enumerate(dims) if at != self.layout.channel_position]

    @property
    def mapped_file(self) -> np.memmap | None:
        """The memory map that holds the run as it is read, if there is one."""
        field = self._fields[0]
        return field if isinstance(field, np.memmap) and field.dtype == self.dtype else None

    def read(self, frames: np.ndarray) -> np.ndarray:
        """Return (frames, channels, *grid) values. They may be the caller's own memory."""
        fields = [read_frames(field, frames, self.dtype) for field in self._readable]
        for at, fills in enumerate(self._fills):
            if len(fills):
                absent = np.isin(fields[at], fills.astype(self.dtype))
                fields[at] = np.where(absent, self.dtype.type(np.nan), fields[at])
        return np.stack(fields, 1) if self._stacked else self.layout.to_inner(fields[0])

    def regridded(
        self,
        grid: tuple[int, ...],
        resize: Callable[[np.ndarray], np.ndarray],
        labels: Labels | None,
    ) -> "Run":
        """Return the run on another grid; ``resize`` maps (frames, channels, *grid) values."""
        run = Run.__new__(Run)
        vars(run).update(vars(self), labels=labels, _fills=[])
        vars(run).pop("_readable", None)
        sizes, position = list(grid), self.layout.channel_position
        if position is not None:
            position = len(grid) if position == len(self.layout.grid) else min(position, len(grid))
            sizes.insert(position, self.layout.n_channels)
        run.layout = _describe(tuple(sizes), position, labels)
        values = _memory.allocate((len(self), *sizes), self.dtype)
        for part in _memory.chunks(len(self), 4 * max(self.frame_bytes, run.frame_bytes)):
            source = self.read(np.arange(part.start, part.stop))
            check_values(source, part.start)
            values[part] = run.layout.to_outer(resize(source))
        run._fields = list(np.moveaxis(values, -1, 0)) if self._stacked else [values]
        run.inputs = {
            name: given._replace(values=given.values.regridded(grid, resize, None))
            if isinstance(given.values, Run)
            else given
            for name, given in self.inputs.items()
        }
        return run

    def to_snapshots(self) -> Any:
        """Return a run that is in memory as the kind of object that it came from."""
        if self.labels is None:
            return self._fields[0]
        return self.labels.with_series(self.labels.wrap(self._fields, self.times))

    def values_of(self, snapshots: Any) -> np.ndarray:
        """Return the (time, channels, *grid) values of snapshots laid out like this run."""
        channels = channel_axis_in(snapshots, self.layout.channel_position, self.layout.channel_dim)
        other = Run(snapshots, channels, thin=True)
        values = self.layout.align(other.layout).apply(other.read(np.arange(len(other))))
        return values.reshape(len(other), *self.layout.shape)

    def label(self, frames: np.ndarray, times: pd.Index | None) -> Any:
        """Label (time, *frame) or (rows, steps, *frame) values like this run."""
        if self.labels is None:
            return frames
        fields = list(np.moveaxis(frames, -1, 0)) if self._stacked else [frames]
        by_row = frames.ndim > len(self.layout.frame) + 1
        return (self.labels.wrap_rows if by_row else self.labels.wrap)(fields, times)
