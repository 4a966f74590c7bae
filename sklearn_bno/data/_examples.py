"""Rows to learn from, as tables of frame numbers over a record."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._record import Record

#: From this many runs on, whole ones are held out.
MANY_RUNS = 16


@dataclass(frozen=True)
class Examples:
    """Windows and the frames that follow them, in the order of time.

    Attributes
    ----------
    record : Record
    windows : ndarray of shape (rows, length)
        Frame numbers.
    targets : ndarray of shape (rows, depth)
        Frame numbers, and -1 from where a row's targets stop. The depth can exceed
        the horizon, by frames that other rows hold.
    horizon : int
    continuous : bool
        Whether targets continue the record that the windows come from.
    stride : int
    """

    record: Record
    windows: np.ndarray
    targets: np.ndarray
    horizon: int
    continuous: bool
    stride: int = 1

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, rows: Any) -> "Examples":
        return replace(self, windows=self.windows[rows], targets=self.targets[rows])

    def frames(self) -> np.ndarray:
        """Return the distinct frames of all windows and targets."""
        used = np.zeros(len(self.record) + 1, bool)
        used[self.windows] = used[self.targets] = True
        return np.flatnonzero(used[:-1])

    def transitions(self, width: int, *, within_rows: bool) -> "Examples":
        """Return one example for each frame that comes after ``width`` known ones.

        Those are all targets up to the horizon and, if asked, frames within the rows.
        """
        length, depth = self.windows.shape[1], self.targets.shape[1]
        table = np.hstack([self.windows, self.targets, np.full((len(self), self.horizon), -1)])
        first = width if within_rows else length
        # Column by column, so that the copy which is kept has the most targets left.
        frames, where = np.unique(table[:, first : length + self.horizon].T, return_index=True)
        column, row = np.divmod(where[frames >= 0], max(len(self), 1))
        picked = table[row[:, None], first + column[:, None] + np.arange(-width, depth)]
        return replace(self, windows=picked[:, :width], targets=picked[:, width:])

    def split(self, fraction: float) -> tuple["Examples", "Examples"]:
        """Return the head and the tail, which share no target.

        The tail is the end of each run, since any one of a few runs may be the only one of its
        kind. Of many runs it is some whole ones, which is a truer test.
        """
        runs = self.record.run_of(self.windows[:, -1])
        kinds, firsts, counts = np.unique(runs, return_index=True, return_counts=True)
        if len(kinds) >= MANY_RUNS and fraction:
            count = min(math.ceil(fraction * len(kinds) - 1e-9), len(kinds) - 1)
            held = np.isin(runs, kinds[((np.arange(count) + 0.5) * len(kinds) / count).astype(int)])
            return self[~held], self[held]
        sizes = np.ceil(fraction * counts - 1e-9).astype(int)
        sizes[sizes >= counts] = 0
        cuts = np.repeat(firsts + counts - sizes, counts)
        held = np.arange(len(self)) >= cuts
        limits = np.r_[self.targets[:, 0], 0][cuts]
        overlap = (self.targets >= limits[:, None]) & np.repeat(sizes > 0, counts)[:, None]
        return replace(self, targets=np.where(overlap, -1, self.targets))[~held], self[held]

    def reaching(self, lead: int) -> "Examples":
        """Return the rows that have targets up to a lead."""
        return self[self.targets[:, lead - 1] >= 0]

    def spaced(self, count: int) -> "Examples":
        """Return at most ``count`` evenly spaced rows."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int)]
