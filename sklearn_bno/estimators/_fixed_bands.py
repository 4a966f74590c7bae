"""The bands of a model that was saved in format 1, which has no members."""

from dataclasses import dataclass

import numpy as np

from ..training import at_coverage


@dataclass(frozen=True)
class FixedBands:
    """Half-widths around the single forecast, in units of each channel's deviation.

    Attributes
    ----------
    rms : ndarray of shape (leads, channels, *grid)
        The RMS error of held-out forecasts.
    quantiles : ndarray of shape (leads, channels, levels)
        Quantiles of the absolute error over ``rms``.
    """

    rms: np.ndarray
    quantiles: np.ndarray

    @property
    def squares(self) -> np.ndarray:
        """The (leads, channels) mean squared error."""
        return np.square(self.rms).reshape(*self.rms.shape[:2], -1).mean(2)

    def half_width(self, steps: int, coverage: float, grid: tuple[int, ...]) -> np.ndarray:
        """Return (steps, channels, *grid) half-widths."""
        if steps > len(self.rms) or grid != self.rms.shape[2:]:
            raise ValueError(
                f"This model was saved by release 0.1.0, and its bands cover {len(self.rms)} leads "
                f"on the grid {self.rms.shape[2:]}; got n_steps={steps} on {grid}. Bands for any "
                "lead and grid come from members, which need a new fit."
            )
        factors = at_coverage(self.quantiles[:steps], coverage)
        return self.rms[:steps] * np.expand_dims(factors, tuple(range(2, self.rms.ndim)))
