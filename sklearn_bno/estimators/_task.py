"""What a model was fitted to do, and the check that later input asks the same."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..preprocessing._record import Record, read_runs, same_step
from ..preprocessing._run import Run
from ..preprocessing._windows import Windows, cut_windows
from ._examples import BareWindows


def _extents(run: Run) -> list[list[float] | None] | None:
    """Return the first edge, last edge and outer cell size along each labelled axis."""
    if run.labels is None or run.is_table:
        return None
    extents: list[list[float] | None] = []
    for dim in run.grid_dims or ():
        centres = run.labels.names_along(dim)
        if centres is None or centres.dtype.kind not in "iuf" or len(centres) < 2:
            extents.append(None)
            continue
        centres = centres.astype(np.float64)
        first, last = centres[1] - centres[0], centres[-1] - centres[-2]
        edges = centres[0] - first / 2, centres[-1] + last / 2, max(abs(first), abs(last))
        extents.append([float(value) for value in edges])
    return extents


def _order(fitted: list[str] | None, given: list[str] | None, what: str) -> list[int] | None:
    """Return where each fitted name stands among the given ones, if that has changed."""
    if fitted is None or given is None or fitted == given:
        return None
    if sorted(fitted) != sorted(given):
        raise ValueError(
            f"The model was fitted with the {what} {fitted}, and X has {given}. Select or "
            "rename them to match."
        )
    return [given.index(name) for name in fitted]


@dataclass(frozen=True)
class Task:
    """The windows that a model was fitted on, described in built-in values."""

    length: int
    stride: int | None
    horizon: int
    y_layout: str
    grid: tuple[int, ...]
    n_channels: int
    channel_position: int | None
    channel_dim: str | None
    channel_names: list[str] | None
    grid_dims: list[str] | None
    extents: list[list[float] | None] | None
    sensors: list[str] | None
    time_step: float | None
    time_unit: str

    @classmethod
    def of(cls, X: Windows, horizon: int = 1, y_layout: str = "live") -> Self:
        """Describe windows."""
        run = X.record.layout
        timeline = next((r.timeline for r in X.record.runs if r.timeline), None)
        columns = None if run.labels is None else run.labels.columns
        return cls(
            length=X.length,
            stride=None if isinstance(X, BareWindows) else X.stride,
            horizon=horizon,
            y_layout=y_layout,
            grid=run.grid,
            n_channels=run.n_channels,
            channel_position=run.channel_position,
            channel_dim=run.channel_dim,
            channel_names=run.channel_names,
            grid_dims=None if run.grid_dims is None or run.is_table else [*map(str, run.grid_dims)],
            extents=_extents(run),
            sensors=None if columns is None or not run.grid else [*map(str, columns)],
            time_step=timeline.step if timeline else None,
            time_unit=timeline.unit if timeline else "",
        )

    @property
    def frame_ndim(self) -> int:
        """The number of axes of a frame as the user holds it."""
        return len(self.grid) + (self.channel_position is not None)

    def cut(self, snapshots: Any, length: int | None = None) -> Windows:
        """Return the windows of a record, read and cut as the fitted ones were."""
        record = Record(read_runs(snapshots, fitted=(self.channel_position, self.channel_dim)))
        sizes = {"length": length or self.length, "stride": self.stride or 1, "step": 1}
        return cut_windows(record, horizon=self.horizon, for_targets=False, **sizes)

    def align(self, X: Windows, owner: str) -> "Alignment":
        """Check that windows pose this task, and return how to order their values."""
        given = Task.of(X)
        if given.length != self.length:
            raise ValueError(
                f"X has {given.length} features, but {owner} is expecting {self.length} features "
                f"as input: windows of {self.length} frames. Cut them with length={self.length}."
            )
        if (len(given.grid), given.n_channels) != (len(self.grid), self.n_channels):
            raise ValueError(
                f"The model was fitted on {self.n_channels} channel(s) on the grid {self.grid}, "
                f"and X has {given.n_channels} on {given.grid}. Give windows of shape (rows, "
                "length, *frame) with the same axes and the same channel_axis."
            )
        self.check_time(given)
        axes = _order(self.grid_dims, given.grid_dims, "dimensions")
        self._check_domain(given, axes or list(range(len(self.grid))))
        return Alignment(
            _order(self.channel_names, given.channel_names, "channels"),
            axes,
            _order(self.sensors, given.sensors, "columns"),
        )

    def check_time(self, given: "Task") -> None:
        """Check that another task has the same stride and time step."""
        if None not in (self.stride, given.stride) and self.stride != given.stride:
            raise ValueError(
                f"The model was fitted with stride={self.stride}, and X has stride={given.stride}. "
                "Cut the windows with the fitted stride, or fit again."
            )
        unit, step = self.time_unit, self.time_step
        other = given.time_step if unit == given.time_unit else None
        if step and other and not same_step(step, other):
            raise ValueError(
                f"The model was fitted at a time step of {step:g}{unit}, and X has "
                f"{other:g}{unit}. Resample X to that step, or fit again."
            )

    def _check_domain(self, given: "Task", axes: list[int]) -> None:
        if not (self.extents and given.extents and self.grid_dims):
            return
        for dim, fitted, axis in zip(self.grid_dims, self.extents, axes, strict=True):
            other = given.extents[axis]
            if fitted is None or other is None:
                continue
            # Point samples and cell centres of one domain differ by up to half a cell.
            slack = 0.55 * max(fitted[2], other[2])
            if max(abs(fitted[0] - other[0]), abs(fitted[1] - other[1])) > slack:
                raise ValueError(
                    f"X covers another domain: {dim!r} runs from {other[0]:g} to {other[1]:g}, and "
                    f"ran from {fitted[0]:g} to {fitted[1]:g} in fit. Select the same region. A "
                    "splitter cuts the first axis, so put time first or use make_windows."
                )


@dataclass(frozen=True)
class Alignment:
    """The reordering of labelled channels, axes and sensors into their fitted order."""

    channels: list[int] | None = None
    axes: list[int] | None = None
    sensors: list[int] | None = None

    def apply(self, frames: np.ndarray) -> np.ndarray:
        """Reorder (count, channels, *grid) values."""
        if self.channels is not None:
            frames = frames[:, self.channels]
        if self.axes is not None:
            frames = frames.transpose(0, 1, *(2 + axis for axis in self.axes))
        return frames if self.sensors is None else frames[..., self.sensors]

    def undo(self, frames: np.ndarray) -> np.ndarray:
        """Restore the order that :meth:`apply` changed."""
        orders = (self.channels, self.axes, self.sensors)
        return Alignment(*(order and np.argsort(order).tolist() for order in orders)).apply(frames)


AS_FITTED = Alignment()
