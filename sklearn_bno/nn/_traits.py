"""What a module was told about its record, and the parts of a forecast that follow from that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ._batch import Batch
from ._draws import Draws
from ._resample import resample

_HELD_AT_LAST = 2


def like(values: np.ndarray, frames: Tensor) -> Tensor:
    """Return an array as a tensor of the frames' kind."""
    return torch.tensor(np.asarray(values), dtype=frames.dtype, device=frames.device)


class Traits(NamedTuple):
    """Facts about a record. Arrays are in its units, and broadcast over (channels, *grid).

    Attributes
    ----------
    mean, scale : ndarray
        Each variable's mean and deviation.
    held : ndarray or None
        0 for a variable that is forecast; 1 for noise, which goes on at the window's mean;
        2 for flags, which go on as they are. Models do not see the last two.
    limits : ndarray or None
        Floors and ceilings, along a first axis.
    growth : float
        The factor by which the flow grows in a step, and with it every bound on a rollout.
    cycles : dict or None
        With ``patterns``, one for each of a batch's ``clock`` features.
    trend : dict or None
        A ``pattern`` whose strength is ``filter`` times a frame less ``origin``. It grows by
        ``rate`` in a step, and by the window's own slope as far as ``scatter`` allows.
    inputs : list of dict
        The fields of each ``InputSpec``.
    bodies : bool
        Whether runs had different bodies, so that a mask is among the inputs.
    """

    mean: np.ndarray
    scale: np.ndarray
    held: np.ndarray | None = None
    limits: np.ndarray | None = None
    growth: float = 1.0
    cycles: dict[str, Any] | None = None
    trend: dict[str, Any] | None = None
    inputs: Sequence[dict[str, Any]] = ()
    bodies: bool = False

    @property
    def is_forced(self) -> bool:
        """Whether any input varied in time."""
        return any(spec["varies"] for spec in self.inputs)

    def room(self, batch: Batch, steps: int, other: Tensor) -> Tensor:
        """Return the (rows, steps) factors on a rollout's bounds, of another tensor's kind."""
        leads = torch.arange(1, steps + 1, dtype=other.dtype, device=other.device)
        # A little faster than measured, so that the bound does not shape the forecast.
        room = (self.growth ** (1.2 * leads)).clamp(max=1e12).expand(len(batch), -1)
        if batch.drive is None:
            return room
        return room * (1 + 2 * batch.drive.excess[:, batch.drive.ahead(steps)].to(room.device))

    def background(self, clock: Tensor | None, levels: Tensor | None, frames: Tensor) -> Tensor:
        """Return the (rows, time, channels, *grid) cycles and trend, on the grid of some frames."""
        total, grid = frames.new_zeros(()), frames.shape[3:]
        if self.cycles is not None and clock is not None:
            patterns = resample(like(self.cycles["patterns"], frames), grid)
            total = total + torch.tensordot(clock.to(frames), patterns, 1)
        if self.trend is not None and levels is not None:
            pattern = resample(like(self.trend["pattern"], frames), grid)
            total = total + torch.tensordot(levels.to(frames)[..., None], pattern[None], 1)
        return total

    def _levels(self, windows: Tensor, live: Tensor | None, steps: int) -> Tensor:
        """Return the trend's strength through some windows and after them."""
        assert self.trend is not None
        origin, pattern, weights = (
            resample(like(self.trend[name], windows), windows.shape[3:])
            for name in ("origin", "pattern", "filter")
        )
        weights, length = weights if live is None else weights * live, windows.shape[1]
        found = (windows - origin).flatten(2) @ (weights / (weights * pattern).sum()).flatten()
        times = torch.arange(length + steps).to(found) - (length - 1) / 2
        slopes = found @ times[:length] / times[:length].square().sum().clamp(min=0.5)
        trust = 1 / (1 + self.trend["scatter"] / length**3) if length > 2 else 0.0
        rates = self.trend["rate"] + trust * (slopes - self.trend["rate"])
        return found.mean(1, keepdim=True) + rates[:, None] * times

    def anomalies(self, batch: Batch, steps: int) -> tuple[Batch, Tensor | None]:
        """Return a batch without its cycles and trend, and what those add to ``steps`` frames."""
        if self.cycles is None and self.trend is None:
            return batch, None
        windows = batch.windows()
        length, background = windows.shape[1], self.background(batch.clock, None, windows)
        if self.trend is not None:
            plain = windows - background[:, :length] if background.ndim else windows
            background = background + self.background(
                None, self._levels(plain, batch.live, steps), windows
            )
        background = background if batch.live is None else background * batch.live
        return replace(batch, frames=windows - background[:, :length], index=None), background[
            :, length:
        ]

    def constrain(self, future: Tensor, batch: Batch) -> Tensor:
        """Put back the variables that are held, and keep the others within their limits."""
        if self.held is None and self.limits is None:
            return future
        windows = batch.windows()
        if self.held is not None:
            held = like(self.held, future)
            values = torch.where(
                held == _HELD_AT_LAST, windows[:, -1:], windows.mean(1, keepdim=True)
            )
            future = torch.where(held > 0, values, future)
        return future if self.limits is None else future.clamp(*self.bounds(windows, batch.live))

    def constrain_members(self, futures: Tensor, batch: Batch, draws: Draws) -> Tensor:
        """Do the same for (rows, members, steps, ...) futures.

        Noise takes a value from its window, and a flag one from ever further back in that.
        """
        if self.held is None and self.limits is None:
            return futures
        windows = batch.windows()
        if self.held is not None:
            held, length = like(self.held, futures), windows.shape[1]
            rows = torch.arange(len(windows), device=held.device)[:, None, None]
            reach = torch.arange(2, draws.steps + 2, device=held.device).clamp(max=length)
            noise, flags = (
                windows[rows, -1 - draws.places[..., 0] % span] for span in (length, reach)
            )
            values = torch.where(held == _HELD_AT_LAST, flags, noise)
            futures = torch.where(held > 0, values, futures)
        if self.limits is None:
            return futures
        return futures.clamp(*(bound[:, None] for bound in self.bounds(windows, batch.live)))

    def bounds(self, windows: Tensor, live: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return each row's floor and ceiling. A window that passes one shows it to be none."""
        assert self.limits is not None
        floor, ceiling = like(self.limits, windows)
        pooled = [1, *(axis for axis, size in enumerate(floor.shape, 2) if size == 1)]
        slack, bounds = 1e-3 * like(self.scale, windows), []
        for bound, beyond, none in (
            (floor, windows < floor - slack, -torch.inf),
            (ceiling, windows > ceiling + slack, torch.inf),
        ):
            beyond = beyond if live is None else beyond & live
            bounds.append(torch.where(beyond.any(pooled, keepdim=True), none, bound))
        return bounds[0], bounds[1]
