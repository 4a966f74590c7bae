"""One channel of a record, with the positions and names that a picture of it needs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Run
from ._table_plots import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANEL_WIDTH = 2.8


def _name(name: Hashable, attrs: Mapping[Hashable, Any]) -> str:
    name, units = attrs.get("long_name", name or "value"), attrs.get("units")
    return literal(f"{name} ({units})" if units else name)


def colour_limits(values: np.ndarray, *, about_zero: bool = False) -> tuple[float, float]:
    """Return a colour range that is symmetric about zero, or about a one-signed field."""
    low, high = np.nanpercentile(values, [0.1, 99.9])
    if about_zero or low < 0 < high or low == high:
        reach = max(abs(low), abs(high)) or 1.0
        return -reach, reach
    return low, high


class Field:
    """The grid and the times of a run. :meth:`of` also reads its (time, *grid) ``values``."""

    values: np.ndarray

    def __init__(self, run: Run, ndims: tuple[int, ...] = (2,)) -> None:
        if len(run.layout.grid) not in ndims:
            raise ValueError(
                f"Expected one field with time and {' or '.join(map(str, ndims))} grid axes, got "
                f"frames of shape {run.layout.frame}. Select one row, channel or plane first."
            )
        self.run, labels = run, run.labels
        self.positions: list[Any] = []
        self.axis_names: list[str] = []
        for axis, size in enumerate(run.layout.grid):
            dim = run.grid_dims[axis] if run.grid_dims else None
            along = labels.names_along(dim) if labels else None
            numeric = along is not None and along.dtype.kind in "iuf"
            self.positions.append(along if numeric else np.arange(size))
            if labels and dim in labels.static.coords:
                self.axis_names.append(_name(dim, labels.static[dim].attrs))
            else:
                self.axis_names.append(literal(f"{dim or f'axis {axis + 1}'} (cells)"))
        self.key, (_, attrs) = next(iter(labels.fields.items())) if labels else (None, ((), {}))
        self.name = _name(self.key, attrs)
        self.times = run.timeline.times if run.timeline else None

    @classmethod
    def of(
        cls,
        data: Any,
        ndims: tuple[int, ...] = (2,),
        field: Hashable = None,
        within: pd.Index | None = None,
    ) -> Self:
        """Read one channel, or the named variable of a Dataset, at all its times or at some."""
        if isinstance(data, xr.Dataset):
            data = data[field or next(name for name in data if data[name].ndim > 1)]
        self = cls(Run(data, thin=True), ndims)
        if self.run.layout.n_channels > 1:
            raise ValueError("Expected one field, and got several. Select one channel first.")
        frames = np.arange(len(self.run))
        self.values = self.run.read(
            frames if within is None else frames[pd.Index(self.times).isin(within)]
        )[:, 0]
        return self

    def alike(self, data: Any) -> "Field":
        """Read the same variable of another record, in the order of this one's cells."""
        other = Field.of(data, (len(self.positions),), self.key)
        order = self.run.layout.align(other.run.layout, ("truth", "a forecast"))
        other.values = order.apply(other.values[:, None])[:, 0]
        if other.values.shape[1:] != self.values.shape[1:]:
            raise ValueError(
                f"truth has shape {self.values.shape} and a forecast {other.values.shape}. Put "
                "them on one grid."
            )
        return other

    def _labels_along(self, axis: int) -> np.ndarray:
        labels = self.run.labels
        along = labels.names_along(self.run.grid_dims[axis]) if labels else None
        return self.positions[axis] if along is None else along

    def cell_at(self, at: Sequence[Any] | Mapping[Hashable, Any] | None) -> tuple[int, ...]:
        """Return the cell that is nearest to a point, or else the one that varies most."""
        if at is None:
            sizes = np.nan_to_num(np.std(self.values, 0))
            return tuple(map(int, np.unravel_index(sizes.argmax(), sizes.shape)))
        if isinstance(at, Mapping):
            at = [at[dim] for dim in self.run.grid_dims if dim in at]
        at = at if np.ndim(at) else [at]
        if len(at) != len(self.positions):
            raise ValueError(f"at needs one entry for each of the axes {self.axis_names}.")
        cell = []
        for axis, place in enumerate(at):
            along = self._labels_along(axis)
            numeric = along.dtype.kind in "iuf"
            if not (along.min() <= place <= along.max() if numeric else place in along):
                raise ValueError(f"{place!r} is not on the axis {self.axis_names[axis]}.")
            cell.append(int(np.argmin(np.abs(along - place) if numeric else along != place)))
        return tuple(cell)

    def place(self, cell: Sequence[int]) -> str:
        """Say where a cell is."""
        labels = [self._labels_along(axis)[at] for axis, at in enumerate(cell)]
        return ", ".join(
            f"{name} = {label:.4g}" if isinstance(label, np.number) else literal(label)
            for name, label in zip(self.axis_names, labels, strict=True)
        )

    def title(self, frame: int) -> str:
        """Say when a frame is."""
        if self.times is None:
            return f"lead {frame + 1}"
        time = self.times[frame]
        return f"lead {frame + 1}, " + (
            f"t = {time:g}" if np.isreal(time) and not hasattr(time, "year") else str(time)[:16]
        )

    def draw(self, ax: "Axes", values: np.ndarray, limits: tuple[float, float]) -> Any:
        """Draw (rows, columns) values, and return their mesh."""
        rows, columns = self.positions
        mesh = ax.pcolormesh(columns, rows, values, cmap="RdBu_r", rasterized=True)
        mesh.set_clim(limits)
        ax.set(xlabel=self.axis_names[1], ylabel=self.axis_names[0], aspect="equal")
        # Bodies are left blank, and so show this.
        ax.set_facecolor("0.6")
        ax.label_outer()
        return mesh

    def panels(self, ax: Any, rows: int, columns: int, width: float = _PANEL_WIDTH) -> np.ndarray:
        """Return the given axes as a table, or those of a new figure that suits the grid."""
        import matplotlib.pyplot as plt  # Deferred, to keep it out of every import.

        if ax is not None:
            if np.size(ax) != rows * columns:
                raise ValueError(f"ax must hold {rows} x {columns} axes, got {np.shape(ax)}.")
            return np.reshape(ax, (rows, columns))
        aspect = np.clip(np.ptp(self.positions[0]) / (np.ptp(self.positions[1]) or 1), 0.1, 1.5)
        size = (width * columns + 1.6, (width * aspect + 0.35) * rows + 0.6)
        return plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")[1]
