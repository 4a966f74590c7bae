"""The random part of an ensemble: which held-out errors each member meets, and when."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ._unrest import ErrorScale

# A member follows the held-out errors in their order for about this many steps, since a
# model that errs in one step tends to err alike in the next.
_STRETCH = 8


def lots(seeds: np.ndarray, members: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, members, steps, 2) places and weights of :class:`Draws`.

    A row's lots depend on its seed alone, and begin alike for any number of steps.
    """
    chances = np.stack([np.random.default_rng(seed).random((steps, members, 4)) for seed in seeds])
    chances, times = chances.swapaxes(1, 2), np.arange(steps)
    began = np.maximum.accumulate(times * (chances[..., 0] < 1 / _STRETCH), 2)
    chances = np.take_along_axis(chances, began[..., None], 2)
    angles = 2 * np.pi * chances[..., 1]
    return (
        (2**30 * chances[..., 2:]).astype(np.int64) + (times - began)[..., None],
        np.stack([np.cos(angles), np.sin(angles)], 3).astype(np.float32),
    )


@dataclass(frozen=True)
class Draws:
    """For each member and step, a mix of two samples that has the variance of one.

    Attributes
    ----------
    errors : Tensor of shape (count, channels, *grid)
        A model's one-step errors on held-out rows, as its ``prepare`` gives frames.
    scale : ErrorScale
        What they have been divided by.
    growth : Tensor of shape (steps, channels)
        The mean square by which its error at each lead exceeds that at the first.
    sizes : Tensor of shape (rows,)
        How many times larger than that its errors are on each window.
    places, weights : Tensor of shape (rows, members, steps, 2)
        Which two samples to take, modulo their number, and how much of each.
    """

    errors: Tensor
    scale: ErrorScale
    growth: Tensor
    sizes: Tensor
    places: Tensor
    weights: Tensor

    @property
    def members(self) -> int:
        """The number of members in a row."""
        return self.places.shape[1]

    @property
    def steps(self) -> int:
        """The number of steps."""
        return self.places.shape[2]

    def __getitem__(self, rows: Tensor) -> Self:
        parts = {name: getattr(self, name)[rows] for name in ("sizes", "places", "weights")}
        return replace(self, **parts)

    def owners(self) -> Tensor:
        """Return the row of each member, with the members of a row together."""
        rows = torch.arange(len(self.sizes), device=self.sizes.device)
        return rows.repeat_interleave(self.members)

    def error(self, step: int) -> Tensor:
        """Return the (rows * members, channels, *grid) errors of one step."""
        weights = (self.weights[:, :, step] * self.sizes[:, None, None]).flatten(0, 1)
        first, second = (self.places[:, :, step].flatten(0, 1) % len(self.errors)).T
        weights = weights.T[(..., *[None] * (self.errors.ndim - 1))]
        return (self.errors[first] * weights[0]).addcmul_(self.errors[second], weights[1])

    def mixed(self, samples: Tensor) -> Tensor:
        """Return (rows, members, steps, ...) mixes of each row's (rows, count, ...) samples."""
        shares = samples.new_zeros(*self.places.shape[:3], samples.shape[1])
        # Other digits of the places than those that choose the errors.
        began = self.places - torch.arange(self.steps, device=shares.device)[:, None]
        places = (self.places + began // 2**12) % samples.shape[1]
        shares.scatter_add_(3, places, self.weights.to(shares))
        flat = shares.flatten(1, 2) @ samples.reshape(*samples.shape[:2], -1)
        return flat.view(*shares.shape[:3], *samples.shape[2:])
