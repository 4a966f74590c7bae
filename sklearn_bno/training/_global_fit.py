"""Learning a record's one Koopman operator, with its size and ridge chosen on the tail."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._memory import SAMPLE_BYTES, chunks
from ..data import Examples
from ..nn.koopman import RIDGES, GlobalKoopman, advance, fit_operators, precise
from ._feed import Feed

# A choice must beat a simpler one by this share to replace it.
_MARGIN = 0.005
_TAIL_ROWS = 128
#: Modes come from at most this many frames, as their cost grows with its cube.
BASIS_FRAMES = 1024


class Choice(NamedTuple):
    """What fixes a global operator, beside its data."""

    rank: int
    delays: int
    ridge: float


class GlobalFit:
    """Finds the modes of some examples; then chooses and fits an operator on them."""

    def __init__(
        self,
        koopman: GlobalKoopman,
        feed: Feed,
        examples: Examples,
        rank: int,
        basis_frames: int,
        *,
        within_rows: bool,
        factor: Tensor | float = 1.0,
    ) -> None:
        self._koopman, self._feed, self._factor = koopman, feed, factor
        self._examples, self._within_rows = examples, within_rows
        used = examples.frames()
        koopman.set_basis(feed.some(used, basis_frames).mul_(factor).flatten(1), rank)
        self._used, self._coordinates = used, self._encode(used)[0]
        self._known_controls: dict[int, Tensor | None] = {}
        drive = feed.drive(examples.spaced(self._at_once).windows[:, -1], 0, 1)
        if drive is not None and (fields := drive.fields(0, feed.shape[1:])).numel():
            koopman.set_field_modes(fields.flatten(1).to(koopman.modes), rank)

    @property
    def _at_once(self) -> int:
        return int(np.clip(SAMPLE_BYTES // (8 * self._examples.record.frame_bytes), 2, 256))

    def _controls(self, ends: np.ndarray, steps: int) -> Tensor | None:
        """Return the (rows, steps, count) controls of the steps after some frames."""
        parts = []
        for part in chunks(len(ends), steps, self._at_once):
            drive = self._feed.drive(ends[part], 0, steps)
            if (
                controls := self._koopman.controls(drive, range(steps), self._feed.shape[1:])
            ) is None:
                return None
            parts.append(controls)
        return torch.cat(parts)

    def _controls_of_runs(self, delays: int) -> Tensor | None:
        if delays not in self._known_controls:
            steps = self._examples.transitions(delays, within_rows=self._within_rows)
            controls = self._controls(steps.windows[:, -1], 1)
            self._known_controls[delays] = None if controls is None else controls[:, 0]
        return self._known_controls[delays]

    def _encode(self, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return frames' coordinates, and their squared distances from the origin."""
        # Small results that pile up between large temporaries would fragment the heap.
        koopman = self._koopman
        energies = precise(koopman.modes.new_zeros(len(numbers)))
        coordinates = energies.new_empty(len(numbers), len(koopman.modes))
        for part in chunks(len(numbers), self._examples.record.frame_bytes):
            values = self._feed.prepared(numbers[part]).mul_(self._factor).flatten(1)
            coordinates[part] = koopman.encode(values)
            energies[part] = precise(values.sub_(koopman.origin).square_().sum(1))
        return coordinates, energies

    def runs(self, rank: int, delays: int) -> Tensor:
        """Return the (count, delays + 1, rank) coordinates of consecutive frames."""
        steps = self._examples.transitions(delays, within_rows=self._within_rows)
        numbers = np.hstack([steps.windows, steps.targets[:, :1]])
        return self._coordinates[:, :rank][np.searchsorted(self._used, numbers)]

    def choose(
        self, tail: Examples, ranks: Sequence[int], delays: Sequence[int], rows: int = _TAIL_ROWS
    ) -> Choice:
        """Return the choice that forecasts the tail best; earlier ones win ties."""
        tail, length = tail.spaced(rows), tail.windows.shape[1]
        used = tail.frames()
        coordinates, energies = self._encode(used)
        known = torch.from_numpy(tail.targets >= 0).to(coordinates)
        places = np.searchsorted(used, tail.targets)
        controls = self._controls(tail.windows[:, -1], known.shape[1])
        best, least = None, np.inf
        for delay, rank in itertools.product(
            sorted({min(delay, length) for delay in delays}),
            sorted({min(rank, coordinates.shape[1]) for rank in ranks}),
        ):
            runs, truth = self.runs(rank, delay), coordinates[:, :rank][places]
            outside = (energies[places] - truth.square().sum(2)).clamp(min=0)
            states = coordinates[:, :rank][np.searchsorted(used, tail.windows[:, -delay:])]
            operators = fit_operators(runs, self._controls_of_runs(delay), RIDGES, affine=True)
            for ridge, operator in zip(RIDGES, operators, strict=True):
                misses = (
                    (advance(states, operator, known.shape[1], controls) - truth).square().sum(2)
                )
                error = float(((misses + outside) * known).sum(0).sqrt().sum())
                if best is None or error < (1 - _MARGIN) * least:
                    best, least = Choice(rank, delay, ridge), error
        assert best is not None
        return best

    def finish(self, choice: Choice) -> None:
        """Fit the operator."""
        delays = min(choice.delays, self._examples.windows.shape[1])
        self._koopman.set_operator(
            self.runs(choice.rank, delays),
            self._controls_of_runs(delays),
            choice.ridge,
            self._feed.module.traits.growth,
        )
