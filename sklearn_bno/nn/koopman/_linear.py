"""Fitting a linear step to mode coordinates, and taking it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._growth import OVERFLOW

RIDGES = (0.0, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3)
#: Eigenvalues of a Gram matrix below this share of the largest are rounding error.
ROUNDING = 1e-13


def regressions(before: Tensor, after: Tensor, ridges: Sequence[float], affine: bool) -> Tensor:
    """Fit ``after = before @ matrix + drift`` for each ridge; the drift is the last row."""
    mean_before, mean_after = before.mean(0) * affine, after.mean(0) * affine
    before, after = before - mean_before, after - mean_after
    values, vectors = torch.linalg.eigh(before.T @ before)
    damped = values + values.new_tensor(ridges)[:, None] * values.mean()
    inverse = torch.where(values > ROUNDING * values[-1], 1 / damped, 0.0)
    matrices = vectors @ (inverse[:, :, None] * (vectors.T @ (before.T @ after)))
    return torch.cat([matrices, (mean_after - mean_before @ matrices)[:, None]], 1)


def fit_operators(
    runs: Tensor, controls: Tensor | None, ridges: Sequence[float], affine: bool
) -> Tensor:
    """Fit the last of (count, delays + 1, rank) coordinates to the others, and to any controls."""
    states = runs[:, :-1].flatten(1)
    if controls is None:
        return regressions(states, runs[:, -1], ridges, affine)
    # At the size of the strongest mode, controls are hardly damped by the ridge.
    size = runs[:, -1, 0].square().mean().sqrt()
    operators = regressions(
        torch.cat([states, size * controls], 1), runs[:, -1], ridges, affine=True
    )
    operators[:, states.shape[1] : -1] *= size
    return operators


def companion(operator: Tensor, size: int) -> Tensor:
    """Return the matrix that takes a state of several frames one step on."""
    shift = torch.eye(size).to(operator)[operator.shape[1] :]
    return torch.cat([shift, operator[:size].T])


def advance(states: Tensor, operator: Tensor, steps: int, controls: Tensor | None = None) -> Tensor:
    """Continue (batch, delays, rank) coordinates by (batch, steps, rank).

    The operator's rows are for a state, any (batch, steps, count) controls, and the drift.
    """
    delays, size = states.shape[1], states[0].numel()
    path = torch.cat([states, operator[-1].expand(len(states), steps, -1)], 1)
    if controls is not None:
        path[:, delays:] += controls @ operator[size:-1]
    for step in range(steps):
        path[:, step + delays].addmm_(path[:, step : step + delays].flatten(1), operator[:size])
        if step % 4 == 3:
            state = path[:, step + 1 : step + 1 + delays]
            state /= (state.abs().amax((1, 2), keepdim=True) / OVERFLOW).clamp(min=1.0)
    return path[:, delays:]
