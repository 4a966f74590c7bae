"""A checked record: its runs as one sequence of frames, and what is missing from it."""

import copy
import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._grids import fill_from_neighbours
from .._memory import chunks
from .._progress import progress
from ._inputs import read_run
from ._layout import Alignment
from ._missing import UNRELIABLE, check_values
from ._run import Input, Run, channel_axis_in
from ._runs import named_axis, split_runs
from ._units import seconds_in

# Rounded time stamps move a mean time step by less than this share.
_STEP_TOLERANCE = 0.01


def read_runs(
    data: Any,
    channel_axis: int | str | None = None,
    *,
    fitted: tuple[int | None, str | None] = (None, None),
    thin: bool = False,
    inputs: Sequence[Hashable] = (),
) -> list[Run]:
    """Return the runs of any kind of record.

    Without ``channel_axis``, channels are at the ``fitted`` position or dimension.
    """
    channel_axis = named_axis(data, channel_axis, inputs)
    return [
        read_run(
            run,
            channel_axis_in(run, *fitted) if channel_axis is None else channel_axis,
            inputs,
            thin=thin,
        )
        for run in split_runs(data, inputs)
    ]


def same_step(first: tuple[float, str], second: tuple[float, str]) -> bool:
    """Return whether two time steps, each with its unit, can be the same but for rounding."""
    (step, unit), (other, other_unit) = first, second
    if unit != other_unit and "row" in (unit, other_unit):
        return True
    lengths = seconds_in(unit), seconds_in(other_unit)
    ratios = {(lengths[0] or 1) / (lengths[1] or 1)} | ({1.0} if None in lengths else set())
    return any(math.isclose(step * ratio, other, rel_tol=_STEP_TOLERANCE) for ratio in ratios)


def _alignments(runs: list[Run]) -> list[Alignment]:
    """Check that runs are of one flow, and return how to order each like the first."""
    timed = [
        (run.timeline.step, run.timeline.unit) for run in runs if run.timeline and run.timeline.step
    ]
    for step in timed[1:]:
        if not same_step(timed[0], step):
            raise ValueError(
                f"Runs must share one time step, got {timed[0][0]:g}{timed[0][1]} and "
                f"{step[0]:g}{step[1]}. Resample them to the same step."
            )
    first, alignments = runs[0].layout, [Alignment()]
    for number, run in enumerate(runs[1:], 1):
        alike = sorted(run.layout.shape) == sorted(first.shape)
        if alike:
            alignments.append(first.align(run.layout, ("run 0", f"run {number}")))
        if not alike or alignments[-1].grid_of(run.layout) != first.grid:
            raise ValueError(
                f"Runs must share their frame shape: run 0 has {first.frame} and run {number} "
                f"has {run.layout.frame}. Put them on one grid."
            )
    return alignments


class Record:
    """Runs laid end to end, and numbered as one sequence of frames.

    Attributes
    ----------
    runs : list of Run
    layout : Layout
        That of the first run, in whose order all runs are read.
    starts : ndarray
        The first frame of each run, then the number of frames.
    segments : ndarray
        For each frame, the number of the unbroken stretch of time that it lies in.
    live : ndarray of bool, shape (channels, *grid)
        The cells that hold a value in some frame. The others are a body or land.
    bodies : ndarray of bool, shape (runs, channels, *grid), or None
        The live cells of each run, if those differ.
    lost : ndarray of bool
        The frames in which a channel lacks most of the cells that it usually has.
    holed : ndarray of bool
        The frames that lack any live cell.
    """

    def __init__(self, runs: list[Run]) -> None:
        self.runs, self.alignments = runs, _alignments(runs)
        self.layout, self.frame_bytes = runs[0].layout, runs[0].frame_bytes
        self.dtype = np.result_type(*(run.dtype for run in runs))
        self.starts = np.cumsum([0, *map(len, runs)])
        breaks = np.zeros(len(self), bool)
        for start, run in zip(self.starts, runs, strict=False):
            breaks[start] = True
            if run.timeline is not None:
                breaks[start + 1 : start + len(run)] = run.timeline.gaps
        self.segments = np.cumsum(breaks)
        self._patches: dict[int, np.ndarray] = {}
        self._find_missing()

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _find_missing(self) -> None:
        channels, cells = self.layout.n_channels, math.prod(self.layout.grid)
        counts = np.full((len(self), channels), cells)
        absences, lives = (
            np.zeros(self.layout.shape, int),
            np.zeros((len(self.runs), *self.layout.shape), bool),
        )
        for part, values in self.chunks():
            owners = self.run_of(np.arange(part.start, part.stop))
            if not check_values(values, part.start):
                lives[owners[0] : owners[-1] + 1] = True
                continue
            finite = ~np.isnan(values)
            absences += len(values) - finite.sum(0)
            for owner in np.unique(owners):
                lives[owner] |= finite[owners == owner].any(0)
            counts[part] = np.count_nonzero(finite.reshape(-1, channels, cells), axis=2)
        self.live: np.ndarray = np.asarray(lives.any(0))
        # A sensor that is down for a run is no body, and nor is a hole in a run of a few frames.
        fixed = np.diff(self.starts).min() > 2 and not self.layout.is_unordered
        self.bodies = lives if fixed and (lives != self.live).any() else None
        n_live = self.live.reshape(channels, -1).sum(1)
        if not n_live.all():
            raise ValueError(
                f"Channel {np.argmin(n_live)} is NaN or masked everywhere. Drop that channel, or "
                "check how the record was read."
            )
        self.holed = (counts < n_live).any(1)
        self.lost = self._find_lost(counts, absences)
        self.has_mask = not self.live.all() or self.bodies is not None
        self._carried = None
        if self.layout.is_unordered and self.holed.any():
            tables = [
                pd.DataFrame(self.read(np.arange(a, b)).reshape(b - a, -1))
                for a, b in pairwise(self.starts)
            ]
            self._carried = np.concatenate([table.ffill().bfill().fillna(0) for table in tables])

    def _find_lost(self, counts: np.ndarray, absences: np.ndarray) -> np.ndarray:
        """Judge frames by the cells that are nearly always there, as seasonal ice is not."""
        lost, channels = (counts == 0).any(1), self.layout.n_channels
        short = np.flatnonzero((2 * counts < counts.max(0)).any(1) & ~lost)
        absences = absences.reshape(channels, -1) - (counts == 0).sum(0)[:, None]
        reliable = self.live.reshape(channels, -1) & (absences <= max(1, UNRELIABLE * len(self)))
        for part in chunks(len(short), self.frame_bytes):
            absent = np.isnan(self.read(short[part])).reshape(-1, *reliable.shape)
            lost[short[part]] = (2 * (absent & reliable).sum(2) > reliable.sum(1)).any(1)
        return lost

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield all frames, a few at a time, as :meth:`read` gives them."""
        for part in progress(list(chunks(len(self), self.frame_bytes)), "Reading"):
            yield part, self.read(np.arange(part.start, part.stop))

    def live_in(self, frames: np.ndarray) -> np.ndarray:
        """Return the live cells of some frames' runs, as (frames or 1, channels, *grid)."""
        return self.live[None] if self.bodies is None else self.bodies[self.run_of(frames)]

    def run_of(self, frames: np.ndarray) -> np.ndarray:
        """Return the number of the run that holds each frame."""
        return np.searchsorted(self.starts, frames, side="right") - 1

    def times_after(self, frames: np.ndarray, offsets: np.ndarray) -> pd.Index | None:
        """Return the times ``offsets`` snapshots after each of some frames, frame by frame."""
        owners, parts = self.run_of(frames), []
        for rows in np.split(np.arange(len(frames)), np.flatnonzero(np.diff(owners)) + 1):
            run = owners[rows[0]]
            timeline = self.runs[run].timeline
            times = timeline and timeline.after(frames[rows] - self.starts[run], offsets)
            if times is None:
                return None
            parts.append(times)
        return parts[0].append(parts[1:]) if parts[1:] else parts[0]

    def with_input(self, name: Hashable, given: Input) -> "Record":
        """Return the record with one more input in every run."""
        record = copy.copy(self)
        record.runs = [copy.copy(run) for run in self.runs]
        for run in record.runs:
            run.inputs = run.inputs | {name: given}
        return record

    def patched(self, frame: int, values: np.ndarray) -> "Record":
        """Return the record with (channels, *grid) values for what a lost frame lacks."""
        record, seen = copy.copy(self), self.read(np.array([frame]))[0]
        record._patches = self._patches | {frame: np.where(np.isnan(seen), values, seen)}
        record.lost = self.lost & (np.arange(len(self)) != frame)
        return record

    def read(self, frames: np.ndarray) -> np.ndarray:
        """Return (frames, channels, *grid) values as they are. Never write to them."""
        if len(self.runs) == 1:
            return self.runs[0].read(frames)
        values = np.empty((len(frames), *self.layout.shape), self.dtype)
        owners = self.run_of(frames)
        for owner in np.unique(owners):
            own = owners == owner
            read = self.runs[owner].read(frames[own] - self.starts[owner])
            values[own] = self.alignments[owner].apply(read)
        return values

    def filled(self, frames: np.ndarray, *, blank: float = 0.0) -> np.ndarray:
        """Return frames with drop-outs filled in, and ``blank`` in the dead cells."""
        values = self.read(frames)
        if self.holed[frames].any():
            if self._carried is not None:
                values = self._carried[frames].reshape(values.shape)
            else:
                values = np.array(values, order="C")
                fields = (-1, *self.layout.grid)
                holes = np.isnan(values) & self.live_in(frames)
                fill_from_neighbours(values.reshape(fields), holes.reshape(fields))
        for frame, patch in self._patches.items():
            if frame in frames:
                values[frames == frame] = patch
        return (
            np.where(self.live_in(frames), values, values.dtype.type(blank))
            if self.has_mask
            else values
        )
