"""The interface that every module of this package offers to an estimator."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ._batch import Batch
from .koopman import algebra_device


class Forecaster(nn.Module):
    """Maps windows to the frames that follow them, both in the user's units.

    Parameters
    ----------
    mean, scale : sequence of float
        Each channel's mean and deviation.
    """

    #: Working memory for one row, in frames. It sets the size of a batch.
    frames_per_row = 2
    #: Whether it forecasts on other grids than the fitted one.
    any_grid = True

    def __init__(self, mean: Sequence[float], scale: Sequence[float]) -> None:
        super().__init__()
        self.mean = tuple(mean)
        self.scale = tuple(scale)

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """Return (rows, steps, channels, *grid) forecasts."""
        raise NotImplementedError

    def prepare(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return (rows, time, channels, *grid) frames as the learned parts take them."""
        return self.standardise(frames.double(), live)

    def standardise(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return z-scores of (batch, time, channels, *grid) frames, 0 in dead cells."""
        scores = (frames - per_channel(self.mean, frames)) / per_channel(self.scale, frames)
        return scores if live is None else scores * live

    def to_units(self, scores: Tensor) -> Tensor:
        """Undo :meth:`standardise`."""
        return scores * per_channel(self.scale, scores) + per_channel(self.mean, scores)

    def metric(self, batch: Batch) -> Tensor | None:
        """Return the factor for each value of a frame that gives channels one scale."""
        if len(self.scale) == 1:
            return None
        factors = [min(self.scale) / scale for scale in self.scale]
        metric = torch.tensor(factors, dtype=torch.float64, device=algebra_device(batch.frames))
        return metric.repeat_interleave(math.prod(batch.shape[1:]))


class Stack(nn.Module):
    """The trained part of a network: ``forward(batch)`` aims at ``batch.targets``."""

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights."""
        raise NotImplementedError


class Network(Forecaster):
    """A forecaster with weights that are trained on ``grid``, from the last ``reads`` frames."""

    stack: Stack
    grid: tuple[int, ...]
    reads: int


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Return a module's weights and buffers. A ``state_dict`` may hold other things too."""
    return {
        name: value.detach()
        for name, value in (*module.named_parameters(), *module.named_buffers())
    }


def set_tensors(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Take back the result of :func:`tensors_of`."""
    if differing := tensors.keys() ^ tensors_of(module).keys():
        raise ValueError(
            f"The saved weights are not those of this network: they differ in {sorted(differing)}. "
            "Restore the corrector that the model was fitted with."
        )
    for name, weight in module.named_parameters():
        weight.detach().copy_(tensors[name].view(weight.shape))
    for name, buffer in module.named_buffers():
        # Some buffers take their size and precision from the data.
        buffer.data = tensors[name].to(buffer.device, copy=True)


def per_channel(values: Sequence[float], frames: Tensor) -> Tensor:
    """Shape one value a channel to broadcast over (batch, time, channels, *grid)."""
    return frames.new_tensor(values).view(-1, *[1] * (frames.ndim - 3))
