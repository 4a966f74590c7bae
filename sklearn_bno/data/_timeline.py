"""A record's time coordinate: its step, its gaps and how it continues."""

import copy
import datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ._ticks import continued, decimals_of

# Calendar months and clocks stay within this share of the usual step.
_JITTER = 0.2
_DAY = 86400.0
_MONTH = 30.436875 * _DAY
# Business days, months and hours, and half months.
_CALENDAR_RULES = ("B", "BME", "BMS", "bh", "SME", "SMS")


def _month_start(stamp: Any, months_on: int) -> Any:
    year, month = divmod(stamp.year * 12 + stamp.month - 1 + months_on, 12)
    return stamp.replace(
        year=year, month=month + 1, day=1, hour=0, minute=0, second=0, microsecond=0
    )


def _elapsed(times: pd.Index) -> np.ndarray:
    """Return the times as numbers: dates and durations in seconds from the first."""
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if pd.api.types.is_numeric_dtype(times):
        return times.to_numpy(np.float64)
    try:
        return np.asarray(pd.to_timedelta(times - times[0]).total_seconds())
    except TypeError:
        raise ValueError(
            f"The time coordinate must hold numbers or dates, got {times[0]!r}. Convert it, "
            "for example with pandas.to_datetime, or drop it."
        ) from None


def _calendar_step(times: pd.Index, steps: np.ndarray) -> pd.DateOffset | None:
    """Return the rule of dates that are uneven in seconds and even on the calendar."""
    if not isinstance(times, pd.DatetimeIndex) or not np.ptp(steps):
        return None
    for rule in map(to_offset, _CALENDAR_RULES):
        parts = (times[:3], times) if len(times) > 3 else ()
        if parts and all(
            pd.date_range(p[0], periods=len(p), freq=rule, unit=p.unit).equals(p) for p in parts
        ):
            return rule
    daily = abs(np.median(steps) - _DAY) < 1 and len(set(times.time)) == 1
    weekdays = daily and times.day_of_week.max() < 5 and len(times) >= 10
    return pd.offsets.BusinessDay() if weekdays else None


def _rounding(elapsed: np.ndarray, usual: float) -> float:
    """Return the last decimal place, if rounding to it is what makes the steps uneven."""
    decimals, steps = decimals_of(elapsed), np.diff(elapsed)
    if not decimals:
        return 0.0
    place = 10.0**-decimals
    near = np.abs(steps - usual) < 1.5 * place
    odd = np.flatnonzero((np.abs(steps - usual) > 0.5 * place)[near])
    # Rounding lengthens or shortens steps in a regular beat, and lost frames do not.
    beats = np.diff(odd, prepend=-1, append=near.sum())
    if np.ptp(steps[near]) > 1.5 * place:
        return 0.0
    if not len(odd) or usual > 1.5 * place:
        return place
    regular = len(odd) >= 3 and beats.max() <= (2 - near.all()) * beats[1:-1].min() + 2
    return place if regular else 0.0


class Timeline:
    """The times of one run. A single frame goes on by the ``expected`` step and unit, if any.

    Attributes
    ----------
    times : pandas.Index
    step : float or None
        The usual distance between frames; None for a single frame.
    unit : str
        ``"s"`` for dates and durations, ``"row"`` for a table's row numbers, and else the
        one that the coordinate names, if any.
    gaps : ndarray of bool
        Whether each frame but the first comes after a gap.
    """

    def __init__(
        self, times: pd.Index, units: str = "", expected: tuple[float | None, str] = (None, "")
    ) -> None:
        self.times, elapsed = times, _elapsed(times)
        self.unit = units.partition(" ")[0] if pd.api.types.is_numeric_dtype(times) else "s"
        if isinstance(times, pd.RangeIndex):
            self.unit = "row"
        steps = np.diff(elapsed)
        self.step: float | None = None
        self.gaps = self._all_gaps = np.zeros(len(steps), bool)
        self._months, self._offset = 0, None
        if not len(steps):
            step, unit = expected
            self.step = step if (unit == "s") == (self.unit == "s") else None
            if (
                self.step
                and hasattr(times[0], "month")
                and abs(self.step - round(self.step / _MONTH) * _MONTH) < 1
            ):
                self._months = round(self.step / _MONTH)
            return
        if not (steps > 0).all():
            at = int(np.argmin(steps > 0))
            raise ValueError(
                f"Times must increase, but {times[at + 1]} follows {times[at]}. Sort the record "
                "by time and drop repeated or missing stamps; pass separate runs as a list."
            )
        self._offset = _calendar_step(times, steps)
        usual = np.quantile(steps, 0.5, method="lower")
        if self._offset is not None:
            every = pd.date_range(times[0], times[-1], freq=self._offset, unit=times.unit)
            self.gaps = np.diff(every.get_indexer(times)) != 1
            steps = np.where(np.abs(steps - usual) > _JITTER * usual, usual, steps)
        else:
            slack = max(_JITTER * usual, 1.5 * _rounding(elapsed, usual))
            if steps.min() < usual - slack:
                raise ValueError(
                    f"Time steps are uneven: most are {usual:g}{self.unit}, and the shortest is "
                    f"{steps.min():g}{self.unit}. Interpolate the record to one time step first."
                )
            self.gaps = steps > usual + slack
        self._all_gaps, regular = self.gaps, steps[~self.gaps]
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
        frames = frames + len(self._all_gaps) - len(self.gaps)
        stretch = np.cumsum(np.r_[False, self._all_gaps])
        wanted = (frames[:, None] + offsets).ravel()
        owners = np.repeat(stretch[frames], len(offsets))
        times = self.times
        # Within the record its own stamps stand; each unbroken stretch goes on by itself.
        for owner in np.unique(owners):
            first, end = np.searchsorted(stretch, [owner, owner + 1])
            beyond = (owners == owner) & (wanted >= end)
            if beyond.any():
                if self.step is None:
                    return None
                more = self._continue(self.times[first:end], int(wanted[beyond].max()) + 1 - end)
                wanted[beyond] += len(times) - end
                times = times.append(more)
        return times[wanted]

    def _continue(self, times: pd.Index, count: int) -> pd.Index:
        """Return the stamps that follow an unbroken stretch."""
        assert self.step is not None
        ahead, last = np.arange(1, count + 1), times[-1]
        if isinstance(times, pd.PeriodIndex):
            periods = np.diff(self.times.asi8).min() // times.freq.n if len(self.times) > 1 else 1
            return times[[-1] * count] + ahead * periods
        if self._offset is not None:
            return pd.date_range(last, periods=count + 1, freq=self._offset, unit=times.unit)[1:]
        if getattr(times, "tz", None) and self.step > 0.9 * _DAY and len(set(times.time)) == 1:
            # Such stamps keep their hour across a change of daylight saving time.
            naive = Timeline(self.times.tz_localize(None), expected=(self.step, self.unit))
            local = naive._continue(times.tz_localize(None), count)
            return local.tz_localize(times.tz, nonexistent="shift_forward", ambiguous=True)
        if self._months:
            stamps = [self._within_month(last, int(n) * self._months) for n in ahead]
            return pd.Index(stamps).astype(times.dtype)
        if times.dtype == object:
            return pd.Index([last + datetime.timedelta(seconds=n * self.step) for n in ahead])
        if times.dtype.kind == "f":
            more = (
                continued(times.to_numpy(), count) if len(times) > 1 else last + ahead * self.step
            )
            return pd.Index(more)
        # Dates, durations and integers count whole units.
        numeric = pd.api.types.is_numeric_dtype(times)
        counts = times.to_numpy(np.int64) if numeric else times.asi8
        if len(times) < 2:
            unit = 1 if numeric else np.timedelta64(1, "s") / np.timedelta64(1, times.unit)
            spans = np.round(ahead * self.step * unit)
        else:
            grain = np.gcd.reduce(np.diff(counts))
            grains = (counts - counts[0]) // grain
            spans = (continued(grains.astype(float), count) - grains[-1]).astype(np.int64) * grain
        spans = spans.astype(np.int64 if numeric else f"m8[{times.unit}]")
        return times[[-1] * count] + spans

    def _within_month(self, start: Any, months_on: int) -> Any:
        """Place a stamp in a later month as the record places its own."""
        recent = self.times[-12:]
        since = [stamp - _month_start(stamp, 0) for stamp in recent]
        until = [_month_start(stamp, 1) - stamp for stamp in recent]
        opens, closes = _month_start(start, months_on), _month_start(start, months_on + 1)
        if len(set(until)) == 1 and (len(set(since)) > 1 or until[-1].days <= 1):
            return closes - until[-1]
        if since == until:
            return opens + (closes - opens) / 2
        return opens + since[-1]
