"""What a fitted model knows of its own errors, and the members and bands that follow."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from ..nn import ErrorScale
from ._feed import Chance, Feed

#: The coverages at which a band is calibrated.
LEVELS = np.concatenate([np.linspace(0, 0.99, 100), np.linspace(0.991, 0.999, 9)])
MAX_COVERAGE = float(LEVELS[-1])


def at_coverage(quantiles: np.ndarray, coverage: float) -> np.ndarray:
    """Read (leads, channels, levels) quantiles at one level."""
    return np.apply_along_axis(lambda row: np.interp(coverage, LEVELS, row), 2, quantiles)


@dataclass(frozen=True)
class Uncertainty:
    """The errors that members meet, and the calibration of the band that they give.

    Attributes
    ----------
    errors : ndarray of shape (count, channels, *trained grid)
        One-step errors on held-out rows, in z-scores.
    scale : tuple
        The fields of the ``ErrorScale`` that they have been divided by.
    squares : ndarray of shape (leads, channels)
        The single forecast's mean squared error on the reserve, in z-scores.
    n_members : int
        The members behind a band.
    quantiles : ndarray of shape (leads, channels, levels), or None
        How far the truth lay from the members' mean, in their spreads.
    """

    errors: np.ndarray
    scale: tuple[float, ...]
    squares: np.ndarray
    n_members: int
    quantiles: np.ndarray | None = None

    def chance(self, steps: int, sizes: np.ndarray, seeds: np.ndarray) -> Chance:
        """Return what members of some rows need, whose errors are ``sizes`` times the usual."""
        squares = np.maximum.accumulate(self.squares.astype(np.float64)) + 1e-60
        count, half = len(squares), max(1, len(squares) // 2)
        # Beyond the measured leads, the error goes on growing by the same power of the lead.
        power = np.log(squares[-1] / squares[half - 1]) / np.log(max(2, count / half))
        leads = np.arange(1, steps + 1)[:, None]
        ahead = squares[leads[:, 0].clip(1, count) - 1] * (leads / count).clip(1) ** power.clip(
            0, 2
        )
        growth = (ahead - squares[0]).clip(0, 1e30).astype(np.float32)
        return Chance(self.errors, ErrorScale(*self.scale), growth, sizes.astype(np.float32), seeds)

    def moments(
        self, feed: Feed, windows: np.ndarray, future: np.ndarray, chance: Chance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a band's middle less the single forecast, and the spread about it, in z-scores."""
        total, squares = np.zeros((2, *future.shape), np.float32)
        scale = feed.in_record_order(feed.module.scale).astype(future.dtype)
        for (rows, _), members in feed.members(windows, future.shape[1], self.n_members, chance):
            departures = np.nan_to_num((members - future[rows, None]) / scale).clip(-1e15, 1e15)
            total[rows] += departures.sum(1)
            squares[rows] += np.square(departures).sum(1)
        mean = total / self.n_members * (not feed.module.centred)
        variance = (squares / self.n_members - mean**2).clip(0)
        if not feed.record.layout.is_unordered and feed.module.scale.size == len(scale):
            # Few members give a noisy variance, which its neighbours steady.
            live, size = ~np.isnan(future), (1, 1, 1, *[3] * (future.ndim - 3))
            sums, counts = (
                part + 2 * uniform_filter(part, size)
                for part in (variance, live.astype(np.float32))
            )
            variance = sums.clip(0) / counts.clip(1e-6)
        return mean, np.sqrt(variance)
