"""The mean, covariances and spectra of a record, and of rollouts beside it."""

import functools
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from scipy.fft import dctn
from scipy.signal import welch

from .._memory import SAMPLE_BYTES, chunks
from ..data import AS_IT_IS, Layout, Record, read_runs, same_step, seconds_in, split_members
from ..survey import sample

_SEGMENT, _SHORTEST = 128, 8


def wavenumbers(grid: tuple[int, ...]) -> np.ndarray:
    """Return the cycles per cell of each term of a cosine transform."""
    return np.sqrt(sum((k / (2 * n)) ** 2 for k, n in zip(np.indices(grid), grid, strict=True)))


def by_name(results: Any, default: str) -> dict[Any, Any]:
    """Return a dict of results as it is, or one result under a name."""
    named = isinstance(results, Mapping) and not isinstance(results, xr.Dataset)
    return dict(results) if named else {default: results}


class Summary:
    """Statistics over the times and runs of a record, in the order and the cells of the truth."""

    def __init__(self, record: Record, truth: "Summary | None" = None) -> None:
        self.record = record
        self.layout: Layout = truth.layout if truth else record.layout
        self.channels = self.layout.channels
        self._order = (
            self.layout.align(record.layout, ("truth", "a rollout")) if truth else AS_IT_IS
        )
        if self._order.grid_of(record.layout) != self.layout.grid:
            raise ValueError(
                f"truth has the grid {self.layout.grid}, and a rollout {record.layout.grid}. Put "
                "them on one grid, with PoolingTransformer."
            )
        total, count = np.zeros((2, *self.layout.shape))
        for _, values in record.chunks():
            values = self._order.apply(values)
            total, count = (
                total + np.nansum(values, 0, np.float64),
                count + (~np.isnan(values)).sum(0),
            )
        self.mean = total / np.where(count, count, np.nan)
        sizes = self.layout.weights()
        #: What each (channels, *grid) cell counts for.
        self.weights: np.ndarray = (
            truth.weights if truth else (count > 0) * (1.0 if sizes is None else sizes)
        )

    @property
    def step(self) -> tuple[float, str] | None:
        """The time between snapshots and its unit, if there are times."""
        timeline = self.record.runs[0].timeline
        return (timeline.step, timeline.unit) if timeline and timeline.step else None

    def _departures(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        for part in chunks(len(frames), 4 * self.record.frame_bytes):
            yield self._order.apply(self.record.filled(frames[part], blank=np.nan)) - self.mean

    def over_cells(self, fields: np.ndarray) -> np.ndarray:
        """Average (..., channels, *grid) fields over the cells that hold values."""
        cells = tuple(range(-len(self.layout.grid), 0))
        weights = self.weights * ~np.isnan(fields)
        return np.nansum(fields * weights, cells) / weights.sum(cells).clip(1e-300)

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        """The (channels, channels, *grid) covariances: for velocities, the Reynolds stresses."""
        total = count = np.zeros(())
        for _, values in self.record.chunks():
            values = self._order.apply(values) - self.mean
            known, values = (~np.isnan(values)).astype(float), np.nan_to_num(values)
            total = total + np.einsum("ti...,tj...->ij...", values, values)
            count = count + np.einsum("ti...,tj...->ij...", known, known)
        return total / np.where(count, count, np.nan)

    @property
    def rms(self) -> np.ndarray:
        """Each channel's RMS fluctuation."""
        return np.sqrt(np.diagonal(self.over_cells(self.covariance)))

    def stretches(self, stride: int) -> list[np.ndarray]:
        """Return the frames of each unbroken stretch of time, ``stride`` apart."""
        edges = np.flatnonzero(np.diff(self.record.segments, prepend=-1, append=-1))
        parts = (np.arange(first, last, stride) for first, last in pairwise(edges))
        return list(parts)

    def by_frequency(self, stride: int, segment: int) -> np.ndarray:
        """Return the (frequencies, channels) variance in each bin of Welch's estimate."""
        channels, total, count = self.layout.n_channels, np.zeros(()), 0
        stretches = [frames for frames in self.stretches(stride) if len(frames) >= segment]
        most = SAMPLE_BYTES // (32 * channels * max(map(len, stretches)))
        cells = sample(np.flatnonzero(self.weights.any(0)), most)
        weights = self.weights.reshape(channels, -1)[:, cells]
        for frames in stretches:
            parts = [v.reshape(len(v), channels, -1)[..., cells] for v in self._departures(frames)]
            series = np.nan_to_num(np.concatenate(parts))
            power = welch(series, nperseg=segment, axis=0, detrend=False)[1] / segment
            total, count = total + len(frames) * (power * weights).sum(2), count + len(frames)
        return total / count / weights.sum(1)

    @functools.cached_property
    def by_wavenumber(self) -> np.ndarray:
        """The (wavenumbers, channels) variance in shells that are half a cycle per grid apart."""
        grid, frames = self.layout.grid, np.flatnonzero(~self.record.lost)
        if not grid or self.layout.is_unordered:
            return np.full((1, self.layout.n_channels), np.nan)
        squares = sum(
            np.square(
                dctn(
                    np.nan_to_num(values * (self.weights > 0)),
                    axes=range(2, values.ndim),
                    norm="ortho",
                )
            ).sum(0)
            for values in self._departures(frames)
        )
        shells = (2 * max(grid) * wavenumbers(grid)).round().astype(int).ravel()
        totals = np.stack([np.bincount(shells, one.ravel()) for one in np.asarray(squares)], 1)
        return totals / (len(frames) * math.prod(grid))


def summaries(
    truth: Any, rollouts: Any, channel_axis: int | str | None
) -> tuple[Summary, dict[Any, Summary]]:
    """Summarise a record, and each model's rollouts with all their members."""
    true = Summary(Record(read_runs(truth, channel_axis)))
    layout, models = true.layout, {}
    for name, rollout in by_name(rollouts, "rollout").items():
        members = split_members(rollout, 1 + len(layout.frame))
        runs = read_runs(members, fitted=(layout.channel_position, layout.channel_dim), thin=True)
        models[name] = Summary(Record(runs), true)
    return true, models


def frequency_spectra(
    true: Summary, model: Summary, dt: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return frequencies and both spectra, with the truth taken at the rollout's time step."""
    stride = 1
    if true.step and model.step and not same_step(true.step, model.step):
        seconds = [step * (seconds_in(unit) or 1) for step, unit in (model.step, true.step)]
        stride = max(1, round(seconds[0] / seconds[1]))
        if not same_step((stride * true.step[0], true.step[1]), model.step):
            raise ValueError(
                f"A rollout's time step, {model.step[0]:g}, is no multiple of the truth's, "
                f"{true.step[0]:g}. Resample them to one step."
            )
    longest = min(max(map(len, true.stretches(stride))), max(map(len, model.stretches(1))))
    if longest < _SHORTEST:
        raise ValueError(
            f"Too few snapshots: spectra need {_SHORTEST} in a row, and the truth or a rollout has "
            f"{longest}. Give longer ones."
        )
    segment = min(_SEGMENT, longest)
    step = dt or (model.step[0] if model.step else true.step[0] if true.step else 1.0)
    frequencies = np.fft.rfftfreq(segment, step)
    return frequencies, true.by_frequency(stride, segment), model.by_frequency(1, segment)
