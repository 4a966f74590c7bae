"""A checked record: its runs as one sequence of frames, and what is missing from it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._grids import fill_from_neighbours
from .._memory import chunks
from .._progress import progress
from ._run import Run, channel_axis_in

# Rounded time stamps move a mean time step by less than this share.
_STEP_TOLERANCE = 0.01


def is_list_of_runs(data: Any) -> bool:
    """Tell a list of arrays from nested lists of numbers."""
    return (
        isinstance(data, list | tuple)
        and len(data) > 0
        and all(len(getattr(item, "shape", getattr(item, "dims", ()))) for item in data)
    )


def read_runs(
    data: Any,
    channel_axis: int | str | None = None,
    *,
    fitted: tuple[int | None, str | None] = (None, None),
    thin: bool = False,
) -> list[Run]:
    """Return the runs of any kind of record.

    Without ``channel_axis``, channels are at the ``fitted`` position or dimension.
    """
    return [
        Run(run, channel_axis_in(run, *fitted) if channel_axis is None else channel_axis, thin=thin)
        for run in (data if is_list_of_runs(data) else [data])
    ]


def same_step(first: float, second: float) -> bool:
    """Return whether two time steps differ by rounding at most."""
    return math.isclose(first, second, rel_tol=_STEP_TOLERANCE)


def _check_alike(runs: list[Run]) -> None:
    first = runs[0].layout
    for number, run in enumerate(runs):
        layouts = [(one.frame, one.dims, one.channel_names) for one in (first, run.layout)]
        if any(None not in pair and pair[0] != pair[1] for pair in zip(*layouts, strict=True)):
            raise ValueError(
                f"Runs must share their frame shape, dimensions and channels: run 0 has "
                f"{layouts[0]} and run {number} has {layouts[1]}. Put them on one grid."
            )
    steps = [run.timeline.step for run in runs if run.timeline and run.timeline.step]
    if steps and not same_step(min(steps), max(steps)):
        raise ValueError(
            f"Runs must share one time step, got {min(steps):g} and {max(steps):g}. "
            "Resample them to the same step."
        )


class Record:
    """Runs laid end to end, and numbered as one sequence of frames.

    Attributes
    ----------
    runs : list of Run
    layout : Layout
        That of the first run, which all runs share.
    starts : ndarray
        The first frame of each run, then the number of frames.
    segments : ndarray
        For each frame, the number of the unbroken stretch of time that it lies in.
    live : ndarray of bool, shape (channels, *grid)
        The cells that hold a value in some frame. The others are a body or land.
    lost : ndarray of bool
        The frames in which a channel lacks most of its live cells.
    holed : ndarray of bool
        The frames that lack any live cell.
    """

    def __init__(self, runs: list[Run]) -> None:
        _check_alike(runs)
        self.runs = runs
        self.layout, self.frame_bytes = runs[0].layout, runs[0].frame_bytes
        self.dtype = np.result_type(*(run.dtype for run in runs))
        self.starts = np.cumsum([0, *map(len, runs)])
        breaks = np.zeros(len(self), bool)
        for start, run in zip(self.starts, runs, strict=False):
            breaks[start] = True
            if run.timeline is not None:
                breaks[start + 1 : start + len(run)] = run.timeline.gaps
        self.segments = np.cumsum(breaks)
        self._find_missing()

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _find_missing(self) -> None:
        channels, cells = self.layout.n_channels, math.prod(self.layout.grid)
        self.live = np.zeros((channels, *self.layout.grid), bool)
        counts = np.full((len(self), channels), cells)
        for part, values in self.chunks():
            finite = np.isfinite(values)
            if finite.all():
                self.live[...] = True
                continue
            if (infinite := np.isinf(values)).any():
                raise ValueError(
                    f"Frame {part.start + np.argwhere(infinite)[0, 0]} contains infinity. Cut the "
                    "record before it diverges, or mark bad values as NaN."
                )
            self.live |= finite.any(0)
            counts[part] = np.count_nonzero(finite.reshape(-1, channels, cells), axis=2)
        n_live = self.live.reshape(channels, -1).sum(1)
        if not n_live.all():
            raise ValueError(
                f"Channel {np.argmin(n_live)} is NaN or masked everywhere. Drop that channel, or "
                "check how the record was read."
            )
        self.holed = (counts < n_live).any(1)
        # Judged against the fullest frame, as a moving mask leaves every frame short.
        self.lost = (2 * counts < counts.max(0)).any(1)
        self.has_mask = not self.live.all()
        self._carried = None
        if self.layout.is_table and self.holed.any():
            tables = [
                pd.DataFrame(run.read(np.arange(len(run))).reshape(len(run), -1))
                for run in self.runs
            ]
            self._carried = np.concatenate([table.ffill().bfill().fillna(0) for table in tables])

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield all frames, a few at a time, as :meth:`read` gives them."""
        for part in progress(list(chunks(len(self), self.frame_bytes)), "Reading"):
            yield part, self.read(np.arange(part.start, part.stop))

    def run_of(self, frames: np.ndarray) -> np.ndarray:
        """Return the number of the run that holds each frame."""
        return np.searchsorted(self.starts, frames, side="right") - 1

    def read(self, frames: np.ndarray) -> np.ndarray:
        """Return (frames, channels, *grid) values as they are. Never write to them."""
        if len(self.runs) == 1:
            return self.runs[0].read(frames)
        values = np.empty((len(frames), *self.live.shape), self.dtype)
        owners = self.run_of(frames)
        for owner in np.unique(owners):
            own = owners == owner
            values[own] = self.runs[owner].read(frames[own] - self.starts[owner])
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
                holes = np.isnan(values) & self.live
                fill_from_neighbours(values.reshape(fields), holes.reshape(fields))
        return np.where(self.live, values, values.dtype.type(blank)) if self.has_mask else values
