"""The score of a forecast, summed a batch at a time."""

from collections.abc import Iterable

import numpy as np


def variance_weighted_r2(pairs: Iterable[tuple[np.ndarray, ...]], weights: np.ndarray) -> float:
    """Return R² weighted by each output's variance, then averaged over channels.

    ``pairs`` yields true and forecast values of shape (rows, steps, channels, *grid), and the
    rows' weights. Values that are NaN are left out. ``weights`` are (channels, *grid).
    """
    origin = None
    count = total = squares = errors = np.zeros(())
    for truth, forecast, shares in pairs:
        shape = (*truth.shape[:3], -1)
        truth, forecast = truth.reshape(shape), forecast.reshape(shape)
        # Sums about a value of each output keep an offset from cancelling the variance.
        seen = np.fmax.reduce(truth, 0)
        origin = seen if origin is None else np.where(np.isnan(origin), seen, origin)
        departure, miss = truth - origin, truth - forecast
        absent = np.isnan(miss)
        if absent.any():
            departure[absent] = miss[absent] = 0
        count = count + shares.sum() - (np.tensordot(shares, absent, 1) if absent.any() else 0)
        if (shares != 1).any():
            roots = np.sqrt(shares)[:, None, None, None]
            departure, miss = roots * departure, roots * miss
        total = total + np.einsum("i,i...", np.sqrt(shares), departure, dtype=np.float64)
        squares = squares + np.einsum("i...,i...", departure, departure, dtype=np.float64)
        errors = errors + np.einsum("i...,i...", miss, miss, dtype=np.float64)
    variation = squares - total**2 / np.maximum(count, 1e-300)
    varying = variation > 0
    weights = weights.reshape(len(weights), -1) * varying
    explained, whole = ((weights * part).sum((0, 2)) for part in (variation - errors, variation))
    exact = errors.sum((0, 2)) == 0
    return float(np.mean(np.where(whole > 0, explained / np.where(whole > 0, whole, 1), exact)))
