"""Rows to learn from, as tables of frame numbers over a record."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ._record import Record

#: From this many runs on, whole ones are held out.
MANY_RUNS = 16
_FEWEST_RESERVED = 4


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

    def divided(self, fraction: float) -> "Split":
        """Hold out a fraction of the rows: the first half as a tail, the rest as a reserve."""
        head, held = self.split(fraction)
        ends, held_ends = self.windows[:, -1], held.windows[:, -1]
        runs = self.record.run_of(ends)
        whole_runs = np.setdiff1d(runs, self.record.run_of(head.windows[:, -1]))
        if len(whole_runs):
            reserved = np.isin(runs, whole_runs[1::2])
            learned, reserve = self[~reserved], self[reserved]
        else:
            learned, reserve = self.split(fraction / 2)
        tail = learned[np.isin(learned.windows[:, -1], held_ends)]
        if min(len(tail), len(reserve)) < _FEWEST_RESERVED:
            return Split(self, head, held, held, self)
        return Split(self, head, tail, reserve, learned)

    def following(self, rows: "Examples", leads: int) -> np.ndarray:
        """Return the (rows, leads) frames after some rows, as far as these examples have them."""
        if not self.continuous:
            return rows.targets[:, :leads]
        known, ends = np.zeros(len(self.record) + 1, bool), rows.windows[:, -1:]
        known[self.frames()] = True
        frames = np.minimum(ends + self.stride * np.arange(1, leads + 1), len(self.record))
        segments = np.r_[self.record.segments, -1]
        there = known[frames] & (segments[frames] == segments[ends])
        return np.where(np.logical_and.accumulate(there, 1), frames, -1)

    def reaching(self, lead: int) -> "Examples":
        """Return the rows that have targets up to a lead."""
        return self[self.targets[:, lead - 1] >= 0]

    def spaced(self, count: int) -> "Examples":
        """Return at most ``count`` evenly spaced rows."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int)]


class Split(NamedTuple):
    """The examples of a fit.

    Attributes
    ----------
    whole : Examples
    head : Examples
        Those that a first network is trained on.
    tail : Examples
        Those that choose its weights and the blend.
    reserve : Examples
        Those that choose nothing, and measure the model. Too few to divide are the tail again.
    learned : Examples
        The head and the tail.
    """

    whole: Examples
    head: Examples
    tail: Examples
    reserve: Examples
    learned: Examples
