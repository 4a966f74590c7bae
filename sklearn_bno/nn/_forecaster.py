"""The interface that every module of this package offers to an estimator."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._batch import Batch
from ._draws import Draws
from ._resample import resample
from ._traits import Traits, like
from .koopman import algebra_device


def _cell_mean(frames: Tensor, live: Tensor | None) -> Tensor:
    """Average (rows, time, channels, *grid) frames, which are 0 in dead cells, over the others."""
    totals = frames.reshape(*frames.shape[:3], -1).mean(3)
    if live is not None:
        totals = totals / live.reshape(len(live), -1).to(frames).mean(1).clamp(min=1e-9)
    return totals[(..., *[None] * (frames.ndim - 3))]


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
    #: Whether its members lie around the single forecast at every lead.
    centred = True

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

    def members(self, batch: Batch, draws: Draws) -> Tensor:
        """Return (rows, members, steps, channels, *grid) futures that are equally likely."""
        anomalies, ahead = self.traits.anomalies(batch, draws.steps)
        futures = self.scatter(anomalies, draws)
        futures = futures if ahead is None else futures + ahead[:, None]
        return self.traits.constrain_members(futures, batch, draws)

    def scatter(self, batch: Batch, draws: Draws) -> Tensor:
        """Return the members of windows that hold no cycles and no trend.

        A module that can go on from a disturbed frame does that instead.
        """
        return self.dressed(self.advance(batch, draws.steps), batch, draws)

    def next_unrest(self, batch: Batch) -> Tensor | None:
        """Return the unrest of the step after each window, if its members' errors follow that."""
        return None

    def dressed(self, future: Tensor, batch: Batch, draws: Draws) -> Tensor:
        """Return members around a forecast: it gives way to the window's frames as it fails."""
        windows = self.standardise(batch.windows(), batch.live)
        mean, grid = windows.mean(1, keepdim=True), windows.shape[3:]
        departures, own = windows - mean, self.standardise(future, batch.live) - mean
        energy, own_energy = (_cell_mean(part.square(), batch.live) for part in (departures, own))
        energy = energy.mean(1, keepdim=True)
        growth = (draws.growth * draws.sizes[:, None, None] ** 2).to(own).view_as(own_energy)
        kept = (1 - (growth + own_energy - energy).clamp(0 * growth, growth) / own_energy).clamp(
            0, 1
        )
        members = draws.mixed(departures) * (growth / energy).nan_to_num(0, 0).sqrt()[:, None]
        members += (mean + own * kept.nan_to_num(1).sqrt())[:, None]
        for step in range(draws.steps):
            members[:, :, step] += resample(draws.error(step), grid).unflatten(0, (len(own), -1))
        return self.to_units(members)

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
