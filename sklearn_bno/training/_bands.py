"""Forecast bands: each cell's usual error, times a quantile of held-out errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter

_LEVELS = np.concatenate([np.linspace(0, 0.99, 100), np.linspace(0.991, 0.999, 9)])
_FOLDS = 4
_SAMPLE = 20_000
MAX_COVERAGE = float(_LEVELS[-1])


def _usual_error(squares: np.ndarray, counts: np.ndarray, smooth: bool) -> np.ndarray:
    """Return the RMS of (leads, channels, *grid) sums, with help from neighbouring cells."""
    if smooth:
        size = (1, 1, *[3] * (squares.ndim - 2))
        squares, counts = (sums + 2 * uniform_filter(sums, size) for sums in (squares, counts))
    # A cell with few errors of its own, or none, takes its channel's.
    cells = tuple(range(2, squares.ndim))
    usual = squares.sum(cells, keepdims=True) / np.maximum(counts.sum(cells, keepdims=True), 1e-6)
    lacking = np.maximum(0.25 * counts.max(cells, keepdims=True) - counts, 0)
    return np.sqrt((np.maximum(squares, 0) + lacking * usual) / np.maximum(counts + lacking, 1e-6))


@dataclass(frozen=True)
class Bands:
    """Half-widths of forecast bands, in units of each channel's deviation.

    Attributes
    ----------
    rms : ndarray of shape (leads, channels, *grid)
        The RMS error of held-out forecasts.
    quantiles : ndarray of shape (leads, channels, levels)
        Quantiles of the absolute error over ``rms``.
    """

    rms: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def calibrate(cls, errors: np.ndarray, *, smooth: bool) -> Self | None:
        """Fit (rows, leads, channels, *grid) errors in time order; NaN is unknown."""
        known = ~np.isnan(errors)
        leads = int((known.reshape(*errors.shape[:2], -1).any(2).sum(0) >= _FOLDS).sum())
        if not leads:
            return None
        errors, known = np.abs(errors[:, :leads]), known[:, :leads]
        folds = np.array_split(np.arange(len(errors)), _FOLDS)
        squares = [np.nansum(errors[rows] ** 2, 0) for rows in folds]
        counts = [known[rows].sum(0, dtype=errors.dtype) for rows in folds]
        all_squares, all_counts = np.sum(squares, 0), np.sum(counts, 0)

        # An RMS flatters the errors that it came from, so each stretch of time is
        # measured against that of the others.
        cells = errors[0, 0, 0].size
        some = np.random.default_rng(0).permutation(cells)[: max(1, _SAMPLE // len(errors))]
        ratios = []
        for rows, own_squares, own_counts in zip(folds, squares, counts, strict=True):
            others = _usual_error(all_squares - own_squares, all_counts - own_counts, smooth)
            others = others.reshape(leads, -1, cells)[..., some]
            sizes = errors[rows].reshape(len(rows), leads, -1, cells)[..., some]
            ratios.append(sizes / np.where(others > 0, others, np.inf))
        pooled = np.moveaxis(np.concatenate(ratios), 0, 2).reshape(leads * errors.shape[2], -1)
        samples = [sample[~np.isnan(sample)] for sample in pooled]
        quantiles = [np.quantile(sample if sample.size else 1.0, _LEVELS) for sample in samples]
        return cls(
            _usual_error(all_squares, all_counts, smooth).astype(np.float32),
            np.reshape(quantiles, (leads, -1, len(_LEVELS))).astype(np.float32),
        )

    def half_width(self, steps: int, coverage: float) -> np.ndarray:
        """Return (steps, channels, *grid) half-widths."""
        factors = np.apply_along_axis(
            lambda row: np.interp(coverage, _LEVELS, row), 2, self.quantiles[:steps]
        )
        return self.rms[:steps] * np.expand_dims(factors, tuple(range(2, self.rms.ndim)))
