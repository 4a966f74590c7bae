"""The one form in which windows reach a module."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ._resample import resample

Region = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Drive:
    """The inputs of each step: those within a window, and from ``start`` on those after it.

    Attributes
    ----------
    numbers : Tensor of shape (rows, steps, numbers)
    fixed : Tensor of shape (rows, fields, *grid)
    changing : Tensor of shape (rows, steps, fields, *grid)
    changed, replaced : Tensor of bool, shape (rows, steps)
        Whether any input has changed so far, and whether one has that never did in training.
    excess : Tensor of shape (rows, steps)
        The furthest that any input has been outside its trained range, over that range's width.
    start : int
    """

    numbers: Tensor
    fixed: Tensor
    changing: Tensor
    changed: Tensor
    replaced: Tensor
    excess: Tensor
    start: int

    def __getitem__(self, rows: slice | Tensor) -> "Drive":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if k != "start"})

    def ahead(self, steps: int) -> slice:
        """Return where some steps after the window stand."""
        return slice(self.start, self.start + steps)

    def later(self, steps: int) -> "Drive":
        """Return the inputs of windows that end some steps later."""
        return replace(self, start=self.start + steps)

    def fields(self, step: int, grid: Sequence[int]) -> Tensor:
        """Return the (rows, fields, *grid) fields of a step after the window."""
        fields = torch.cat([self.fixed, self.changing[:, self.start + step]], 1)
        return (
            resample(fields, grid) if fields.shape[1] else fields.new_empty(len(fields), 0, *grid)
        )

    def channels(self, step: int, grid: Sequence[int]) -> Tensor:
        """Return all inputs of a step after the window, as a corrector reads them."""
        numbers = self.numbers[:, self.start + step].float()[(..., *[None] * len(grid))]
        return torch.cat([numbers.expand(-1, -1, *grid), self.fields(step, grid)], 1)


@dataclass(frozen=True)
class Batch:
    """Some windows.

    Attributes
    ----------
    frames : Tensor
        (rows, length, channels, *grid), or with an ``index`` the distinct
        (frames, channels, *grid) of windows that overlap.
    index : Tensor of shape (rows, length), or None
    live : Tensor of shape (channels, *grid), or None
        False in the cells of a body, where frames hold 0.
    targets : Tensor of shape (rows, frames, channels, *grid), or None
        In training, what the trained part should return, with NaN where that is unknown.
    clock : Tensor of shape (rows, length + steps, features), or None
        The phases of any cycles.
    drive : Drive or None
    region : tuple of ndarray, or None
        In training, the cells along each axis of the trained grid, if the frames are a piece of it.
    """

    frames: Tensor
    index: Tensor | None = None
    live: Tensor | None = None
    targets: Tensor | None = None
    clock: Tensor | None = None
    drive: Drive | None = None
    region: Region | None = None

    def __len__(self) -> int:
        return len(self.frames if self.index is None else self.index)

    def __getitem__(self, rows: slice | Tensor) -> "Batch":
        names = ("frames" if self.index is None else "index", "targets", "clock", "drive")
        parts = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[rows] for name, v in parts.items() if v is not None})

    @property
    def shape(self) -> tuple[int, ...]:
        """``(channels, *grid)``."""
        return tuple(self.frames.shape[2 if self.index is None else 1 :])

    @property
    def length(self) -> int:
        """The number of frames in a row."""
        return (self.frames if self.index is None else self.index).shape[1]

    def before(self, count: int) -> "Batch":
        """Return the rows without their last ``count`` frames."""
        drive = self.drive and self.drive.later(-count)
        if self.index is None:
            return replace(self, frames=self.frames[:, :-count], drive=drive)
        return replace(self, index=self.index[:, :-count], drive=drive)

    def windows(self, last: int = 0) -> Tensor:
        """Return the ``last`` frames, or all, of each row as (rows, time, channels, *grid)."""
        return self.frames[:, -last:] if self.index is None else self.frames[self.index[:, -last:]]
