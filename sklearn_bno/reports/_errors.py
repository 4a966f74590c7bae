"""Forecast error by lead, channel and wavenumber, beside two free baselines."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.fft import dctn

from .._params import NONE, RANDOM_STATE, check_params, integer
from ..estimators import Ensemble
from ._comparison import Comparison, product_index
from ._summary import wavenumbers

_RULES = {
    "n_steps": [integer()],
    "n_windows": [integer(), NONE],
    "n_bands": [integer()],
    "n_members": [integer(2), NONE],
    "random_state": RANDOM_STATE,
}


def fair_crps(members: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the CRPS that endless members like those along the first axis would have."""
    count = len(members)
    ranks = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.abs(members - truth).mean(0) - np.tensordot(ranks, np.sort(members, 0), 1)


def _member_columns(comparison: Comparison, ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """Return the models' (models, steps, channels) CRPS and spread, in the record's units."""
    sums = np.zeros(())
    for truth, ensembles in comparison.members(ensemble):
        known = ~np.isnan(truth + sum(members[0] for members in ensembles))
        sums = sums + [
            [
                comparison.total(term, known)
                for term in (known, fair_crps(one, truth), one.var(0, ddof=1))
            ]
            for one in ensembles
        ]
    count, crps, variance = np.moveaxis(sums, 1, 0)
    return crps / count, np.sqrt(variance / count)


def error_report(
    models: Any,
    X: Any,
    *,
    n_steps: int = 9,
    train: Any = None,
    n_windows: int | None = 32,
    n_members: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Tabulate error by model, channel and lead, beside persistence and the mean flow.

    Parameters
    ----------
    models : dict of fitted models, or one
        Estimators, pipelines or searches. Steps other than pooling are inverted, so each
        model is judged in the units and on the points of ``X``.
    X : snapshots or Windows
        The record to forecast within; use a part that no model was fitted on.
    n_steps : int, default=9
        The last lead.
    train : snapshots or Windows, default=None
        The record whose time mean is the mean flow, and whose RMS fluctuation is the
        unit of error. None uses ``X``.
    n_windows : int or None, default=32
        The number of evenly spaced windows to forecast from. None takes all.
    n_members : int, default=None
        With 2 or more, each model's members are scored too.
    random_state : int, RandomState or None, default=0
        Seeds the members.

    Returns
    -------
    DataFrame
        Indexed by ``model``, ``channel`` and ``lead``. ``nrmse`` is the RMS error over
        the RMS fluctuation. ``correlation`` is that of the forecast and true departures
        from the mean flow, and is 0 for the mean flow itself. On a record with cycles, the
        ``climatology`` is a further baseline, and departures are taken from that. Cells count
        by their size, where coordinates tell it.

        Members add two columns, in the unit of ``nrmse``. ``spread`` is their RMS deviation,
        which is near ``nrmse`` if they are honest. ``crps`` is the continuous ranked probability
        score in its fair form, which does not depend on the number of members. For a baseline it
        is the mean absolute error.

    Examples
    --------
    >>> from sklearn_bno import DMDForecaster, make_windows, reports
    >>> from sklearn_bno.datasets import make_waves
    >>> waves = make_waves(100, shape=(8, 16))
    >>> model = DMDForecaster().fit(*make_windows(waves[:60]))
    >>> report = reports.error_report({"DMD": model}, waves[60:], train=waves[:60])
    >>> report["nrmse"].groupby("model", sort=False).mean().round(1).to_dict()
    {'persistence': 1.1, 'mean flow': 1.0, 'DMD': 0.0}
    """
    members = {"n_members": n_members, "random_state": random_state}
    check_params("error_report", _RULES, n_steps=n_steps, n_windows=n_windows, **members)
    comparison = Comparison(models, X, n_steps, train, n_windows)
    squares = cells = sums = np.zeros(())
    total = comparison.total
    for values in comparison.fluctuations():
        known = ~np.isnan(values[:, None])
        squares, cells = squares + total(values[:, None] ** 2, known), cells + total(known, known)
    for truth, forecasts, usual in comparison:
        known, truth = ~np.isnan(truth + sum(forecasts)), truth - usual
        sums = sums + [
            [
                total(term, known)
                for term in (known, abs(f - truth), (f - truth) ** 2, f * truth, f**2, truth**2)
            ]
            for f in (forecast - usual for forecast in forecasts)
        ]
    count, absolute, error, product, forecast_size, true_size = np.moveaxis(sums, 1, 0)
    norms = np.sqrt(forecast_size * true_size)
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            "nrmse": np.sqrt(error / count / (squares / cells)),
            "correlation": np.where(norms == 0, 0, product / norms),
        }
        if n_members is not None:
            crps, spread = absolute / count, np.zeros_like(count)
            ours = slice(-len(comparison.models), None)
            crps[ours], spread[ours] = _member_columns(
                comparison, Ensemble(n_members, random_state)
            )
            columns |= {
                "crps": crps / np.sqrt(squares / cells),
                "spread": spread / np.sqrt(squares / cells),
            }
    index = product_index(
        model=comparison.names, channel=comparison.channels, lead=range(1, n_steps + 1)
    )
    return pd.DataFrame({k: v.swapaxes(1, 2).ravel() for k, v in columns.items()}, index)


def skill_horizon(report: pd.DataFrame, *, threshold: float = 0.8) -> pd.Series:
    """Return the first lead at which each model's correlation is below a threshold.

    Parameters
    ----------
    report : DataFrame
        From :func:`error_report`.
    threshold : float, default=0.8
        The least useful correlation.

    Returns
    -------
    Series
        Indexed by ``model`` and ``channel``. It is infinite where the correlation stays
        up through the report's last lead.
    """
    leads = pd.Series(report.index.get_level_values("lead"), report.index, float, "skill_horizon")
    failed = leads.mask(report["correlation"] >= threshold, np.inf)
    return failed.groupby(["model", "channel"], sort=False).min()


def wavenumber_report(
    models: Any,
    X: Any,
    *,
    n_steps: int = 9,
    train: Any = None,
    n_windows: int | None = 32,
    n_bands: int = 4,
) -> pd.DataFrame:
    """Tabulate error by wavenumber band, to show which scales a model forecasts.

    Fields are split by a cosine transform, which needs no periodic domain. Bands are
    octaves below the grid's limit of 0.5 cycles per cell; the outer two are open-ended.

    Parameters
    ----------
    models : dict of fitted models, or one
        As in :func:`error_report`.
    X : snapshots or Windows
        The record to forecast within.
    n_steps : int, default=9
        The last lead.
    train : snapshots or Windows, default=None
        The record whose time mean is the mean flow. None uses ``X``.
    n_windows : int or None, default=32
        The number of evenly spaced windows to forecast from. None takes all.
    n_bands : int, default=4
        The number of bands.

    Returns
    -------
    DataFrame
        Indexed by ``model``, ``channel``, ``lead`` and ``band`` (cycles per cell).
        ``nrmse`` is the RMS error in the band over the true fluctuation in it, and
        ``share`` is the band's share of that fluctuation's energy.
    """
    check_params("wavenumber_report", _RULES, n_steps=n_steps, n_windows=n_windows, n_bands=n_bands)
    comparison = Comparison(models, X, n_steps, train, n_windows)
    grid = comparison.layout.grid
    if not grid:
        raise ValueError("A scalar series has no wavenumbers. Use error_report.")
    edges = [0, *(0.5 ** np.arange(n_bands, 1, -1)), np.inf]
    membership = np.eye(n_bands)[np.digitize(wavenumbers(grid).ravel(), edges) - 1]

    sums = np.zeros(())
    for truth, forecasts, _ in comparison:
        misses = (np.nan_to_num(forecast - truth) for forecast in forecasts)
        spectra = (dctn(miss, axes=range(3, miss.ndim), norm="ortho") for miss in misses)
        sums = sums + [(s**2).sum(0).reshape(*s.shape[1:3], -1) @ membership for s in spectra]
    energies = sums.swapaxes(1, 2)
    true = np.broadcast_to(energies[comparison.names.index("mean flow")], energies.shape)
    bands = pd.IntervalIndex.from_breaks(edges, closed="left")
    leads = range(1, n_steps + 1)
    index = product_index(
        model=comparison.names, channel=comparison.channels, lead=leads, band=bands
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {"nrmse": np.sqrt(energies / true), "share": true / true.sum(3, keepdims=True)}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
