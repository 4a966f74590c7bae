"""Travelling waves with a known spectrum."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._params import check_params, integer, number, sequence_of


def make_waves(
    n_snapshots: int = 200,
    *,
    shape: Sequence[int] = (32, 64),
    frequencies: ArrayLike = (0.031, 0.073, 0.113),
    growth_rates: ArrayLike = 0.0,
    amplitudes: ArrayLike | None = None,
    wavenumbers: ArrayLike | None = None,
    dt: float = 1.0,
    noise: float = 0.0,
    random_state: Any = None,
) -> np.ndarray:
    """Sample ``sum_j a_j exp(g_j t) cos(2 pi (k_j . x - f_j t))`` on a grid.

    The domain is the periodic unit cube, sampled at cell centres, so every ``shape``
    shows the same flow. Each wave adds the DMD eigenvalues ``exp((g_j ± 2 pi i f_j) dt)``.

    Parameters
    ----------
    n_snapshots : int, default=200
        The number of frames, from ``t = 0``.
    shape : sequence of int, default=(32, 64)
        The grid, with any number of axes.
    frequencies : array-like of shape (waves,), default=(0.031, 0.073, 0.113)
        ``f``, in cycles per unit time.
    growth_rates : float or array-like of shape (waves,), default=0.0
        ``g``, per unit time.
    amplitudes : float or array-like of shape (waves,), default=None
        ``a``. None gives 1, 1/2, 1/3 and so on.
    wavenumbers : array-like of shape (waves, axes), default=None
        ``k``, in cycles across the domain. None gives wave ``j`` that many cycles along
        the last axis, counting from 1, and one cycle along each other axis.
    dt : float, default=1.0
        The time between frames.
    noise : float, default=0.0
        The standard deviation of added Gaussian noise.
    random_state : int, RandomState or None, default=None
        Seeds the noise.

    Returns
    -------
    ndarray of shape (n_snapshots, *shape)
        The field, in float64.

    Examples
    --------
    >>> from sklearn_bno.datasets import make_waves
    >>> make_waves(100, shape=(8, 12, 16)).shape
    (100, 8, 12, 16)
    """
    rules = {
        "n_snapshots": [integer()],
        "shape": [sequence_of(integer())],
        "dt": [number(0)],
        "noise": [number(0, with_low=True)],
    }
    check_params("make_waves", rules, n_snapshots=n_snapshots, shape=shape, dt=dt, noise=noise)
    rates = np.atleast_1d(np.asarray(growth_rates) - 2j * np.pi * np.asarray(frequencies))
    counts = np.arange(1, len(rates) + 1)
    if wavenumbers is None:
        wavenumbers = np.column_stack([np.ones((len(rates), len(shape) - 1)), counts])
    wavenumbers = np.reshape(wavenumbers, (len(rates), len(shape)))
    centres = (np.indices(shape).reshape(len(shape), -1) + 0.5) / np.array(shape)[:, None]
    in_space = np.exp(2j * np.pi * (wavenumbers @ centres))
    in_time = np.exp(dt * np.arange(n_snapshots)[:, None] * rates)
    in_time *= 1 / counts if amplitudes is None else np.asarray(amplitudes)
    field = np.hstack([in_time.real, -in_time.imag]) @ np.vstack([in_space.real, in_space.imag])
    if noise:
        field += check_random_state(random_state).normal(0, noise, field.shape)
    return field.reshape(n_snapshots, *shape)
