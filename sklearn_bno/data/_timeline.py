"""A record's time coordinate: its step, its gaps and how it continues."""

import copy
from typing import Any

import numpy as np
import pandas as pd

# Calendar months and rounded time stamps stay within this share of the usual step.
_JITTER = 0.2
_DAY = 86400.0
_MONTH = 30.436875 * _DAY


def _month_start(stamp: Any, months_on: int) -> Any:
    year, month = divmod(stamp.year * 12 + stamp.month - 1 + months_on, 12)
    return stamp.replace(
        year=year, month=month + 1, day=1, hour=0, minute=0, second=0, microsecond=0
    )


def _elapsed(times: pd.Index) -> tuple[np.ndarray, str]:
    """Return the times as numbers, and their unit."""
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if pd.api.types.is_numeric_dtype(times):
        return times.to_numpy(np.float64), ""
    try:
        return np.asarray(pd.to_timedelta(times - times[0]).total_seconds()), "s"
    except TypeError:
        raise ValueError(
            f"The time coordinate must hold numbers or dates, got {times[0]!r}. Convert it, "
            "for example with pandas.to_datetime, or drop it."
        ) from None


class Timeline:
    """The times of one run.

    Attributes
    ----------
    times : pandas.Index
    step : float or None
        The usual distance between frames; None for a single frame.
    unit : str
        ``"s"`` for dates and durations, else empty.
    gaps : ndarray of bool
        Whether each frame but the first comes after a gap.
    """

    def __init__(self, times: pd.Index) -> None:
        self.times = times
        elapsed, self.unit = _elapsed(times)
        steps = np.diff(elapsed)
        self.step: float | None = None
        self.gaps = np.zeros(len(steps), bool)
        self._months = 0
        if not len(steps):
            return
        if not (steps > 0).all():
            at = int(np.argmin(steps > 0))
            raise ValueError(
                f"Times must increase, but {times[at + 1]} follows {times[at]}. Sort the record "
                "by time and drop repeated or missing stamps; pass separate runs as a list."
            )
        usual = np.quantile(steps, 0.5, method="lower")
        if steps.min() < (1 - _JITTER) * usual:
            raise ValueError(
                f"Time steps are uneven: most are {usual:g}{self.unit}, and the shortest is "
                f"{steps.min():g}{self.unit}. Interpolate the record to one time step first."
            )
        self.gaps = steps > (1 + _JITTER) * usual
        regular, self._last_step = steps[~self.gaps], int(np.flatnonzero(~self.gaps)[-1])
        self.step = float(regular.mean())
        months = round(self.step / _MONTH)
        # Steps of exactly 28 or 30 days are not calendar months; 365 days are a year.
        varied = np.ptp(regular) > 0 or len(regular) < 3 or months >= 6
        if hasattr(times[0], "month") and varied and abs(self.step - months * _MONTH) < 3 * _DAY:
            self._months = months
            self.step = months * _MONTH or self.step

    def last(self, count: int) -> "Timeline":
        """Return the timeline of the last frames, which goes on as the whole does."""
        view = copy.copy(self)
        view.gaps = self.gaps[len(self.gaps) + 1 - count :]
        return view

    def after(self, frames: np.ndarray, offsets: np.ndarray) -> pd.Index | None:
        """Return the times ``offsets`` steps after each of ``frames``, frame by frame."""
        if self.step is None:
            return None
        times, frames = self.times, frames + len(self.times) - 1 - len(self.gaps)
        starts, ahead = times[np.repeat(frames, len(offsets))], np.tile(offsets, len(frames))
        last_step = self._last_step
        if isinstance(times, pd.PeriodIndex):
            return starts + ahead * ((times[last_step + 1] - times[last_step]).n // times.freq.n)
        if self._months:
            return pd.Index(
                [
                    self._within_month(start, int(count) * self._months)
                    for start, count in zip(starts, ahead, strict=True)
                ]
            )
        if not self.unit:
            whole = pd.api.types.is_integer_dtype(times) and self.step.is_integer()
            return starts + ahead * (int(self.step) if whole else self.step)
        if isinstance(times, pd.DatetimeIndex) and times.tz and abs(self.step - _DAY) < 3600:
            # Daily stamps keep their hour across a change of daylight saving time.
            naive = starts.tz_localize(None) + pd.to_timedelta(ahead, "D")
            return naive.tz_localize(times.tz, nonexistent="shift_forward", ambiguous=True)
        durations = pd.to_timedelta(np.round(ahead * self.step * 1e9), "ns")
        if times.dtype == object:
            return pd.Index(starts.to_numpy() + durations.to_pytimedelta())
        return starts + durations

    def _within_month(self, start: Any, months_on: int) -> Any:
        """Place a stamp in a later month as the record places its own."""
        recent = self.times[-12:]
        since = [stamp - _month_start(stamp, 0) for stamp in recent]
        until = [_month_start(stamp, 1) - stamp for stamp in recent]
        opens, closes = _month_start(start, months_on), _month_start(start, months_on + 1)
        if len(set(since)) > 1 and len(set(until)) == 1:
            return closes - until[-1]
        if since == until:
            return opens + (closes - opens) / 2
        return opens + since[-1]
