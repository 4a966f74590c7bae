"""Whether long rollouts have the statistics of the flow."""

from typing import Any

import numpy as np
import pandas as pd

from .._params import CHANNEL_AXIS, NONE, check_params, number
from ._comparison import product_index
from ._summary import Summary, frequency_spectra, summaries

RULES = {"channel_axis": CHANNEL_AXIS, "dt": [number(0), NONE]}


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Hellinger distance between the shapes of (bins, channels) spectra."""
    shapes = np.sqrt(first / first.sum(0)), np.sqrt(second / second.sum(0))
    return np.sqrt(np.square(shapes[0] - shapes[1]).sum(0) / 2)


def _columns(true: Summary, model: Summary, dt: float | None) -> dict[str, np.ndarray]:
    frequencies, true_power, power = frequency_spectra(true, model, dt)
    true_mean, mean = (frequencies @ one / one.sum(0) for one in (true_power, power))
    columns = {
        "mean_error": np.sqrt(true.over_cells((model.mean - true.mean) ** 2)) / true.rms,
        "rms_ratio": model.rms / true.rms,
        "frequency_distance": _distance(power, true_power),
        "wavenumber_distance": _distance(model.by_wavenumber, true.by_wavenumber),
        "mean_frequency": mean,
        "mean_frequency_ratio": mean / true_mean,
        "peak_frequency": np.where(power.any(0), frequencies[1 + power[1:].argmax(0)], np.nan),
    }
    if len(true.channels) == 1:
        return columns
    # A shear stress changes sign across a wake, so its plain mean would cancel.
    signs = np.sign(true.covariance)
    ratios = true.over_cells(model.covariance * signs) / true.over_cells(true.covariance * signs)
    for prefix, table in (
        ("covariance", true.over_cells(model.covariance)),
        ("covariance_ratio", ratios),
    ):
        columns |= {f"{prefix}_{name}": row for name, row in zip(true.channels, table, strict=True)}
    return columns


def statistics(
    truth: Any, rollouts: Any, *, channel_axis: int | str | None = None, dt: float | None = None
) -> pd.DataFrame:
    """Compare the statistics of long rollouts with those of a record.

    The two need not cover the same times, or be equally long. Members and runs are pooled.
    Leave out a rollout's first steps, which still remember its start.

    Parameters
    ----------
    truth : array-like of shape (time, *frame), xarray or pandas object, or list
        The record. With time labels, it is taken at the time step of each rollout. Without
        them, give it at that step, as ``truth[::stride]``.
    rollouts : result of :func:`sklearn_bno.forecast`, or a dict of them by name
        With or without members, on the grid of ``truth``.
    channel_axis : int or str, default=None
        The axis or dimension of ``truth`` that holds channels, if any.
    dt : float, default=None
        The time between a rollout's frames. None takes it from the time labels, in seconds if
        those are dates, and is 1 without any.

    Returns
    -------
    DataFrame
        Indexed by ``model`` and ``channel``, with these columns.

        ``mean_error``
            The RMS error of the time-mean field, over the true RMS fluctuation.
        ``rms_ratio``
            The RMS fluctuation over the true one.
        ``frequency_distance``, ``wavenumber_distance``
            The Hellinger distance between a spectrum's shape and the true one: 0 if they are
            the same, and 1 if they do not overlap. Sensors have no wavenumbers.
        ``mean_frequency``, ``mean_frequency_ratio``, ``peak_frequency``
            The power-weighted frequency in cycles per unit time, the same over the true one,
            and the strongest frequency above zero.
        ``covariance_<channel>``, ``covariance_ratio_<channel>``
            With several channels: the covariance of the row's channel with the column's,
            averaged over the grid, and its ratio to the true one. For velocities these are the
            Reynolds stresses. In the ratio each cell takes the sign of its true covariance.

    Examples
    --------
    >>> from sklearn_bno import reports
    >>> from sklearn_bno.datasets import make_waves
    >>> waves = make_waves(300, shape=(8, 16))
    >>> table = reports.statistics(waves, {"weak": waves / 2})
    >>> table[["rms_ratio", "mean_frequency_ratio"]].round(3).values
    array([[0.5, 1. ]])
    """
    check_params("statistics", RULES, channel_axis=channel_axis, dt=dt)
    true, models = summaries(truth, rollouts, channel_axis)
    with np.errstate(divide="ignore", invalid="ignore"):
        tables = [pd.DataFrame(_columns(true, model, dt)) for model in models.values()]
    return pd.concat(tables).set_axis(product_index(model=list(models), channel=true.channels))
