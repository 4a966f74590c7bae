"""The one path from a record to tensors."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _memory
from .._progress import progress
from ..data import AS_IT_IS, Alignment, Examples, Forcing, InputSpec, Record
from ..nn import Batch, Draws, Drive, ErrorScale, Forecaster, Region, lots, resample
from ..survey import Cycles, sample, trend_levels
from ._environment import own_settings

_BATCH_BYTES = 2**25
_ACCELERATOR_FACTOR = 32
_MAX_ROWS = 1024
_MEMBER_BYTES = 2**30
# The size of a sample for each second of a time limit, which keeps its cost to a few percent.
_BYTES_PER_SECOND = 2**23


class Chance(NamedTuple):
    """The first fields of ``Draws``, with float32 arrays, and each row's seed."""

    errors: np.ndarray
    scale: ErrorScale
    growth: np.ndarray
    sizes: np.ndarray
    seeds: np.ndarray


def _together(windows: np.ndarray, row_bytes: int, kinds: np.ndarray) -> Iterator[np.ndarray]:
    """Yield row numbers, so that windows which share frames come together."""
    ends = windows[:, -1]
    stride = max(1, windows[0, -1] - windows[0, -2]) if windows.shape[1] > 1 else 1
    row_bytes = max(row_bytes, _BATCH_BYTES // _MAX_ROWS)
    kinds = kinds * stride + ends % stride
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        rows = rows[np.argsort(ends[rows], kind="stable")]
        yield from (rows[part] for part in _memory.chunks(len(rows), row_bytes, _BATCH_BYTES))


def _cut(frame: np.ndarray, region: Region) -> np.ndarray:
    """Return a region of a (channels, *grid) frame, without a copy of more than its outline."""
    wrapped = [axis for axis, cells in enumerate(region, 1) if cells[0] > cells[-1]]
    outline = (slice(c[0], c[-1] + 1) if c[0] <= c[-1] else slice(None) for c in region)
    frame = frame[(slice(None), *outline)]
    for axis in wrapped:
        cells, rest = region[axis - 1], np.moveaxis(frame, axis, 0)
        frame = np.moveaxis(np.concatenate([rest[cells[0] :], rest[: cells[-1] + 1]]), 0, axis)
    return frame


class Feed:
    """A record's frames, by number, on a module's device and in its order."""

    def __init__(
        self,
        record: Record,
        module: Forecaster,
        device: torch.device,
        stride: int = 1,
        alignment: Alignment = AS_IT_IS,
        plan: Mapping[Hashable, np.ndarray] | None = None,
    ) -> None:
        self.record, self.module, self.device, self._alignment = record, module, device, alignment
        self.stride = stride
        self.forcing = Forcing(
            record, [InputSpec(**spec) for spec in module.traits.inputs], stride, plan
        )
        self._cycles = None if module.traits.cycles is None else Cycles(**module.traits.cycles)
        self._levels: np.ndarray | None = None
        self._kept: tuple[np.ndarray, Tensor, Tensor | None] | None = None

    def _send(self, values: np.ndarray) -> Tensor:
        """Return a tensor of the values, which shares their memory where torch allows."""
        tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        if self.device.type == "mps" and tensor.dtype == torch.float64:
            tensor = tensor.float()
        return tensor.to(self.device)

    def _tensor(self, frames: np.ndarray) -> Tensor:
        return self._send(self._alignment.apply(frames))

    def _clock(self, frames: np.ndarray, offsets: np.ndarray) -> Tensor | None:
        if self._cycles is None:
            return None
        features = self._cycles.features(self.record.times_after(frames, offsets))
        return self._send(features.reshape(len(frames), len(offsets), -1))

    def live(self, frames: np.ndarray) -> Tensor | None:
        """Return the (frames or 1, channels, *grid) live cells, unless all are."""
        return self._tensor(self.record.live_in(frames)) if self.record.has_mask else None

    def drive(self, ends: np.ndarray, first: int, count: int) -> Drive | None:
        """Return the inputs of some steps; step 0 is the one that leaves each of ``ends``."""
        traits = self.module.traits
        if not (traits.inputs or traits.bodies):
            return None
        numbers, fixed, changing, changed, replaced, excess = self.forcing.steps(ends, first, count)
        if self._cycles is not None and traits.is_forced:
            # The flow has lost its cycles and the inputs have not, so a model needs the phase.
            times = self.record.times_after(ends, self.stride * (first + 1 + np.arange(count)))
            numbers = np.dstack(
                [numbers, self._cycles.features(times).reshape(len(ends), count, -1)]
            )
        if traits.bodies:
            body = ~self.record.live_in(ends).all(1, keepdims=True)
            fixed = np.concatenate([fixed, np.broadcast_to(body, (len(ends), *body.shape[1:]))], 1)
        order = replace(self._alignment, channels=None)
        changing = order.apply(changing.reshape(len(ends) * count, *changing.shape[2:]))
        return Drive(
            self._send(numbers),
            self._send(order.apply(fixed)),
            self._send(changing.reshape(len(ends), count, *changing.shape[1:])),
            self._send(changed),
            self._send(replaced),
            self._send(excess).float(),
            -first,
        )

    def batches(
        self, windows: np.ndarray, steps: int, spare: int = 0, copies: int = 1
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yield row numbers of a (rows, length) table, and their frames in the user's units.

        Batches leave memory for ``steps`` and ``spare`` more frames in ``copies`` of each row.
        """
        length = windows.shape[1]
        overlapping = len(np.unique(windows)) <= 2 * length + 3 * len(windows)
        frames_per_row = self.module.frames_per_row + steps + spare + (0 if overlapping else length)
        frames_per_row += (length + steps) * sum(
            s.width(self.stride) for s in self.forcing.specs if s.is_field and s.varies
        )
        row_bytes = frames_per_row * self.record.frame_bytes
        row_bytes = row_bytes * copies // (1 if self.device.type == "cpu" else _ACCELERATOR_FACTOR)
        # The rows of a batch share one mask.
        kinds = self.record.run_of(windows[:, -1]) * (self.record.bodies is not None)
        clock = self._clock(windows[:, -1], self.stride * np.arange(1 - length, steps + 1))
        for rows in progress(list(_together(windows, row_bytes, kinds)), "Forecasting"):
            numbers, index = windows[rows].ravel(), None
            if overlapping and len(rows) > 1:
                numbers, places = np.unique(numbers, return_inverse=True)
                index = self._send(places.reshape(len(rows), length))
            frames = self._tensor(self.record.filled(numbers))
            if index is None:
                frames = frames.unflatten(0, (len(rows), length))
            ends, live = windows[rows, -1], self.live(windows[rows[:1], -1])
            yield (
                rows,
                Batch(
                    frames,
                    index,
                    None if live is None else live[0],
                    clock=None if clock is None else clock[rows],
                    drive=self.drive(ends, 1 - length, length - 1 + steps),
                ),
            )

    def forecasts(self, windows: np.ndarray, steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield row numbers and their (rows, steps, channels, *grid) forecasts."""
        self.module.eval()
        for rows, batch in self.batches(windows, steps) if len(windows) else ():
            with own_settings(self.device):
                future = self.module(batch, steps)
            yield rows, self.to_array(future)

    def members(
        self, windows: np.ndarray, steps: int, count: int, chance: Chance
    ) -> Iterator[tuple[tuple[np.ndarray, slice], np.ndarray]]:
        """Yield rows with a range of members, and their (rows, members, steps, ...) futures."""
        self.module.eval()
        errors, growth = self._send(chance.errors), self._send(chance.growth)
        member_bytes = (2 * windows.shape[1] + 4 * steps) * self.record.frame_bytes
        for rows, batch in self.batches(windows, steps, 2 * steps, count) if len(windows) else ():
            drawn = lots(chance.seeds[rows], count, steps)
            for part in _memory.chunks(count, len(rows) * member_bytes, _MEMBER_BYTES):
                own = (self._send(values[:, part]) for values in drawn)
                draws = Draws(errors, chance.scale, growth, self._send(chance.sizes[rows]), *own)
                with own_settings(self.device):
                    futures = self.module.members(batch, draws)
                values = self.to_array(futures.flatten(0, 1))
                yield (rows, part), values.reshape(len(rows), -1, *values.shape[1:])

    def unrests(self, windows: np.ndarray) -> Tensor | None:
        """Return the unrest of the step after each window, if the module's errors follow that."""
        found: dict[int, Tensor] = {}
        for rows, batch in () if self.record.layout.is_unordered else self.batches(windows, 1):
            with own_settings(self.device):
                if (unrests := self.module.eval().next_unrest(batch)) is None:
                    break
            found |= dict(zip(rows, unrests.cpu(), strict=True))
        return torch.stack([found[row] for row in range(len(windows))]) if found else None

    def to_array(self, future: Tensor) -> np.ndarray:
        """Return (rows, steps, channels, *grid) values in the record's order."""
        values = self._alignment.undo(future.flatten(0, 1).cpu().numpy())
        return values.reshape(*future.shape[:2], *values.shape[1:])

    def in_record_order(self, values: np.ndarray) -> np.ndarray:
        """Return a trait, or a stack of them, as (..., channels, *grid) values."""
        layout = self.record.layout
        frame = (layout.n_channels, *self._alignment.grid_of(layout))
        leading = values.shape[: max(0, values.ndim - len(frame))]
        stack = np.broadcast_to(values, (*(leading or (1,)), *frame))
        return self._alignment.undo(stack).reshape(*leading, *layout.shape)

    def raw(self, numbers: np.ndarray) -> Tensor:
        """Return a table of frames in the user's units."""
        return self._tensor(self.record.filled(numbers.ravel())).unflatten(0, numbers.shape)

    def _prepare(self, numbers: np.ndarray) -> tuple[Tensor, Tensor | None]:
        record = self.record
        frames, clock = self.raw(numbers[:, None]), self._clock(numbers, np.zeros(1, int))
        if clock is not None or self._levels is not None:
            levels = None if self._levels is None else self._send(self._levels[numbers, None])
            frames = frames - self.module.traits.background(clock, levels, frames)
        live = self.live(numbers)
        values = self.module.prepare(frames, None if live is None else live[:, None])[:, 0]
        if not (record.has_mask or record.holed.any()):
            return values, None
        if record.holed[numbers].any():
            absent = np.isnan(record.read(numbers))
        else:
            absent = np.broadcast_to(~record.live_in(numbers), (len(numbers), *record.live.shape))
        return values, resample(self._tensor(absent).float(), values.shape[2:]) > 0.5

    def keep(self, examples: Examples, seconds: float | None = None) -> None:
        """Prepare the examples' frames once for all later use, if memory and a time limit allow."""
        used, trend = examples.frames(), self.module.traits.trend
        if trend is not None:
            self._levels = trend_levels(examples, trend, self._cycles)
        first, missing = self._prepare(used[:1])
        affordable = (seconds or math.inf) * _BYTES_PER_SECOND
        self.shape, read = first.shape[1:], self.record.frame_bytes
        #: How many frames a sample may hold.
        self.sample_frames = max(
            2, int(min(_memory.SAMPLE_BYTES / first.nbytes, affordable / read))
        )
        on_card = self.device.type == "cuda"
        room = torch.cuda.mem_get_info(self.device)[0] // 2 if on_card else _memory.RESIDENT_BYTES
        if len(used) * first.nbytes > room or len(used) * read > 8 * affordable:
            return
        places = np.zeros(len(self.record), int)
        places[used] = np.arange(len(used))
        values = first.new_empty(len(used), *self.shape)
        absent = None if missing is None else missing.new_empty(values.shape)
        for part in _memory.chunks(len(used), self.record.frame_bytes):
            values[part], missing = self._prepare(used[part])
            if absent is not None and missing is not None:
                absent[part] = missing
        self._kept = places, values, absent

    def _prepared(self, numbers: np.ndarray) -> tuple[Tensor, Tensor | None]:
        if self._kept is None:
            distinct, places = np.unique(numbers, return_inverse=True)
            values, missing = self._prepare(distinct)
        else:
            places, values, missing = self._kept[0][numbers], *self._kept[1:]
        index = torch.from_numpy(places).to(self.device, non_blocking=True)
        return values.index_select(0, index), None if missing is None else missing.index_select(
            0, index
        )

    def _prepared_piece(self, numbers: np.ndarray, region: Region) -> tuple[Tensor, Tensor | None]:
        """Cut frames before they are scaled, which is possible if nothing else is done to them."""
        pieces = self._send(
            np.stack([_cut(self.record.read(one[None])[0], region) for one in numbers])
        )
        return self.module.standardise(pieces, None).float(), None

    @property
    def is_plain(self) -> bool:
        """Whether a prepared cell needs nothing but its own value, and all cells count alike."""
        traits, record = self.module.traits, self.record
        whole = self.shape == record.layout.shape and not (record.has_mask or record.holed.any())
        even = record.layout.weights() is None and traits.scale.size == len(traits.scale)
        fields = any(spec.is_field for spec in self.forcing.specs)
        return whole and even and not (traits.cycles or traits.trend or fields)

    def prepared(
        self, numbers: np.ndarray, *, as_targets: bool = False, region: Region | None = None
    ) -> Tensor:
        """Return frames, or a region of them, as the module learns from them.

        Targets are NaN where they were not observed, or are numbered -1.
        """
        known = np.where(numbers < 0, numbers.max(), numbers).ravel()
        frames, missing = self._prepared_piece(known, region) if region else self._prepared(known)
        if as_targets and missing is not None:
            frames.masked_fill_(missing, math.nan)
        if as_targets and (numbers < 0).any():
            frames[torch.from_numpy(np.flatnonzero(numbers < 0))] = math.nan
        return frames.unflatten(0, numbers.shape)

    def training_batch(
        self, windows: np.ndarray, targets: np.ndarray | None = None, region: Region | None = None
    ) -> Batch:
        """Return prepared windows, with the inputs of the next step and any targets."""
        wanted = None if targets is None else self.prepared(targets, as_targets=True, region=region)
        drive = self.drive(windows[:, -1], 0, 1)
        return Batch(
            self.prepared(windows, region=region), targets=wanted, drive=drive, region=region
        )

    def seen(self) -> Tensor:
        """Return which cells of a prepared frame hold values."""
        # Where bodies differ, any cell may hold flow in another run.
        live = self.record.live[None] | self.module.traits.bodies
        return resample(self._tensor(live)[0].float(), self.shape[1:]) > 1e-6

    def unit(self) -> Tensor | float:
        """Return what to divide a prepared frame's errors by, for cells to count by their size."""
        sizes = self.record.layout.weights()
        if sizes is None:
            return 1.0
        return resample(
            self._tensor(sizes[None, None].astype(np.float32))[0], self.shape[1:]
        ).rsqrt()

    def some(self, numbers: np.ndarray, count: int) -> Tensor:
        """Return at most ``count`` prepared frames, and fewer if they are large."""
        numbers = sample(numbers, min(count, self.sample_frames))
        frames = self.prepared(numbers[:1]).new_empty(len(numbers), *self.shape)
        for part in _memory.chunks(len(numbers), self.record.frame_bytes):
            frames[part] = self.prepared(numbers[part])
        return frames
