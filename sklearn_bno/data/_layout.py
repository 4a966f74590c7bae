"""What a frame is, and how a frame that is labelled in another order is brought into line."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ._axis import Axis, order_of
from ._units import check_units


@dataclass(frozen=True)
class Alignment:
    """A reordering of channels, then of grid axes, then of the cells along each axis."""

    channels: list[int] | None = None
    axes: list[int] | None = None
    cells: tuple[list[int] | None, ...] = ()

    @property
    def is_identity(self) -> bool:
        """Whether it moves nothing."""
        return not any((self.channels, self.axes, *self.cells))

    def grid_of(self, layout: "Layout") -> tuple[int, ...]:
        """Return a layout's grid once it is reordered."""
        return layout.grid if self.axes is None else tuple(layout.grid[axis] for axis in self.axes)

    def apply(self, frames: np.ndarray) -> np.ndarray:
        """Reorder (count, channels, *grid) values."""
        if self.channels is not None:
            frames = frames[:, self.channels]
        if self.axes is not None:
            frames = frames.transpose(0, 1, *(2 + axis for axis in self.axes))
        for axis, order in enumerate(self.cells, start=2):
            frames = frames if order is None else frames.take(order, axis)
        return frames

    def undo(self, frames: np.ndarray) -> np.ndarray:
        """Restore the order that :meth:`apply` changed."""
        channels, axes, *cells = (
            order and np.argsort(order).tolist()
            for order in (self.channels, self.axes, *self.cells)
        )
        return Alignment(channels, axes).apply(Alignment(cells=tuple(cells)).apply(frames))


AS_IT_IS = Alignment()


@dataclass(frozen=True)
class Layout:
    """The shape and the labels of a frame, in built-in values.

    Users see frames of shape ``frame``, with any channel axis where they put it.
    Inside the package a frame is always ``(channels, *grid)``.

    Attributes
    ----------
    axes : tuple of Axis
        One for each axis of the grid.
    n_channels : int
    channel_position : int or None
        The channel axis within ``frame``.
    channel_dim : str or None
        The dimension that holds the channels. A Dataset's fields have none.
    channel_names : list of str or None
    is_table : bool
        Whether the record is a DataFrame.
    units : list or None
        Those of each channel, where they are known.
    """

    axes: tuple[Axis, ...]
    n_channels: int = 1
    channel_position: int | None = None
    channel_dim: str | None = None
    channel_names: list[str] | None = None
    is_table: bool = False
    units: list[str | None] | None = None

    @classmethod
    def from_plain(cls, values: dict[str, Any]) -> Self:
        """Take back the result of :meth:`plain`."""
        return replace(cls(**values), axes=tuple(Axis(**axis) for axis in values["axes"]))

    def plain(self) -> dict[str, Any]:
        """Return the layout as a dict."""
        return vars(self) | {"axes": [dict(vars(axis)) for axis in self.axes]}

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape of one channel of a frame."""
        return tuple(axis.size for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """``(channels, *grid)``."""
        return (self.n_channels, *self.grid)

    @property
    def frame(self) -> tuple[int, ...]:
        """The shape of a frame as the user holds it."""
        grid, at = self.grid, self.channel_position
        return grid if at is None else (*grid[:at], self.n_channels, *grid[at:])

    @property
    def channels(self) -> list[Any]:
        """The channels' names, or else their numbers."""
        return list(self.channel_names or range(self.n_channels))

    @property
    def dims(self) -> list[str] | None:
        """The names of the grid axes, if they have any."""
        return [axis.dim for axis in self.axes if axis.dim is not None] or None

    @property
    def is_unordered(self) -> bool:
        """Whether cells are sensors or stations, whose neighbours say nothing about them."""
        return self.is_table or (len(self.axes) == 1 and self.axes[0].names is not None)

    def weights(self) -> np.ndarray | None:
        """Return each cell's size over the mean size, unless all are equal."""
        widths = [axis.widths() for axis in self.axes]
        if all(along is None for along in widths):
            return None
        sized = [np.ones(n) if w is None else w for w, n in zip(widths, self.grid, strict=True)]
        return functools.reduce(np.multiply.outer, sized)

    def to_inner(self, values: np.ndarray) -> np.ndarray:
        """View (..., *frame) values as (..., channels, *grid)."""
        first = values.ndim - len(self.frame)
        if self.channel_position is None:
            return np.expand_dims(values, first)
        return np.moveaxis(values, first + self.channel_position, first)

    def to_outer(self, values: np.ndarray) -> np.ndarray:
        """View (..., channels, *grid) values as (..., *frame)."""
        first = values.ndim - len(self.axes) - 1
        if self.channel_position is None:
            return values.squeeze(first)
        return np.moveaxis(values, first, first + self.channel_position)

    def align(self, given: "Layout", names: tuple[str, str] = ("the model", "X")) -> Alignment:
        """Check that another layout shows the same things; return how to order its values.

        ``names`` say in errors whose this layout is, and whose the other.
        """
        if (len(given.axes), given.n_channels) != (len(self.axes), self.n_channels):
            raise ValueError(
                f"There are {self.n_channels} channel(s) on the grid {self.grid} in {names[0]}, "
                f"and {given.n_channels} on {given.grid} in {names[1]}. Give frames with the same "
                "axes and the same channel_axis."
            )
        axes = order_of(self.dims, given.dims, "dimensions", names)
        others = given.axes if axes is None else [given.axes[axis] for axis in axes]
        channels = order_of(self.channel_names, given.channel_names, "channels", names)
        for own, place in enumerate(channels or range(self.n_channels)):
            what = f"The field {self.channel_names[own]!r}" if self.channel_names else "The field"
            if self.units and given.units:
                check_units(what, self.units[own], given.units[place], names)
        return Alignment(
            channels,
            axes,
            tuple(own.order(other, names) for own, other in zip(self.axes, others, strict=True)),
        )
