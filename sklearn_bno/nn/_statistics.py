"""What a network knows of its flow without training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class FlowStatistics(nn.Module):
    """Every buffer that comes from the data, in z-scores on the trained grid.

    Attributes
    ----------
    mean_flow, activity, reach : Tensor of shape (channels, *grid)
        Each cell's mean, and its RMS and largest departure from that.
    seen : Tensor of shape (channels, *grid)
        The cells that held values.
    fluctuation, pace : Tensor of shape (channels, 1, ...)
        Each channel's RMS departure from the mean flow, and its RMS change in one step.
    """

    mean_flow: Tensor
    activity: Tensor
    reach: Tensor
    seen: Tensor
    fluctuation: Tensor
    pace: Tensor

    def __init__(self, channels: int, grid: Sequence[int]) -> None:
        super().__init__()
        for name in ("mean_flow", "activity", "reach"):
            self.register_buffer(name, torch.zeros(channels, *grid))
        self.register_buffer("seen", torch.ones(channels, *grid, dtype=torch.bool))
        for name in ("fluctuation", "pace"):
            self.register_buffer(name, torch.ones(channels, *[1] * len(grid)))

    def measure(self, frames: Tensor, changes: Tensor, seen: Tensor) -> None:
        """Take the statistics from (count, channels, *grid) frames and one-step changes."""

        def size(squares: Tensor) -> Tensor:
            cells = seen.reshape(len(seen), -1).sum(1).clamp(min=1)
            sizes = (squares.reshape(len(seen), -1).sum(1) / cells).sqrt()
            return torch.where(sizes > 0, sizes, 1.0).view_as(self.pace)

        low, high = frames.aminmax(dim=0)
        self.seen = seen
        self.mean_flow = frames.mean(0)
        self.activity = (frames - self.mean_flow).square_().mean(0).sqrt() * (high > low)
        self.reach = torch.maximum(high - self.mean_flow, self.mean_flow - low)
        self.fluctuation, self.pace = size(self.activity**2), size(changes.square().mean(0))
