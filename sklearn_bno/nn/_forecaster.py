"""The interface that every module of this package offers to an estimator."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._batch import Batch
from ._traits import Traits, like
from .koopman import algebra_device


class Forecaster(nn.Module):
    """Maps windows to the frames that follow them, both in the user's units.

    Parameters
    ----------
    traits : dict
        The fields of :class:`Traits`.
    """

    #: Working memory for one row, in frames. It sets the size of a batch.
    frames_per_row = 2
    #: Whether it forecasts on other grids than the fitted one.
    any_grid = True
    #: Whether it learns from its rows, beyond their traits.
    learns = True

    def __init__(self, traits: dict[str, Any]) -> None:
        super().__init__()
        self.traits = Traits(**traits)
        self.mean, self.scale = self.traits.mean, self.traits.scale

    def fewest_frames(self, length: int) -> int:
        """Return the shortest window that it forecasts from, given the fitted length."""
        return length

    def advance(self, batch: Batch, steps: int) -> Tensor:
        """Continue windows that hold no cycles and no trend."""
        raise NotImplementedError

    def forward(
        self, batch: Batch, steps: int, advance: Callable[[Batch, int], Tensor] | None = None
    ) -> Tensor:
        """Return (rows, steps, channels, *grid) forecasts, or those of one part's ``advance``."""
        anomalies, ahead = self.traits.anomalies(batch, steps)
        future = (advance or self.advance)(anomalies, steps)
        return self.traits.constrain(future if ahead is None else future + ahead, batch)

    def prepare(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return (rows, time, channels, *grid) frames as the learned parts take them."""
        return self.standardise(frames.double(), live)

    def standardise(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return z-scores of (batch, time, channels, *grid) frames, 0 in dead cells."""
        scores = (frames - like(self.mean, frames)) / like(self.scale, frames)
        if self.traits.held is not None:
            scores *= like(self.traits.held == 0, frames)
        return scores if live is None else scores * live

    def to_units(self, scores: Tensor) -> Tensor:
        """Undo :meth:`standardise`."""
        return scores * like(self.scale, scores) + like(self.mean, scores)

    def metric(self, batch: Batch) -> Tensor | None:
        """Return the factor for each value of a frame that gives channels one scale."""
        if self.scale.size == 1:
            return None
        factors = (
            self.scale.min() / self.scale * (self.traits.held is None or self.traits.held == 0)
        )
        metric = np.broadcast_to(factors, batch.shape).ravel()
        return torch.tensor(metric, dtype=torch.float64, device=algebra_device(batch.frames))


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

    def chosen(self) -> dict[str, Any]:
        """Return the settings that training chose."""
        return {}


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
