"""The default architecture's corrector, on any grid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._grids import fill_from_neighbours
from ._batch import Batch
from ._detail import detail_by_analogy
from ._draws import Draws
from ._forecaster import Network
from ._resample import pool_onto, resample
from ._rollout import Stir, roll_out
from ._stack import GridStack
from ._traits import like
from ._tuning import Tuning
from ._unrest import ErrorScale, unrest
from .koopman import narrow


class GridNetwork(Network):
    """The grid CNN.

    The corrector always runs on ``grid``, since a kernel counted in cells is another
    operator on another grid.
    """

    stack: GridStack
    centred = False

    def __init__(
        self,
        traits: dict[str, Any],
        grid: Sequence[int],
        length: int,
        rank: int | None,
        periodic: Sequence[bool],
        tuning: dict[str, Any],
        **stack: Any,
    ) -> None:
        super().__init__(traits)
        self.grid, self.periodic, self.tuning = tuple(grid), tuple(periodic), Tuning(**tuning)
        self.stack = GridStack(len(self.mean), grid, periodic, rank, self.tuning, **stack)
        self.length, self.reads = (
            length,
            self.stack.memory if self.stack.koopman is None else length,
        )
        self.frames_per_row = 128 + 3 * self.reads

    def chosen(self) -> dict[str, Any]:
        """Return the settings that training chose."""
        return {"spares": len(self.stack.spares)}

    def fewest_frames(self, length: int) -> int:
        """Return the frames that the corrector reads."""
        return self.stack.memory

    def prepare(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return z-scores of (rows, time, channels, *grid) frames on the trained grid."""
        scores, given = self.standardise(frames, live).float(), frames.shape[3:]
        if all(size >= own for size, own in zip(given, self.grid, strict=True)):
            return pool_onto(scores, live, self.grid)
        # A coarser grid lacks the mean flow's detail, which is known.
        mean_flow = self.stack.statistics.mean_flow
        departures = scores - resample(mean_flow, given, self.periodic)
        departures = departures if live is None else departures * live
        return mean_flow + resample(departures, self.grid, self.periodic)

    def present(self, batch: Batch) -> Tensor | None:
        """Return the cells of the trained grid that a batch has, if it lacks any that were seen."""
        if batch.live is None or any(
            n < m for n, m in zip(batch.shape[1:], self.grid, strict=True)
        ):
            return None
        present = resample(batch.live.float(), self.grid) > 1e-6
        return present if (self.stack.statistics.seen & ~present).any() else None

    def recent(self, batch: Batch, count: int) -> Tensor:
        """Return the last prepared frames of each row."""
        if batch.index is None:
            return self.prepare(batch.windows(count), batch.live)
        return self.prepare(batch.frames[None], batch.live)[0][batch.index[:, -count:]]

    def by_network(
        self, windows: Tensor, steps: int, batch: Batch, stir: Stir | None = None
    ) -> Tensor:
        """Continue prepared windows with the corrector."""
        flow = self.stack.statistics
        windows = windows[:, -self.reads :] if stir is None else windows
        present, room = self.present(batch), self.traits.room(batch, steps, windows)
        if present is not None and not self.traits.bodies:
            # A hole would be taken for a feature of the flow.
            departures = (
                torch.where(present, windows - flow.mean_flow, torch.nan).cpu().contiguous()
            )
            holes = (flow.seen & ~present).cpu().expand_as(departures)
            fill_from_neighbours(
                *(part.reshape(-1, *self.grid).numpy() for part in (departures, holes))
            )
            windows = departures.nan_to_num(0).to(windows.device) + flow.mean_flow
        return roll_out(
            self.stack, windows, room, batch.drive, present if self.traits.bodies else None, stir
        )

    def advance(self, batch: Batch, steps: int) -> Tensor:
        """Continue windows that hold no cycles and no trend."""
        future = self.by_network(self.recent(batch, self.reads), steps, batch)
        base = batch.windows(1)
        return self.on_given_grid(batch, base, future - self.prepare(base, batch.live), None)

    def scatter(self, batch: Batch, draws: Draws) -> Tensor:
        """Add a held-out error to each step of each member."""
        return self.stirred(batch, draws, self.reads, lambda step, windows, frame: frame)

    def stirred(self, batch: Batch, draws: Draws, count: int, mend: Stir) -> Tensor:
        """Roll members out from ``count`` frames; ``mend`` may change the corrector's step."""
        owners = draws.owners()

        def stir(step: int, windows: Tensor, frame: Tensor) -> Tensor:
            error = draws.error(step)
            if draws.scale != ErrorScale():
                error *= draws.scale(self._unrest(windows, frame))
            return error.add_(mend(step, windows, frame))

        if batch.index is None:
            index = torch.arange(len(batch) * batch.length, device=owners.device)
            batch = replace(
                batch, frames=batch.frames.flatten(0, 1), index=index.view(len(batch), -1)
            )
        # Members share their row's frames, through the index.
        each = batch[owners]
        futures = self.by_network(self.recent(each, count), draws.steps, each, stir)
        if batch.shape[1:] == self.grid:
            return self.to_units(futures.to(batch.frames.dtype)).unflatten(0, (len(batch), -1))
        base, futures = batch.windows(1), futures.view(len(batch), -1, *futures.shape[2:])
        members = self.on_given_grid(batch, base, futures - self.prepare(base, batch.live), None)
        members = members.unflatten(1, (draws.members, -1))
        return members + draws.mixed(self._unexplained_detail(batch))

    def next_unrest(self, batch: Batch) -> Tensor | None:
        """Return the unrest of the step after each window."""
        batch = self.traits.anomalies(batch, 1)[0]
        windows = self.recent(batch, self.reads)
        return self._unrest(windows, self.by_network(windows, 1, batch)[:, 0])

    def _unrest(self, windows: Tensor, frame: Tensor) -> Tensor:
        flow = self.stack.statistics
        return unrest((frame - windows[:, -1]) * flow.seen / flow.pace)

    def _unexplained_detail(self, batch: Batch) -> Tensor:
        """Return the detail of each window's frames, as far as their coarse parts leave it open."""
        windows = batch.windows()
        departures = windows - windows.mean(1, keepdim=True)
        coarser = any(n < m for n, m in zip(batch.shape[1:], self.grid, strict=True))
        if coarser or batch.length < 3:
            return 0 * departures
        known = self.prepare(windows[:, -1:], batch.live)
        guess = self._detailed_mean(windows[:, :-1], batch.live, known)
        fields = torch.cat([departures, guess - windows[:, -1:]], 1)
        details = fields - resample(
            pool_onto(fields, batch.live, self.grid), fields.shape[3:], self.periodic
        )
        details = details if batch.live is None else details * batch.live
        squares = details.square().flatten(3).sum(3)
        share = (squares[:, -1:] / squares[:, :-1].mean(1, keepdim=True)).nan_to_num(0).clamp(max=2)
        return details[:, :-1] * share.sqrt()[(..., *[None] * len(self.grid))]

    def on_given_grid(
        self, batch: Batch, base: Tensor, change: Tensor, trust: Tensor | None
    ) -> Tensor:
        """Add a change on the trained grid to ``base``, whose detail is trusted so far."""
        live = batch.live
        if base.shape[3:] != self.grid:
            future = self.prepare(base, live) + change
            untrusted = self._detailed_mean(batch.windows(), live, future)
            base = untrusted if trust is None else untrusted.lerp(base, per_frame(trust, base))
            change = resample(future - self.prepare(base, live), base.shape[3:], self.periodic)
        return torch.addcmul(base, change.to(base.dtype), like(self.scale, base))

    def _detailed_mean(self, windows: Tensor, live: Tensor | None, future: Tensor) -> Tensor:
        """Return the windows' mean, with the detail that suits a forecast on the trained grid."""
        mean = windows.mean(1, keepdim=True)
        if any(size < own for size, own in zip(mean.shape[3:], self.grid, strict=True)):
            return mean
        scale = like(self.scale, mean)
        departures = ((windows - mean) / scale).float()
        coarse = pool_onto(departures, live, self.grid)
        detail = detail_by_analogy(
            departures,
            coarse,
            future - self.prepare(mean, live),
            self.periodic,
            self.tuning.detail_ridge,
        )
        return torch.addcmul(
            mean, (detail if live is None else detail * live).to(mean.dtype), scale
        )


def per_frame(values: Tensor, frames: Tensor) -> Tensor:
    """Shape (batch, steps) values to broadcast over frames."""
    return narrow(values, frames)[(..., *[None] * (frames.ndim - 2))]
