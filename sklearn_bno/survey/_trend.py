"""Steady change: a trend of the mean state, and growth of the fluctuation."""

from typing import Any

import numpy as np

from .. import _memory
from ..data import Examples, Record
from ._cycles import Cycles
from ._sample import in_common_units, probe, regress, sample

_FRAMES = 1024
_FEWEST_FRAMES = 24
# A trend that set in late shows only against the shorter end.
_HELD_OUT = (0.25, 0.12)
# On the held-out end, a trend must leave no more than this share of its pattern's error.
_LEFT = 0.4
# Its rise must be this many standard deviations of the scatter about it.
_RISE = 3.0
# The variance of the rest of the flow may change by this factor over the record.
_STEADY = 2.5
# The share by which the future rate is expected to differ from the record's last rate.
_RATE_DOUBT = 0.25


def _places(record: Record, frames: np.ndarray) -> np.ndarray:
    return (frames - record.starts[record.run_of(frames)]).astype(float)


def _line(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit a line, bent once if that fits clearly better; return it and its last slope."""
    best: tuple[float, np.ndarray, float] | None = None
    for bend in [np.inf, *np.quantile(places, np.linspace(0.2, 0.8, 13))]:
        features = np.c_[np.ones(len(places)), places, np.maximum(places - bend, 0)]
        slopes = np.linalg.lstsq(features, values, rcond=None)[0]
        error = np.square(features @ slopes - values).sum() * (1 if np.isinf(bend) else 1.1)
        if best is None or error < best[0]:
            best = error, features @ slopes, slopes[1] + slopes[2]
    assert best is not None
    return best[1], float(best[2])


def _filter(pattern: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the weights that read a pattern's strength, trusting quiet cells most."""
    weights = pattern / (noise + 0.1 * noise.mean() + 1e-30)
    return weights / (np.vdot(weights, pattern) or 1.0)


def _fit(
    places: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Fit (frames, cells) values; return the levels, their last slope, the pattern, its filter."""
    values, levels = values - values.mean(0), places - places.mean()
    for _ in range(2):
        pattern = levels @ values / (levels @ levels or 1.0)
        weights = _filter(pattern, (values - levels[:, None] * pattern).var(0))
        levels, slope = _line(places, values @ weights)
    return levels, slope, pattern, weights


def _pays(places: np.ndarray, values: np.ndarray, held_out: float) -> bool:
    early = places <= np.quantile(places, 1 - held_out)
    if np.count_nonzero(~early) < _FEWEST_FRAMES // 3:
        return False
    levels, slope, pattern, weights = _fit(places[early], values[early])
    values = values - values[early].mean(0)
    foreseen = levels[places[early].argmax()] + slope * (places[~early] - places[early].max())
    found = values @ weights
    before, after = (
        values[early] - levels[:, None] * pattern,
        values[~early] - found[~early, None] * pattern,
    )
    # A flow that is still developing has no steady pattern to carry on.
    sizes = [np.square(part).mean() + 1e-6 for part in (*np.array_split(before, 2), after)]
    # The first held-out frames resemble the last fitted ones, trend or no trend.
    far = places[~early] >= np.median(places[~early])
    return bool(
        np.square(found[~early] - foreseen)[far].mean()
        < _LEFT * np.square(found[~early][far]).mean()
        and max(sizes) < _STEADY * min(sizes)
    )


def _without(cycles: Cycles | None, record: Record, frames: np.ndarray) -> np.ndarray:
    """Return the features of any cycles, which a trend is fitted beside."""
    if cycles is None:
        return np.empty((len(frames), 0))
    return cycles.features(record.times_after(frames, np.zeros(1, int)))


def fit_trend(
    examples: Examples, cycles: Cycles | None, scale: np.ndarray
) -> dict[str, Any] | None:
    """Return the pattern that grows steadily through a record, if carrying it on pays."""
    record, frames = examples.record, sample(examples.frames(), _FRAMES)
    if len(frames) < _FEWEST_FRAMES:
        return None
    places, waves = _places(record, frames), _without(cycles, record, frames)
    values = probe(record, frames, scale)
    if waves.size:
        flat = values.reshape(len(frames), -1)
        fit = np.linalg.lstsq(
            np.c_[waves, np.ones(len(frames)), places / places.max()], flat, rcond=1e-3
        )[0]
        flat -= waves @ fit[:-2]
    values = in_common_units(values)
    if not any(_pays(places, values, held_out) for held_out in _HELD_OUT):
        return None
    levels, slope, _, weights = _fit(places, values)
    wobble = values @ weights - levels
    if np.ptp(levels) < _RISE * wobble.std():
        return None
    size, stride = np.ptp(levels), examples.stride
    origin, pattern = regress(record, frames, np.c_[levels / size, waves])[:2]
    some = sample(np.arange(len(frames)), _memory.STATISTICS_BYTES // record.frame_bytes)
    rest = record.filled(frames[some]) - origin - np.multiply.outer(levels[some] / size, pattern)
    rest -= 0 if cycles is None else np.tensordot(waves[some], cycles.patterns, 1)
    weights = _filter(pattern / scale, np.square(rest / scale).mean(0)) / scale
    trend = {"origin": origin, "pattern": pattern, "filter": weights, "rate": stride * slope / size}

    # A window's own slope counts as far as such slopes were steady.
    length = examples.windows.shape[1]
    rows = examples.spaced(64).windows
    used, places_in = np.unique(rows, return_inverse=True)
    found = _project(record, used, trend, cycles) - np.interp(used, frames, levels / size)
    slopes = (
        np.polyfit(np.arange(length), found[places_in.reshape(rows.shape)].T, 1)[0]
        if length > 2
        else np.inf
    )
    scatter = np.square(slopes).mean() * length**3
    return trend | {"scatter": float(scatter / ((_RATE_DOUBT * trend["rate"]) ** 2 + 1e-300))}


def _project(
    record: Record, frames: np.ndarray, trend: dict[str, Any], cycles: Cycles | None
) -> np.ndarray:
    weights, found = trend["filter"].ravel(), np.empty(len(frames))
    for part in _memory.chunks(len(frames), 2 * record.frame_bytes):
        found[part] = (record.filled(frames[part]) - trend["origin"]).reshape(
            -1, weights.size
        ) @ weights
    if cycles is not None:
        found -= _without(cycles, record, frames) @ (
            cycles.patterns.reshape(-1, weights.size) @ weights
        )
    return found


def trend_levels(examples: Examples, trend: dict[str, Any], cycles: Cycles | None) -> np.ndarray:
    """Return the smoothed strength of a trend's pattern in each frame that the examples use."""
    from scipy.signal import savgol_filter  # Deferred, since few records have a trend.

    record, frames = examples.record, examples.frames()
    levels, span = (
        np.zeros(len(record)),
        2 * max(10, examples.windows.shape[1]) * examples.stride + 1,
    )
    levels[frames] = _project(record, frames, trend, cycles)
    for stretch in np.split(frames, 1 + np.flatnonzero(np.diff(record.segments[frames]))):
        if len(stretch) > 2:
            levels[stretch] = savgol_filter(levels[stretch], min(span, len(stretch)), 1)
    return levels


def growth_rate(examples: Examples, scale: np.ndarray) -> float:
    """Return the factor by which the flow grows in a step, if its runs end in steady growth."""
    record, rows = examples.record, examples.transitions(1, within_rows=True).spaced(256)
    if len(rows) < _FEWEST_FRAMES:
        return 1.0
    ends, runs = rows.windows[:, -1], record.run_of(rows.windows[:, -1])
    changes = probe(record, rows.targets[:, 0], scale) - probe(record, ends, scale)
    changes /= np.abs(changes).max((0, 2), keepdims=True) + 1e-300
    sizes, rates = np.log(np.square(changes).mean((1, 2)) + 1e-300) / 2, []
    for run in np.unique(runs):
        times, logs = (values[runs == run] for values in (ends / examples.stride, sizes))
        times, logs = times[len(times) // 2 :], logs[len(times) // 2 :]
        if len(times) < 8:
            continue
        rate, start = np.polyfit(times, logs, 1)
        last = np.polyfit(times[len(times) // 2 :], logs[len(times) // 2 :], 1)[0]
        rise = rate * np.ptp(times)
        steady = rise > max(0.1, 3 * np.std(logs - start - rate * times)) and last > rate / 2
        rates.append(rate * steady)
    return float(np.exp(np.median(rates or 0.0)))
