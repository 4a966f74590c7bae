"""The interface that every module of this package offers to an estimator."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ._gram import algebra_device
from ._koopman import Koopman


class Forecaster(nn.Module):
    """Maps windows to the frames that follow them, both in the user's units.

    ``forward(frames, index, live, steps)`` returns (batch, steps, channels, *grid).
    ``frames`` is (batch, length, channels, *grid) with ``index=None``, or the distinct
    (frames, channels, *grid) of overlapping windows with a (batch, length) index.
    ``live`` is None, or is false in the cells of a body, where frames hold 0.

    Parameters
    ----------
    mean, scale : sequence of float
        Each channel's mean and deviation.
    """

    #: Working memory for one row, in frames. It sets the size of a batch.
    frames_per_row = 2

    def __init__(self, mean: Sequence[float], scale: Sequence[float]) -> None:
        super().__init__()
        self.mean = tuple(mean)
        self.scale = tuple(scale)

    def standardise(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return z-scores of (batch, time, channels, *grid) frames, 0 in dead cells."""
        scores = (frames - per_channel(self.mean, frames)) / per_channel(self.scale, frames)
        return scores if live is None else scores * live

    def to_units(self, scores: Tensor) -> Tensor:
        """Undo :meth:`standardise`."""
        return scores * per_channel(self.scale, scores) + per_channel(self.mean, scores)

    def metric(self, frames: Tensor, index: Tensor | None) -> Tensor | None:
        """Return the factor for each value of a frame that gives channels one scale."""
        if len(self.scale) == 1:
            return None
        cells = frames.shape[3 if index is None else 2 :].numel()
        factors = [min(self.scale) / scale for scale in self.scale]
        metric = torch.tensor(factors, dtype=torch.float64, device=algebra_device(frames))
        return metric.repeat_interleave(cells)


def per_channel(values: Sequence[float], frames: Tensor) -> Tensor:
    """Shape one value a channel to broadcast over (batch, time, channels, *grid)."""
    return frames.new_tensor(values).view(-1, *[1] * (frames.ndim - 3))


def as_rows(frames: Tensor, index: Tensor | None, last: int | None = None) -> Tensor:
    """Return the ``last`` frames, or all, of each window as (batch, time, ...)."""
    start = -last if last else 0
    return frames[:, start:] if index is None else frames[index[:, start:]]


class WindowDMD(Forecaster):
    """Decomposes each window by itself, on any grid. It has nothing to learn."""

    def __init__(
        self,
        mean: Sequence[float],
        scale: Sequence[float],
        rank: int,
        delays: int,
        anchor: str,
        max_growth: float | str | None,
    ) -> None:
        super().__init__(mean, scale)
        self.koopman = Koopman(rank, delays=delays, anchor=anchor, max_growth=max_growth)

    def forward(
        self, frames: Tensor, index: Tensor | None, live: Tensor | None, steps: int
    ) -> Tensor:
        """Forecast ``steps`` frames; see :class:`Forecaster`."""
        return self.koopman(frames, index, self.metric(frames, index), steps=steps)
