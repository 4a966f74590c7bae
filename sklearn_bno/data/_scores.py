"""The score of a forecast, summed a batch at a time."""

from collections.abc import Iterable

import numpy as np


def variance_weighted_r2(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """Return R² weighted by each output's variance, then averaged over channels.

    ``pairs`` yields true and forecast values of shape (rows, steps, channels, *grid).
    True values that are NaN are left out.
    """
    origin = None
    count = total = squares = errors = np.zeros(())
    for truth, forecast in pairs:
        shape = (*truth.shape[:3], -1)
        truth, forecast = truth.reshape(shape), forecast.reshape(shape)
        # Sums about a value of each output keep an offset from cancelling the variance.
        seen = np.fmax.reduce(truth, 0)
        origin = seen if origin is None else np.where(np.isnan(origin), seen, origin)
        departure, miss = truth - origin, truth - forecast
        absent = np.isnan(truth)
        if absent.any():
            departure[absent] = miss[absent] = 0
        count = count + len(truth) - absent.sum(0)
        total = total + departure.sum(0, dtype=np.float64)
        squares = squares + np.einsum("i...,i...", departure, departure, dtype=np.float64)
        errors = errors + np.einsum("i...,i...", miss, miss, dtype=np.float64)
    variation = squares - total**2 / np.maximum(count, 1)
    varying = variation > 0
    explained = np.where(varying, variation - errors, 0).sum((0, 2))
    whole = np.where(varying, variation, 0).sum((0, 2))
    exact = errors.sum((0, 2)) == 0
    return float(np.mean(np.where(whole > 0, explained / np.where(whole > 0, whole, 1), exact)))
