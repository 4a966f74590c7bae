"""Pictures of fields: forecasts beside the truth, profiles, modes and animations."""

import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Run
from ._field import Field, colour_limits
from ._summary import by_name
from ._table_plots import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes

_ARROWS = 32


def _read(
    truth: Any, forecasts: Any, ndims: tuple[int, ...], name_of_field: Hashable
) -> tuple[Field, dict[str, np.ndarray]]:
    field, values = Field.of(truth, ndims, name_of_field), {}
    for name, forecast in by_name(forecasts, "forecast").items():
        other = field.alike(forecast)
        if other.values.shape != field.values.shape:
            raise ValueError(
                f"truth has shape {field.values.shape} and {name!r} has {other.values.shape}. "
                "Select the true frames that the forecast is for, at its stride."
            )
        values[literal(name)] = other.values
    return field, values


def _draw_comparison(
    field: Field, forecasts: dict[str, np.ndarray], frames: Sequence[int], ax: Any
) -> tuple[np.ndarray, list[tuple[Any, np.ndarray]]]:
    """Draw a row for each frame; return the axes, and the first row's meshes and data."""
    fields = [("truth", field.values), *forecasts.items()]
    errors = [(f"{name} error", values - field.values) for name, values in forecasts.items()]
    axes = field.panels(ax, len(frames), len(fields) + len(errors))
    limits, meshes = colour_limits(field.values), []
    # Errors have a scale of their own, which all forecasts and leads share.
    error_limits = colour_limits(np.stack([values for _, values in errors]), about_zero=True)
    for column, (name, values) in enumerate(fields + errors):
        scale = limits if column < len(fields) else error_limits
        for row, frame in reversed(list(enumerate(frames))):
            mesh = field.draw(axes[row, column], values[frame], scale)
            mesh.set_cmap("RdBu_r" if column < len(fields) else "PuOr_r")
            title = f"{name}, {field.title(frame)}" if column == 0 else name
            axes[row, column].set_title(title, fontsize="medium")
        meshes.append((mesh, values))
    figure = axes[0, 0].figure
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


def plot_vectors(
    truth: Any,
    forecasts: Any = None,
    *,
    lead: int = 1,
    channels: Sequence[Any] | None = None,
    channel_axis: int | str | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Draw velocity as arrows over its speed, for the truth and each forecast.

    Parameters
    ----------
    truth : array-like, DataArray or Dataset
        Frames on two grid axes, with two or more channels.
    forecasts : one such record, or a dict of them by name, default=None
        From :func:`sklearn_bno.forecast`.
    lead : int, default=1
        The frame to draw, counting from 1.
    channels : pair of names or ints, default=None
        The components along x and y. None takes the first two. The last grid axis is x, unless
        the first is named ``x`` or ``lon``.
    channel_axis : int or str, default=None
        The axis or dimension of ``truth`` that holds channels.
    ax : array of Axes, default=None
        Of length 1 + forecasts. None makes a figure.

    Returns
    -------
    ndarray of Axes
        The axes drawn on.
    """
    field = Field(run := Run(truth, channel_axis))
    names = run.layout.channels
    channels = names[:2] if channels is None else channels
    if len(channels) != 2 or not set(channels) <= set(names):
        raise ValueError(f"Vectors need two of the channels {names}, got {list(channels)}.")
    named = {} if forecasts is None else by_name(forecasts, "forecast")
    records = [run.values_of(one) for one in (truth, *named.values())]
    [frame] = _frames_of([lead], min(map(len, records)))
    vectors = np.stack(
        [values[frame, [names.index(name) for name in channels]] for values in records]
    )
    if run.grid_dims and str(run.grid_dims[0]).lower() in ("x", "lon", "longitude"):
        vectors, field.positions, field.axis_names = (
            vectors.swapaxes(2, 3),
            field.positions[::-1],
            field.axis_names[::-1],
        )
    speeds, every = np.hypot(*vectors.swapaxes(0, 1)), -(-max(vectors.shape[2:]) // _ARROWS)
    top, axes = (
        colour_limits(speeds[0], about_zero=True)[1],
        field.panels(ax, 1, len(records), 5)[0],
    )
    y, x = (along[every // 2 :: every] for along in field.positions)
    titles = [f"truth, {field.title(frame)}", *map(literal, named)]
    for panel, title, speed, arrows in zip(axes, titles, speeds, vectors, strict=True):
        mesh = field.draw(panel, speed, (0, top))
        mesh.set_cmap("YlGnBu")
        u, v = arrows[:, every // 2 :: every, every // 2 :: every]
        # One scale for all panels, at which the fastest arrow spans about two gaps.
        panel.quiver(x, y, u, v, scale=top * len(x) / 2, scale_units="width", color="tab:red")
        panel.set_title(title, fontsize="medium")
    axes[0].figure.colorbar(mesh, ax=axes, label="speed", extend="max")
    return axes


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
    real, imaginary = Field.of(modes.real, field=field), Field.of(modes.imag, field=field)
    shown = spectrum[spectrum["frequency"] >= 0].iloc[:n_modes]
    axes = real.panels(ax, len(shown), 2)
    for row, (mode, frequency) in zip(axes, shown["frequency"].items(), strict=True):
        parts = np.stack([real.values[mode], imaginary.values[mode]])
        for panel, part, name in zip(row, parts, ("real", "imaginary"), strict=True):
            mesh = real.draw(panel, part, colour_limits(parts, about_zero=True))
            panel.set_title(f"mode {mode}, f = {frequency:.3g}, {name}", fontsize="medium")
        row[0].figure.colorbar(mesh, ax=row, extend="both", aspect=10)
    axes[0, 0].figure.suptitle(real.name)
    return axes
