"""The criteria. Each leaves out the targets that are NaN."""

import torch
from torch import Tensor, nn


def _squared_errors(forecast: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return squared errors, 0 where the truth is NaN, and where it is not."""
    known = ~truth.isnan()
    return torch.where(known, forecast - truth, 0.0).square(), known


class MeanSquare(nn.Module):
    """The mean squared error, in each cell's ``unit``."""

    def __init__(self, unit: Tensor | float) -> None:
        super().__init__()
        self.unit = unit

    def forward(self, forecast: Tensor, truth: Tensor) -> Tensor:
        """Return the loss of a batch."""
        squares, known = _squared_errors(forecast, truth)
        return (squares / self.unit**2).sum() / known.sum().clamp(min=1)


class LeadNRMSE(nn.Module):
    """Each frame's RMS error in each value's ``unit``, over the square of its lead."""

    def __init__(self, unit: Tensor) -> None:
        super().__init__()
        self.unit = unit

    def forward(self, forecast: Tensor, truth: Tensor) -> Tensor:
        """Return the loss of (rows, leads, channels, *grid) values."""
        squares, known = _squared_errors(forecast / self.unit, truth / self.unit)
        counts = known.flatten(2).sum(2)
        errors = (squares.flatten(2).sum(2) / counts.clamp(min=1) + 1e-12).sqrt()
        weights = (counts > 0) / torch.arange(1, truth.shape[1] + 1, device=truth.device) ** 2
        return (errors * weights).sum() / weights.sum().clamp(min=1e-6)
