"""Training on pieces of a large grid, which gives many more steps in a limited time.

It suits a flow that is alike everywhere, whose network treats all places alike.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..data import Examples
from ..nn import Batch
from ._feed import Feed
from ._rows import Rows

# A piece has a patch for each this many seconds of the limit, and this many patches at least.
_SECONDS_PER_PATCH, _FEWEST_PATCHES = 0.06, 576
# Smaller savings do not make up for the cells that are lost at the cuts.
_LEAST_SAVING = 6
# Cells within this many patches of a cut lack neighbours, and are not scored. A piece is at
# least this many patches long, so that enough are left.
_MARGIN, _SHORTEST = 3, 14


def patches_in_piece(patches: float, axes: int, seconds: float | None) -> float | None:
    """Return the size of a piece of a grid of some patches, or None to train on all of it."""
    wanted = max(_FEWEST_PATCHES, _SHORTEST**axes, (seconds or math.inf) / _SECONDS_PER_PATCH)
    return wanted if _LEAST_SAVING * wanted <= patches else None


def piece_shape(grid: Sequence[int], strides: Sequence[Sequence[int]], patches: float) -> list[int]:
    """Return the cells along each axis of a piece that a U-Net's levels divide."""
    shape = list(grid)
    # The shortest axes come first, so that the others get what those cannot use.
    for done, axis in enumerate(np.argsort(np.divide(grid, strides[0]))):
        patch, total = strides[0][axis], math.prod(stride[axis] for stride in strides)
        cells = patch * patches ** (1 / (len(grid) - done))
        shape[axis] = min(grid[axis], total * round(max(cells, _SHORTEST * patch) / total))
        patches /= shape[axis] / patch
    return shape


class Pieces(Rows):
    """Rows of which each batch is cut at a random place. A pass covers about every cell."""

    def __init__(
        self,
        feed: Feed,
        examples: Examples,
        leads: int,
        shape: Sequence[int],
        patch: Sequence[int],
        periodic: Sequence[bool],
    ) -> None:
        self._axes = list(zip(feed.shape[1:], shape, patch, periodic, strict=True))
        copies = round(math.prod(feed.shape[1:]) / math.prod(shape))
        examples = examples[np.repeat(np.arange(len(examples)), copies)]
        super().__init__(feed, examples, examples.targets[:, :leads], 0, 0)
        self.at_once = len(examples)

    def like_y(self, output: Tensor) -> Tensor:
        """Return the first lead of a piece."""
        return output.detach()[:, 0].flatten(1)

    def __getitem__(self, rows: np.ndarray | slice) -> tuple[Batch, Tensor]:
        region, unscored = [], []
        for size, length, patch, wraps in self._axes:
            margin = _MARGIN * patch
            # Starts beyond an open end are moved in, so that its cells are seen as often as others.
            start = int(torch.randint(size, ())) * (length < size)
            start = start if wraps else int(np.clip(start - length // 2, 0, size - length))
            region.append(np.arange(start, start + length) % size)
            cuts = (start > 0, start + length < size) if not wraps else (length < size,) * 2
            unscored.append(np.r_[: margin * cuts[0], length - margin * cuts[1] : length])
        batch = self._feed.training_batch(self._windows[rows], self._targets[rows], tuple(region))
        assert batch.targets is not None
        for axis, cells in enumerate(unscored, start=3):
            batch.targets.index_fill_(
                axis, torch.from_numpy(cells).to(batch.frames.device), math.nan
            )
        return batch, self.like_y(batch.targets)
