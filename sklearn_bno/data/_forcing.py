"""The inputs of each step, from a record and from a plan for what follows it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._record import Record
from ._units import check_units


class InputSpec(NamedTuple):
    """An input as a fit saw it. It ``varies`` if it ever changed within a run."""

    name: Hashable
    is_field: bool
    varies: bool
    units: str | None
    mean: float
    scale: float
    low: float
    high: float

    def width(self, stride: int) -> int:
        """Return how many of its values a step sees: those at both ends and between, or one."""
        return stride + 1 if self.varies else 1


class Steps(NamedTuple):
    """Z-scores of the inputs of some steps from each of some rows.

    Attributes
    ----------
    numbers : ndarray of shape (rows, steps, numbers)
    fixed : ndarray of shape (rows, fields, *grid)
    changing : ndarray of shape (rows, steps, fields, *grid)
    changed, replaced : ndarray of bool, shape (rows, steps)
        Whether any input has changed by the end of a step, and whether one that never varied has.
    excess : ndarray of shape (rows, steps)
        How far any has been beyond its fitted range by then, in that range.
    """

    numbers: np.ndarray
    fixed: np.ndarray
    changing: np.ndarray
    changed: np.ndarray
    replaced: np.ndarray
    excess: np.ndarray


class Forcing:
    """The inputs that a model was fitted with, read from a record.

    ``plan`` has values for the snapshots after a row; a single one holds for all of them.
    """

    def __init__(
        self,
        record: Record,
        specs: Sequence[InputSpec],
        stride: int,
        plan: Mapping[Hashable, np.ndarray] | None = None,
    ) -> None:
        self.record, self.specs, self.stride, self._plan = record, specs, stride, plan or {}
        for spec in specs:
            for run in record.runs:
                if (given := run.inputs.get(spec.name)) is None:
                    continue
                check_units(f"The input {spec.name!r}", spec.units, given.units, ("the model", "X"))
                if isinstance(given.values, np.ndarray) == spec.is_field:
                    raise ValueError(
                        f"The input {spec.name!r} was a {'field' if spec.is_field else 'number'} "
                        "in fit, and is not one in X. Give it the same dimensions."
                    )

    def recorded(self, spec: InputSpec, ends: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return an input's (rows, offsets, ...) values; beyond a stretch, those at its end."""
        record, owners = self.record, self.record.run_of(ends)
        first, last = self._stretch(ends)
        frames = (ends[:, None] + offsets).clip(first[:, None], last[:, None])
        values = np.empty(
            (*frames.shape, *(record.layout.grid if spec.is_field else ())),
            np.float32 if spec.is_field else float,
        )
        for owner in np.unique(owners):
            if (given := record.runs[owner].inputs.get(spec.name)) is None:
                raise ValueError(
                    f"The model needs the input {spec.name!r}, and X lacks it. Put it in X, name "
                    "it in the inputs of make_windows, or give forecast a number for it."
                )
            own = owners == owner
            read = given.at(frames[own].ravel() - record.starts[owner])
            if spec.is_field:
                read = replace(record.alignments[owner], channels=None).apply(read[:, None])
            values[own] = read.reshape(-1, *values.shape[1:])
        return values

    def _stretch(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        segments = self.record.segments
        return np.searchsorted(segments, segments[ends]), np.searchsorted(
            segments, segments[ends], "right"
        ) - 1

    def _values(self, spec: InputSpec, ends: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        values, plan = self.recorded(spec, ends, offsets), self._plan.get(spec.name)
        if plan is not None:
            values[:, offsets > 0] = plan[(offsets[offsets > 0] - 1).clip(max=len(plan) - 1)]
        return values

    def known_steps(self, ends: np.ndarray) -> dict[Hashable, np.ndarray]:
        """Return, for each input that the record has to supply, the steps that it covers."""
        covered = (self._stretch(ends)[1] - ends) // self.stride
        return {
            spec.name: covered
            for spec in self.specs
            if spec.name not in self._plan and self._goes_unknown(spec)
        }

    def _goes_unknown(self, spec: InputSpec) -> bool:
        """Return whether an input is a series that cannot be taken to stay as it is."""
        series = [i for run in self.record.runs if (i := run.inputs.get(spec.name)) and i.in_time]
        return any(
            spec.varies or not isinstance(i.values, np.ndarray) or np.ptp(i.values) > 0
            for i in series
        )

    def steps(self, ends: np.ndarray, first: int, count: int) -> Steps:
        """Return the inputs of ``count`` steps; step 0 leaves a row's last frame."""
        rows, grid, stride = len(ends), self.record.layout.grid, self.stride
        offsets = first * stride + np.arange(count * stride + 1)
        within = stride * np.arange(count)[:, None] + np.arange(stride + 1)
        numbers, fixed = [np.empty((rows, count, 0))], [np.empty((rows, 0, *grid), np.float32)]
        changing = [np.empty((rows, count, 0, *grid), np.float32)]
        changed, replaced = np.zeros((2, rows, len(offsets)), bool)
        excess = np.zeros((rows, len(offsets)))
        for spec in self.specs:
            once = spec.is_field and not spec.varies
            values = self._values(spec, ends, np.arange(2) if once else offsets)
            flat = values.reshape(*values.shape[:2], -1)
            if not spec.is_field and np.isnan(flat).any():
                raise ValueError(
                    f"The input {spec.name!r} holds NaN. Fill it in, or cut the record there."
                )
            moved = (np.abs(flat - flat[:, :1]) > 1e-6 * (abs(spec.high) + abs(spec.low))).any(2)
            beyond = np.fmax(
                np.fmax.reduce(flat, 2) - spec.high, spec.low - np.fmin.reduce(flat, 2)
            )
            if once:
                moved, beyond = (part[:, (offsets > 0).astype(int)] for part in (moved, beyond))
            changed |= moved
            replaced |= moved & (not spec.varies)
            excess = np.fmax(excess, beyond / ((spec.high - spec.low) or abs(spec.mean) or 1.0))
            scores = np.nan_to_num((values - spec.mean) / spec.scale)
            if once:
                fixed.append(scores[:, 1:])
            else:
                (changing if spec.is_field else numbers).append(
                    scores[:, within[:, -spec.width(stride) :]]
                )
        so_far = (
            np.maximum.accumulate(part, 1)[:, stride::stride]
            for part in (changed, replaced, excess)
        )
        return Steps(
            np.concatenate(numbers, 2),
            np.concatenate(fixed, 1),
            np.concatenate(changing, 2),
            *so_far,
        )
