"""Daily, yearly and other cycles: a few harmonics for each cell."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Record
from ._sample import in_common_units, probe, regress, sample

_SECONDS = {"year": 365.2425 * 86400, "day": 86400.0}
_MOST_HARMONICS = 6
_FRAMES = 4096
# The share of the held-out variance that a cycle must explain, then that for a further harmonic.
_GAIN, _FURTHER_GAIN = 0.02, 0.003

Period = str | float


def _are_dates(times: pd.Index) -> bool:
    return hasattr(times[0], "month")


def _turns(times: pd.Index, period: Period) -> np.ndarray:
    """Return how many periods each time lies after a fixed one."""
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if getattr(times, "tz", None):
        times = times.tz_convert(None)
    if period == "year":
        return xr.DataArray(times.to_numpy()).dt.decimal_year.to_numpy()
    if _are_dates(times):
        times = times - times[0].replace(
            year=2000, month=1, day=1, hour=0, minute=0, second=0, microsecond=0
        )
    if not pd.api.types.is_numeric_dtype(times):
        times = pd.to_timedelta(times).total_seconds()
    return times.to_numpy(np.float64) / _SECONDS.get(period, period)  # type: ignore[arg-type]


def _waves(turns: np.ndarray, harmonics: int) -> np.ndarray:
    angles = 2 * np.pi * (turns % 1)[:, None] * np.arange(1, harmonics + 1)
    return np.stack([np.cos(angles), np.sin(angles)], 2).reshape(len(turns), -1)


class Cycles(NamedTuple):
    """Each period's number of harmonics, and their (features, channels, *grid) amplitudes."""

    periods: list[Period]
    harmonics: list[int]
    dated: bool
    patterns: np.ndarray

    def features(self, times: pd.Index | None) -> np.ndarray:
        """Return the (times, features) cosines and sines."""
        if times is None or _are_dates(times) != self.dated:
            raise ValueError(
                f"The model follows the cycles {self.periods}, so it needs the "
                f"{'dates' if self.dated else 'times'} of X. Give X a time coordinate as in fit, "
                "or fit with cycles=None."
            )
        pairs = zip(self.periods, self.harmonics, strict=True)
        return np.hstack([_waves(_turns(times, period), count) for period, count in pairs])


def _as_period(period: Any, times: pd.Index | None) -> Period:
    timed = isinstance(period, str | datetime.timedelta | np.timedelta64)
    calendar = isinstance(period, str) and period in _SECONDS
    if (
        times is None
        or timed == pd.api.types.is_numeric_dtype(times)
        or (calendar and not _are_dates(times))
    ):
        raise ValueError(
            f"cycles={period!r} does not suit the record's times. Dates take 'year', 'day' or a "
            "duration such as '12.42h', and numbers take a number. A bare array needs a time "
            "coordinate first."
        )
    return period if calendar else pd.Timedelta(period).total_seconds() if timed else float(period)


def _held_out_errors(values: np.ndarray, turns: np.ndarray, most: int) -> np.ndarray:
    """Return the error with 0 to ``most`` harmonics, on each stretch of time fitted on the rest."""
    features, errors = np.c_[np.ones(len(turns)), _waves(turns, most)], np.zeros(most + 1)
    gram, products = features.T @ features, features.T @ values
    for rows in np.array_split(np.argsort(turns), int(np.clip(np.ptp(turns) + 0.1, 2, 4))):
        own_gram, own_products = features[rows].T @ features[rows], features[rows].T @ values[rows]
        for count in range(most + 1):
            n = 1 + 2 * count
            fit = np.linalg.pinv((gram - own_gram)[:n, :n], 1e-6) @ (products - own_products)[:n]
            errors[count] += np.sum(fit * (own_gram[:n, :n] @ fit - 2 * own_products[:n]))
    return errors + np.square(values).sum()


def fit_cycles(record: Record, frames: np.ndarray, option: Any = "auto") -> Cycles | None:
    """Return the cycles that the option names, or with "auto" those that pay on held-out frames."""
    if option is None or option is False:
        return None
    automatic, frames = isinstance(option, str) and option == "auto", sample(frames, _FRAMES)
    times = record.times_after(frames, np.zeros(1, int))
    timeline = record.runs[0].timeline
    if automatic and (times is None or not _are_dates(times)):
        return None
    asked: Sequence[Any] = (
        [*_SECONDS] if automatic else option if isinstance(option, list | tuple) else [option]
    )
    periods, harmonics, values = [], [], None
    for period in [_as_period(period, times) for period in asked]:
        assert times is not None
        assert timeline is not None
        turns, length = _turns(times, period), float(_SECONDS.get(period, period))  # type: ignore[arg-type]
        step = (timeline.step or np.inf) / length
        most = min(_MOST_HARMONICS, int(0.505 / step))
        if np.ptp(turns) + step < 1.95 or not most:
            if automatic:
                continue
            raise ValueError(
                f"A cycle needs two periods of the record and two frames in a period, and "
                f"{period!r} has {np.ptp(turns) + step:.2g} and {1 / step:.2g}. Give a longer "
                "record, or leave that cycle out."
            )
        values = in_common_units(probe(record, frames)) if values is None else values
        errors = _held_out_errors(values, turns, most)
        count = 1 + int(np.argmin(errors[1:] * (1 + _FURTHER_GAIN) ** np.arange(most)))
        if errors[count] < (1 - _GAIN) * errors[0] or not automatic:
            periods.append(period)
            harmonics.append(count)
            waves = _waves(turns, count)
            values = values - waves @ np.linalg.lstsq(waves, values, rcond=1e-3)[0]
    if not periods:
        return None
    cycles = Cycles(periods, harmonics, _are_dates(times), np.empty(0))
    # A slope in time keeps a trend from passing for a part of the cycle.
    features = np.c_[cycles.features(times), (turns - turns.mean()) / np.ptp(turns)]
    return cycles._replace(patterns=regress(record, frames, features)[1:-1].astype(record.dtype))
