"""Examples as skorch takes them: a dataset, and an iterator over its batches."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from skorch.dataset import Dataset
from torch import Tensor

from ..data import Examples
from ..nn import Batch
from ._budget import Budget
from ._feed import Feed
from ._team import Team

# A GPU wants whole batches: this allows the paper's 10 frames of 256 x 128.
_ACCELERATOR_VALUES = 10 * 2**15


class Rows(Dataset):
    """Examples, with a (rows, frames) table of what the trained part should return for them.

    ``y``, which scorers see, is the z-scores of the first frame after each row, in its
    live cells. That frame is column ``first`` of the table.
    """

    def __init__(
        self, feed: Feed, examples: Examples, targets: np.ndarray, first: int, values_at_once: int
    ) -> None:
        self.X, self._feed, self._windows = self, feed, examples.windows
        self._targets, self._first, self._len = targets, first, len(examples)
        self._cells = feed.seen().flatten().nonzero()[:, 0]
        values = values_at_once if feed.device.type == "cpu" else _ACCELERATOR_VALUES
        #: The processes that share a pass in order.
        self.team = Team()
        #: The rows that go through the network together.
        self.at_once = max(1, values // math.prod(feed.shape))

    @property
    def y(self) -> Tensor:
        """The (rows, live cells) values that scorers compare a forecast with."""
        return self._y(slice(None))

    def _y(self, rows: np.ndarray | slice) -> Tensor:
        frames = self._feed.prepared(self._targets[rows, self._first])
        return frames.flatten(1).index_select(1, self._cells)

    def like_y(self, output: Tensor) -> Tensor:
        """Return the part of a network's output that ``y`` stands for."""
        return output.detach()[:, self._first].flatten(1).index_select(1, self._cells)

    def __getitem__(self, rows: np.ndarray | slice) -> tuple[Batch, Tensor]:
        return self._feed.training_batch(self._windows[rows], self._targets[rows]), self._y(rows)


def in_order(rows: Rows) -> list[np.ndarray]:
    """Return a pass over some rows, as many at once as is fast."""
    size, order = rows.at_once * rows.team.size, np.arange(len(rows))
    return [rows.team.part(order[start : start + size]) for start in range(0, len(rows), size)]


def shuffled(
    rows: Rows, batch_size: int, seed: list[int], budget: Budget, team: Team
) -> Iterator[np.ndarray]:
    """Yield this process's part of a random pass over some rows, until the budget is spent."""
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(rows))
    # A corrector may draw numbers of its own, as dropout does.
    torch.manual_seed(int(generator.integers(2**31)) + team.rank)
    batches = (team.part(order[at : at + batch_size]) for at in range(0, len(order), batch_size))
    return itertools.takewhile(lambda _: budget.progress < 1, batches)


class Passes:
    """Yields the batches of a new pass over some rows, each time that it is iterated."""

    def __init__(self, rows: Rows, one_pass: Callable[[], Iterable[np.ndarray | slice]]) -> None:
        self._rows, self._one_pass = rows, one_pass

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        return (self._rows[part] for part in self._one_pass())
