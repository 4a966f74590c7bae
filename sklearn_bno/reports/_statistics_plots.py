"""Pictures of long rollouts: spectra, Reynolds stresses and a probe's time series."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._params import check_params, one_of
from ..data import split_members
from ._field import Field, colour_limits
from ._statistics import RULES
from ._summary import by_name, frequency_spectra, summaries
from ._table_plots import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_spectra(
    truth: Any,
    rollouts: Any,
    *,
    by: str = "frequency",
    channel: Any = None,
    channel_axis: int | str | None = None,
    dt: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw how the variance of the truth and of each rollout is shared among scales.

    Parameters
    ----------
    truth : snapshots
        As in :func:`statistics`.
    rollouts : one rollout, or a dict of them by name
        With or without members.
    by : {"frequency", "wavenumber"}, default="frequency"
        Whether to draw scales in time or in space.
    channel : name or int, default=None
        The channel to draw. None takes the first.
    channel_axis : int or str, default=None
        The axis or dimension of ``truth`` that holds channels, if any.
    dt : float, default=None
        As in :func:`statistics`.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    rules = RULES | {"by": [one_of("frequency", "wavenumber")]}
    check_params("plot_spectra", rules, by=by, channel_axis=channel_axis, dt=dt)
    true, models = summaries(truth, rollouts, channel_axis)
    if channel not in (None, *true.channels):
        raise ValueError(f"channel must be one of {true.channels}, got {channel!r}.")
    if by == "wavenumber" and np.isnan(true.by_wavenumber).all():
        raise ValueError('Sensors and scalar series have no wavenumbers. Use by="frequency".')
    at, ax = 0 if channel is None else true.channels.index(channel), axes_or_new(ax)
    for number, (name, model) in enumerate(models.items()):
        if by == "frequency":
            scales, true_power, power = frequency_spectra(true, model, dt)
        else:
            true_power, power = true.by_wavenumber, model.by_wavenumber
            scales = np.arange(len(power)) / (2 * max(true.layout.grid))
        if not number:
            ax.loglog(scales[1:], true_power[1:, at] / scales[1], "k", lw=2, label="truth")
        ax.loglog(scales[1:], power[1:, at] / scales[1], label=literal(name))
    unit = "cell" if by == "wavenumber" else "unit time" if dt or true.step else "step"
    ax.set(xlabel=f"{by} (cycles per {unit})", ylabel="power spectral density")
    if len(true.channels) > 1:
        ax.set_title(literal(true.channels[at]))
    ax.legend()
    return ax


def plot_stresses(
    truth: Any, rollouts: Any, *, channel_axis: int | str | None = None, ax: Any = None
) -> np.ndarray:
    """Draw the covariance of each pair of channels: for velocities, the Reynolds stresses.

    Parameters
    ----------
    truth : snapshots on two grid axes
        As in :func:`statistics`.
    rollouts : one rollout, or a dict of them by name
        With or without members.
    channel_axis : int or str, default=None
        The axis or dimension of ``truth`` that holds channels, if any.
    ax : array of Axes, default=None
        Of shape (pairs of channels, 1 + rollouts). None makes a figure.

    Returns
    -------
    ndarray of Axes
        The axes drawn on.
    """
    true, models = summaries(truth, rollouts, channel_axis)
    field = Field(true.record.runs[0])
    pairs = list(combinations_with_replacement(range(len(true.channels)), 2))
    axes = field.panels(ax, len(pairs), 1 + len(models))
    for row, pair in zip(axes, pairs, strict=True):
        stress, normal = true.covariance[pair], pair[0] == pair[1]
        low, high = colour_limits(stress, about_zero=True)
        for panel, (name, one) in zip(row, [("truth", true), *models.items()], strict=True):
            mesh = field.draw(panel, one.covariance[pair], (0 if normal else low, high))
            mesh.set_cmap("viridis" if normal else "RdBu_r")
            if pair == pairs[0]:
                panel.set_title(literal(name), fontsize="medium")
        names = " and ".join(dict.fromkeys(literal(true.channels[at]) for at in pair))
        label = f"{'variance' if normal else 'covariance'}\nof {names}"
        row[0].figure.colorbar(
            mesh, ax=row, label=label, extend="max" if normal else "both", aspect=10
        )
    return axes


def plot_probe(
    truth: Any,
    members: Any,
    *,
    at: Sequence[Any] | Mapping[Hashable, Any] | None = None,
    field: Hashable = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the time series at one point: the truth, each member and the members' mean.

    Parameters
    ----------
    truth : array-like, xarray or pandas object of shape (time, *grid)
        One channel. With time labels it may cover any times, such as those before the forecast.
        Without them it starts at the first lead.
    members : result of :func:`sklearn_bno.forecast`, or a dict of them by name
        With or without members.
    at : sequence or mapping, default=None
        The point: a coordinate, a label or, in a bare array, a cell number along each grid axis,
        in their order or by name. None takes the cell in which the truth varies most.
    field : hashable, default=None
        The variable of a Dataset to draw. None takes the first.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    true = Field.of(truth, (0, 1, 2, 3), field)
    cell, ax = true.cell_at(at), axes_or_new(ax)
    ensembles = {
        name: [true.alike(one) for one in split_members(result, true.values.ndim)]
        for name, result in by_name(members, "members").items()
    }
    fields = [true, *(one for ensemble in ensembles.values() for one in ensemble)]
    # Matplotlib cannot draw the dates of a model calendar.
    timed = all(one.times is not None and one.times.dtype != object for one in fields)
    if not timed and true.times is not None and fields[1].times is not None:
        true = Field.of(truth, (0, 1, 2, 3), field, within=fields[1].times)

    def line(one: Field) -> pd.Series:
        times = one.times if timed else 1 + np.arange(len(one.values))
        return pd.Series(np.moveaxis(one.values, 0, -1)[cell], times)

    for number, (name, ensemble) in enumerate(ensembles.items()):
        lines, label = pd.concat(map(line, ensemble), axis=1), literal(name)
        if len(ensemble) > 1:
            ax.plot(lines, color=f"C{number}", lw=0.6, alpha=0.35)
            label += f" ({len(ensemble)}, and their mean)"
        ax.plot(lines.mean(axis=1), color=f"C{number}", lw=1.8, label=label)
    ax.plot(line(true), "k", lw=1.4, label="truth")
    ax.set(xlabel="time" if timed else "lead (steps)", ylabel=true.name, title=true.place(cell))
    ax.legend()
    return ax
