"""A record's DMD eigenvalues and modes, which need no place in the graph."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._params import CHANNEL_AXIS, NONE, check_params, integer, number
from ..data import Record, cut_windows, read_examples, read_runs
from ..nn import GlobalDMD
from ..nn.koopman import principal_modes, regressions
from ..survey import channel_statistics
from ..training import BASIS_FRAMES, Feed, GlobalFit

_RULES = {
    "rank": [integer()],
    "delays": [integer()],
    "dt": [number(0), NONE],
    "channel_axis": CHANNEL_AXIS,
}


def _decompose(snapshots: Any, **options: Any) -> tuple[pd.DataFrame, np.ndarray, Record]:
    """Return the spectrum, the (modes, channels, *grid) shapes and the record."""
    check_params("spectrum and modes", _RULES, **options)
    rank, delays = int(options["rank"]), int(options["delays"])
    record = Record(read_runs(snapshots, options["channel_axis"]))
    windows = cut_windows(record, length=delays, stride=1, horizon=1, step=1, for_targets=True)
    examples, _ = read_examples(windows, None)
    used = examples.frames()
    module = GlobalDMD(channel_statistics(record, used), anchor="first", bound=None)
    koopman, feed = module.record_koopman, Feed(record, module, torch.device("cpu"))
    feed.keep(examples)

    # Twice the rank in POD modes loses next to nothing, and keeps the delay states small.
    fit = GlobalFit(koopman, feed, examples, 2 * rank + 16, BASIS_FRAMES, within_rows=False)
    runs = fit.runs(len(koopman.modes), delays)
    before, after = runs[:, :-1].flatten(1), runs[:, 1:].flatten(1)
    basis = principal_modes(before, rank)
    states = before @ basis.T
    operator = regressions(states, after @ basis.T, [0.0], affine=False)[0, :-1]
    eigenvalues, vectors = np.linalg.eig(operator.T.numpy())

    strengths = np.linalg.lstsq(vectors, states.T.numpy(), rcond=None)[0]
    sizes = np.sqrt(np.mean(np.abs(strengths) ** 2, 1)) * np.exp(1j * np.angle(strengths[:, 0]))
    shapes = sizes[:, None] * vectors.T @ (basis[:, : runs.shape[2]] @ koopman.modes).numpy()
    scale = module.scale
    amplitudes = np.sqrt((np.abs(shapes) ** 2).sum(1) / record.live.sum())
    shapes = shapes.reshape(-1, *record.live.shape) * scale

    timeline = record.runs[0].timeline
    dt = options["dt"] or (timeline and timeline.step) or 1.0
    with np.errstate(divide="ignore"):
        table = pd.DataFrame(
            {
                "eigenvalue": eigenvalues.astype(complex),
                "frequency": np.angle(eigenvalues) / (2 * np.pi * dt),
                "growth_rate": np.log(np.abs(eigenvalues)) / dt,
                "amplitude": amplitudes * (scale.item() if scale.size == 1 else 1),
            }
        )
    # Conjugates come in a row, the positive frequency first; keep rounding from swapping them.
    second = np.flatnonzero(eigenvalues.imag < 0)
    table.loc[second, "amplitude"] = table["amplitude"].to_numpy()[second - 1]
    table = table.sort_values("amplitude", ascending=False, kind="stable")
    shapes = np.where(record.live, shapes[table.index], np.nan)
    return table.reset_index(drop=True).rename_axis("mode"), shapes, record


def spectrum(
    snapshots: Any,
    *,
    rank: int = 12,
    dt: float | None = None,
    delays: int = 2,
    channel_axis: int | str | None = None,
) -> pd.DataFrame:
    """Tabulate the DMD spectrum of a whole record.

    An oscillation gives two rows, with opposite frequencies. A mean flow gives one,
    with an eigenvalue near 1.

    Parameters
    ----------
    snapshots : array-like of shape (time, *frame), xarray or pandas object, or list
        The record.
    rank : int, default=12
        The most modes.
    dt : float, default=None
        The time between snapshots. None takes it from the time coordinate, in seconds
        if that holds dates, and is 1 without one.
    delays : int, default=2
        Frames stacked into one state. A standing wave needs 2.
    channel_axis : int or str, default=None
        The axis or dimension that holds channels, if any.

    Returns
    -------
    DataFrame
        A row for each mode, strongest first, with ``eigenvalue``, ``frequency`` (cycles
        per unit time), ``growth_rate`` (per unit time) and ``amplitude``. That is the
        mode's RMS over cells and time: in the record's units for one channel, and in
        each channel's deviation for several.

    Examples
    --------
    >>> from sklearn_bno import reports
    >>> from sklearn_bno.datasets import make_waves
    >>> wave = make_waves(100, frequencies=[5], growth_rates=-2, dt=0.01)
    >>> reports.spectrum(wave, rank=2, dt=0.01)[["frequency", "growth_rate"]].round(6).values
    array([[ 5., -2.],
           [-5., -2.]])
    """
    return _decompose(snapshots, rank=rank, dt=dt, delays=delays, channel_axis=channel_axis)[0]


def modes(
    snapshots: Any, *, rank: int = 12, delays: int = 2, channel_axis: int | str | None = None
) -> Any:
    """Return the shapes of the modes that :func:`spectrum` lists, in its order.

    Parameters
    ----------
    snapshots : array-like of shape (time, *frame), xarray or pandas object, or list
        The record.
    rank : int, default=12
        The most modes.
    delays : int, default=2
        Frames stacked into one state.
    channel_axis : int or str, default=None
        The axis or dimension that holds channels, if any.

    Returns
    -------
    complex ndarray or labelled array of shape (modes, *frame)
        In the record's units, at each mode's RMS strength and with its phase in the
        first frame. In labelled output, ``mode`` takes the place of time.

    Examples
    --------
    >>> from sklearn_bno import reports
    >>> from sklearn_bno.datasets import load_airfoil
    >>> reports.modes(load_airfoil()[:200], rank=5).dims
    ('mode', 'y', 'x')
    """
    _, shapes, record = _decompose(
        snapshots, rank=rank, dt=None, delays=delays, channel_axis=channel_axis
    )
    run = record.runs[0]
    if run.labels is not None:
        old = run.labels
        fields = {
            name: (tuple("mode" if dim == old.time else dim for dim in order), attrs)
            for name, (order, attrs) in old.fields.items()
        }
        run.labels = replace(old, time="mode", fields=fields, time_attrs={})
    return run.label(run.layout.to_outer(shapes), pd.RangeIndex(len(shapes)))
