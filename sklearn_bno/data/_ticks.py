"""Finding the arithmetic that made some evenly spaced numbers, to continue them to the bit."""

# Each rule is used before the loop that made it moves on.
# ruff: noqa: B023

import itertools
from collections.abc import Callable, Iterator

import numpy as np

Rule = Callable[[np.ndarray], np.ndarray]


def decimals_of(values: np.ndarray) -> int | None:
    """Return the number of decimals that the values were rounded to, if they were."""
    wide = values.astype(np.float64)
    # Any float equals itself rounded to more places than it holds.
    places = [n for n in range(10) if 10.0**-n > 8 * np.spacing(np.abs(values).max())]
    rounded = (n for n in places if (wide.round(n).astype(values.dtype) == values).all())
    return next(rounded, None)


def _roundings(value: float) -> list[float]:
    return list(dict.fromkeys(float(f"{value:.{digits}e}") for digits in range(16)))


def _rules(values: np.ndarray) -> Iterator[Rule]:
    """Yield the ways in which people and programs count time, the plainest first."""
    first, kind = float(values[0]), values.dtype.type
    mean = (float(values[-1]) - first) / (len(values) - 1)
    skipped = round(first / mean)
    steps = [*_roundings(mean), float(values[1] - values[0])]
    for guess in (mean, float(values[-1]) / (skipped + len(values) - 1 or 1)):
        steps += [guess + ulps * np.spacing(guess) for ulps in (0, 1, -1, 2, -2)]
    for step, rate in itertools.zip_longest(steps, _roundings(1 / mean), fillvalue=1 / mean):
        start = round(first / step) if step else 0
        yield lambda k: (round(first * rate) + k) / rate
        yield lambda k: (start + k) * step
        yield lambda k: first + k * step
        yield lambda k: first + k / rate
        yield lambda k: (start + k).astype(kind) * kind(step)
        yield lambda k: np.cumsum(np.r_[first, np.full(k.max(), step)], dtype=kind)[k]


def continued(values: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` more of two or more floats, by the first rule that reproduces them."""
    decimals, known = decimals_of(values), np.arange(len(values))
    ahead = len(values) + np.arange(count)

    def stored(numbers: np.ndarray) -> np.ndarray:
        return (numbers if decimals is None else numbers.round(decimals)).astype(values.dtype)

    for rule in _rules(values):
        if all(np.array_equal(stored(rule(k)), values[k]) for k in (known[:16], known)):
            return stored(rule(ahead))
    step = (float(values[-1]) - float(values[0])) / known[-1]
    return stored(float(values[-1]) + (ahead - known[-1]) * step)
