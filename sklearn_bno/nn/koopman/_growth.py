"""Stepping a linear operator, and bounding how far that may stray."""

from typing import NamedTuple

import torch
from torch import Tensor

_BACKTEST_RANGE = (1e-12, 1e3)
#: Far beyond any growth bound, and still safe to square in float64.
OVERFLOW = 1e100


class GrowthBound(NamedTuple):
    """A forecast may stray ``least`` radii from the mean, or ``earned`` over its backtest."""

    least: float = 2.0
    earned: float = 0.01

    @classmethod
    def of(cls, max_growth: "float | str | tuple[float, ...] | None") -> "GrowthBound | None":
        """Read a ``max_growth`` option, or a saved bound."""
        if max_growth is None:
            return None
        if isinstance(max_growth, tuple):
            return cls(*max_growth)
        return cls() if isinstance(max_growth, str) else cls(float(max_growth), 0.0)

    def radii(self, backtest: Tensor) -> Tensor:
        """Return the bound for each backtest."""
        return (self.earned / backtest).clamp(min=self.least)


def shrinkage(squared_distance: Tensor, limit: Tensor) -> Tensor:
    """Return the factor, at most 1, that brings a distance within its limit."""
    tiny = torch.finfo(squared_distance.dtype).tiny ** 0.5
    return (limit / squared_distance.clamp(min=tiny).sqrt()).clamp(max=1.0)


def backtest_ratio(squared_error: Tensor, squared_change: Tensor) -> Tensor:
    """Return a forecast's error over that of persistence, with 0/0 read as 0."""
    tiny = torch.finfo(squared_error.dtype).tiny
    ratio = squared_error.clamp(min=0) / squared_change.clamp(min=tiny)
    return ratio.sqrt().clamp(*_BACKTEST_RANGE).detach()


def iterate(operator: Tensor, drift: Tensor, state: Tensor, steps: int) -> Tensor:
    """Return ``steps + 1`` states of ``c -> operator c + drift``, as columns."""
    states = [state]
    for step in range(steps):
        state = operator @ state + drift
        if step % 4 == 3:
            peak = state.detach().abs().amax(-2, keepdim=True)
            state = state / (peak / OVERFLOW).clamp(min=1.0)
        states.append(state)
    return torch.cat(states, -1)
