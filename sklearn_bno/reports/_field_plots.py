"""Pictures of fields: forecasts beside the truth, profiles, modes and animations."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Run
from ._table_plots import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes

_PANEL_WIDTH = 2.8


class _Field:
    """One channel of a (time, *grid) record, with what is needed to label it."""

    def __init__(self, data: Any, ndims: tuple[int, ...] = (2,), field: Hashable = None) -> None:
        if isinstance(data, xr.Dataset):
            data = data[field or next(name for name in data if data[name].ndim > 1)]
        self.run = run = None if np.ndim(data) - 1 not in ndims else Run(data)
        if run is None or run.layout.n_channels > 1:
            raise ValueError(
                f"Expected one field with time and {' or '.join(map(str, ndims))} grid axes, got "
                f"shape {np.shape(data)}. Select one row, channel or plane first."
            )
        self.values = run.read(np.arange(len(run)))[:, 0]
        self.positions: list[Any] = []
        self.axis_names: list[str] = []
        for axis, size in enumerate(run.layout.grid):
            dim = run.grid_dims[axis] if run.grid_dims else None
            along = run.labels.names_along(dim) if run.labels else None
            numeric = along is not None and along.dtype.kind in "iuf"
            self.positions.append(along if numeric else np.arange(size))
            located = isinstance(data, xr.DataArray) and dim in data.coords
            self.axis_names.append(
                _name(data[dim]) if located else literal(f"{dim or f'axis {axis + 1}'} (cells)")
            )
        self.name = _name(data) if isinstance(data, xr.DataArray) else "value"
        self.times = run.timeline.times if run.timeline else None

    def title(self, frame: int) -> str:
        if self.times is None:
            return f"lead {frame + 1}"
        time = self.times[frame]
        return f"lead {frame + 1}, " + (
            f"t = {time:g}" if np.isreal(time) and not hasattr(time, "year") else str(time)[:16]
        )

    def draw(self, ax: "Axes", values: np.ndarray, limits: tuple[float, float]) -> Any:
        rows, columns = self.positions
        mesh = ax.pcolormesh(columns, rows, values, cmap="RdBu_r", rasterized=True)
        mesh.set_clim(limits)
        ax.set(xlabel=self.axis_names[1], ylabel=self.axis_names[0], aspect="equal")
        # Bodies are left blank, and so show this.
        ax.set_facecolor("0.6")
        ax.label_outer()
        return mesh

    def panels(self, ax: Any, rows: int, columns: int) -> np.ndarray:
        import matplotlib.pyplot as plt  # Deferred, to keep it out of every import.

        if ax is not None:
            if np.size(ax) != rows * columns:
                raise ValueError(f"ax must hold {rows} x {columns} axes, got {np.shape(ax)}.")
            return np.reshape(ax, (rows, columns))
        aspect = np.clip(np.ptp(self.positions[0]) / (np.ptp(self.positions[1]) or 1), 0.1, 1.5)
        size = (_PANEL_WIDTH * columns + 1.6, (_PANEL_WIDTH * aspect + 0.35) * rows + 0.6)
        return plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")[1]


def _name(array: xr.DataArray) -> str:
    units = array.attrs.get("units")
    name = array.attrs.get("long_name", array.name or "value")
    return literal(f"{name} ({units})" if units else name)


def _limits(values: np.ndarray, *, about_zero: bool = False) -> tuple[float, float]:
    """Return a colour range that is symmetric about zero, or about a one-signed field."""
    low, high = np.nanpercentile(values, [0.1, 99.9])
    if about_zero or low < 0 < high or low == high:
        reach = max(abs(low), abs(high)) or 1.0
        return -reach, reach
    return low, high


def _read(
    truth: Any, forecasts: Any, ndims: tuple[int, ...], name_of_field: Hashable
) -> tuple[_Field, dict[str, np.ndarray]]:
    if isinstance(truth, xr.Dataset) and name_of_field is None:
        name_of_field = next(name for name in truth if truth[name].ndim > 1)
    field, values = _Field(truth, ndims, name_of_field), {}
    by_name = isinstance(forecasts, Mapping) and not isinstance(forecasts, xr.Dataset)
    named = forecasts if by_name else {"forecast": forecasts}
    for name, forecast in named.items():
        other = _Field(forecast, ndims, name_of_field or getattr(truth, "name", None))
        if other.values.shape != field.values.shape:
            raise ValueError(
                f"truth has shape {field.values.shape} and {name!r} has {other.values.shape}. "
                "Select the true frames that the forecast is for, at its stride."
            )
        values[literal(name)] = other.values
    return field, values


def _draw_comparison(
    field: _Field, forecasts: dict[str, np.ndarray], frames: Sequence[int], ax: Any
) -> tuple[np.ndarray, list[tuple[Any, np.ndarray]]]:
    """Draw a row for each frame; return the axes, and the first row's meshes and data."""
    fields = [("truth", field.values), *forecasts.items()]
    errors = [(f"{name} error", values - field.values) for name, values in forecasts.items()]
    axes = field.panels(ax, len(frames), len(fields) + len(errors))
    limits, meshes = _limits(field.values), []
    # Errors share the fields' scale, so that their size can be seen at a glance.
    reach = (limits[1] - limits[0]) / 2
    for column, (name, values) in enumerate(fields + errors):
        scale = limits if column < len(fields) else (-reach, reach)
        for row, frame in reversed(list(enumerate(frames))):
            mesh = field.draw(axes[row, column], values[frame], scale)
            title = f"{name}, {field.title(frame)}" if column == 0 else name
            axes[row, column].set_title(title, fontsize="medium")
        meshes.append((mesh, values))
    figure = axes[0, 0].figure
    if limits == (-reach, reach):
        figure.colorbar(meshes[0][0], ax=axes, label=field.name, extend="both")
    else:
        figure.colorbar(meshes[0][0], ax=axes[:, : len(fields)], label=field.name, extend="both")
        figure.colorbar(meshes[-1][0], ax=axes[:, len(fields) :], label="error", extend="both")
    return axes, meshes


def _frames_of(leads: Sequence[int], count: int) -> list[int]:
    if not all(1 <= lead <= count for lead in leads):
        raise ValueError(f"Leads must lie between 1 and {count}, got {list(leads)}.")
    return [lead - 1 for lead in leads]


def plot_forecasts(
    truth: Any,
    forecasts: Any,
    *,
    leads: Sequence[int] | None = None,
    field: Hashable = None,
    ax: Any = None,
) -> np.ndarray:
    """Draw the truth, forecasts and their errors side by side, a row for each lead.

    Parameters
    ----------
    truth : array-like or DataArray of shape (n_steps, rows, columns)
        The true frames of one channel.
    forecasts : one such array, or a dict of them by name
        From :func:`sklearn_bno.forecast`.
    leads : sequence of int, default=None
        The leads to draw, counting from 1. None takes the first, middle and last.
    field : hashable, default=None
        The variable of a Dataset to draw. None takes the first.
    ax : array of Axes, default=None
        Of shape (leads, 1 + 2 * forecasts). None makes a figure.

    Returns
    -------
    ndarray of Axes
        The axes drawn on.
    """
    drawn, values = _read(truth, forecasts, (2,), field)
    count = len(drawn.values)
    leads = sorted({1, (count + 1) // 2, count}) if leads is None else leads
    return _draw_comparison(drawn, values, _frames_of(leads, count), ax)[0]


def animate_forecast(
    truth: Any,
    forecasts: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    fps: float = 6,
    field: Hashable = None,
    ax: Any = None,
) -> "FuncAnimation":
    """Animate the truth, forecasts and their errors.

    Parameters
    ----------
    truth : array-like or DataArray of shape (n_steps, rows, columns)
        The true frames of one channel.
    forecasts : one such array, or a dict of them by name
        From :func:`sklearn_bno.forecast`.
    path : str or path, default=None
        Where to write a GIF, if anywhere.
    fps : float, default=6
        Frames per second.
    field : hashable, default=None
        The variable of a Dataset to draw. None takes the first.
    ax : array of Axes, default=None
        Of length 1 + 2 * forecasts. None makes a figure.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        The animation.
    """
    from matplotlib.animation import FuncAnimation  # Deferred, as above.

    drawn, values = _read(truth, forecasts, (2,), field)
    axes, meshes = _draw_comparison(drawn, values, [0], ax)
    figure = axes[0, 0].figure
    # Laying the figure out again for each frame would make it jitter.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")

    def show(frame: int) -> list[Any]:
        axes[0, 0].title.set_text(f"truth, {drawn.title(frame)}")
        for mesh, frames in meshes:
            mesh.set_array(frames[frame])
        return [mesh for mesh, _ in meshes]

    animation = FuncAnimation(figure, show, len(drawn.values), interval=1000 / fps)
    if path is not None:
        animation.save(os.fspath(path), writer="pillow")
    return animation


def plot_profiles(
    truth: Any,
    forecasts: Any,
    *,
    station: float | None = None,
    axis: int = -1,
    lead: int = 1,
    field: Hashable = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the truth and forecasts along one grid line.

    Parameters
    ----------
    truth : array-like or DataArray of shape (n_steps, *grid)
        The true frames of one channel, on one or two grid axes.
    forecasts : one such array, or a dict of them by name
        From :func:`sklearn_bno.forecast`.
    station : float, default=None
        The line's position on a 2-D grid: a coordinate, or a cell number for a bare
        array. The nearest line is drawn. None takes the middle one.
    axis : int, default=-1
        The grid axis that ``station`` lies on.
    lead : int, default=1
        The lead to draw, counting from 1.
    field : hashable, default=None
        The variable of a Dataset to draw. None takes the first.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    drawn, values = _read(truth, forecasts, (1, 2), field)
    [frame] = _frames_of([lead], len(drawn.values))
    lines = [("truth", drawn.values[frame]), *((name, v[frame]) for name, v in values.items())]
    title, along = drawn.title(frame), 0
    if len(drawn.positions) == 2:
        across, along = drawn.positions[axis], 1 - axis % 2
        station = across[len(across) // 2] if station is None else station
        if not across.min() <= station <= across.max():
            raise ValueError(f"station must lie between {across.min():g} and {across.max():g}.")
        nearest = np.abs(across - station).argmin()
        lines = [(name, plane.take(nearest, axis)) for name, plane in lines]
        title += f", {drawn.axis_names[axis]} = {across[nearest]:.3g}"
    ax = axes_or_new(ax)
    for number, (name, line) in enumerate(lines):
        ax.plot(drawn.positions[along], line, "--" if number else "k", label=name)
    ax.set(xlabel=drawn.axis_names[along], ylabel=drawn.name, title=title)
    ax.legend()
    return ax


def plot_modes(
    modes: Any, spectrum: pd.DataFrame, *, n_modes: int = 4, field: Hashable = None, ax: Any = None
) -> np.ndarray:
    """Draw the real and imaginary parts of the strongest modes, one of each pair.

    Parameters
    ----------
    modes : array-like or DataArray of shape (modes, rows, columns)
        One channel of :func:`modes`.
    spectrum : DataFrame
        From :func:`spectrum`, for the same record and rank.
    n_modes : int, default=4
        The most modes to draw.
    field : hashable, default=None
        The variable of a Dataset to draw. None takes the first.
    ax : array of Axes, default=None
        Of shape (modes drawn, 2). None makes a figure.

    Returns
    -------
    ndarray of Axes
        The axes drawn on.
    """
    modes = (
        modes.rename(mode="time")
        if isinstance(modes, xr.DataArray | xr.Dataset)
        else np.asarray(modes)
    )
    real, imaginary = _Field(modes.real, field=field), _Field(modes.imag, field=field)
    shown = spectrum[spectrum["frequency"] >= 0][:n_modes]
    axes = real.panels(ax, len(shown), 2)
    for row, (mode, frequency) in zip(axes, shown["frequency"].items(), strict=True):
        parts = np.stack([real.values[mode], imaginary.values[mode]])
        for panel, part, name in zip(row, parts, ("real", "imaginary"), strict=True):
            mesh = real.draw(panel, part, _limits(parts, about_zero=True))
            panel.set_title(f"mode {mode}, f = {frequency:.3g}, {name}", fontsize="medium")
        row[0].figure.colorbar(mesh, ax=row, extend="both", aspect=10)
    axes[0, 0].figure.suptitle(real.name)
    return axes
