"""The default architecture: Koopman branches and a corrector, on any grid."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._batch import Batch
from ._detail import detail_by_analogy
from ._forecaster import Network, per_channel
from ._fusion import Fusion
from ._resample import pool_onto, resample
from ._rollout import roll_out
from ._stack import GridStack
from ._tuning import Tuning
from .koopman import GlobalKoopman, Koopman, combine

# A branch with less weight than this changes nothing that float32 can hold.
_NEGLIGIBLE = 1e-7


class GridNetwork(Network):
    """The grid BNO, or its CNN if ``rank`` is None.

    The corrector always runs on ``grid``, since a kernel counted in cells is another
    operator on another grid. The window's DMD needs no grid, and carries the detail.
    """

    stack: GridStack

    def __init__(
        self,
        mean: Sequence[float],
        scale: Sequence[float],
        grid: Sequence[int],
        length: int,
        rank: int | None,
        periodic: Sequence[bool],
        tuning: dict[str, Any],
        **stack: Any,
    ) -> None:
        super().__init__(mean, scale)
        self.grid, self.periodic, self.tuning = tuple(grid), tuple(periodic), Tuning(**tuning)
        self.stack = GridStack(len(mean), grid, periodic, rank, self.tuning, **stack)
        self.reads = self.stack.memory if self.stack.koopman is None else length
        self.frames_per_row = 128 + 3 * self.reads
        bound = self.tuning.bound
        self.koopman = Koopman(rank, delays=self.tuning.delays, max_growth=bound) if rank else None
        self.record_koopman = GlobalKoopman("last", bound) if rank else None
        self.fusion = Fusion(self.tuning.error_growth) if rank else None

    def prepare(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return z-scores of (batch, time, channels, *grid) frames on the trained grid."""
        scores, given = self.standardise(frames, live).float(), frames.shape[3:]
        if all(size >= own for size, own in zip(given, self.grid, strict=True)):
            return pool_onto(scores, live, self.grid)
        # A coarser grid lacks the mean flow's detail, which is known.
        departures = scores - resample(self.stack.statistics.mean_flow, given, self.periodic)
        departures = departures if live is None else departures * live
        return self.stack.statistics.mean_flow + resample(departures, self.grid, self.periodic)

    def window_dmd(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """Return each window's own DMD forecast, in the given units, and its backtest."""
        assert self.koopman is not None
        products = self.koopman.gram(batch.frames, batch.index, self.metric(batch))
        backtests = self.koopman.backtest(products)
        weights = self.koopman.weights(products, steps, backtest=backtests)
        return combine(weights, batch.frames, batch.index, affine=True), backtests

    def _recent(self, batch: Batch) -> Tensor:
        if batch.index is None:
            return self.prepare(batch.windows(self.reads), batch.live)
        return self.prepare(batch.frames[None], batch.live)[0][batch.index[:, -self.reads :]]

    def _network(self, windows: Tensor, steps: int) -> Tensor:
        return roll_out(self.stack, windows, steps)

    def _record_dmd(self, windows: Tensor, steps: int) -> Tensor:
        assert self.record_koopman is not None
        seen, size = self.stack.statistics.seen, self.stack.statistics.fluctuation
        future = self.record_koopman(windows * seen / size, steps) * size
        return torch.where(seen, future, windows[:, -1:])

    def branches(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """Return the three (batch, steps, 3, channels, *trained grid) forecasts, and ρ."""
        koopman, backtests = self.window_dmd(batch, steps)
        windows = self._recent(batch)
        forecasts = (
            self.prepare(koopman, batch.live),
            self._record_dmd(windows, steps),
            self._network(windows, steps),
        )
        return torch.stack(forecasts, 2), backtests

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """Return (rows, steps, channels, *grid) forecasts."""
        live = batch.live
        if self.fusion is None:
            base, trust = batch.windows(1), None
            future = self._network(self._recent(batch), steps)
            change = future - self.prepare(base, live)
        else:
            base, backtests = self.window_dmd(batch, steps)
            windows = self._recent(batch)
            change = self._fused_change(self.prepare(base, live), windows, backtests)
            leads = torch.arange(1, steps + 1, device=backtests.device)
            trust = 1 / (1 + (backtests[:, None] * leads / self.tuning.detail_backtest) ** 2)
        if base.shape[3:] != self.grid:
            future = self.prepare(base, live) + change
            untrusted = self._detailed_mean(batch.windows(), live, future)
            base = untrusted if trust is None else untrusted.lerp(base, _per_frame(trust, base))
            change = resample(future - self.prepare(base, live), base.shape[3:], self.periodic)
        return torch.addcmul(base, change.to(base.dtype), per_channel(self.scale, base))

    def _fused_change(self, koopman: Tensor, windows: Tensor, backtests: Tensor) -> Tensor:
        """Return what the other two branches add to the window's DMD forecast."""
        assert self.fusion is not None
        steps, change = koopman.shape[1], torch.zeros_like(koopman)
        _, of_record, of_network = self.fusion.weights(backtests, steps).to(koopman).unbind(2)
        for weights, branch in ((of_record, self._record_dmd), (of_network, self._network)):
            rows = weights.amax(1) > _NEGLIGIBLE
            if rows.any():
                departure = branch(windows[rows], steps) - koopman[rows]
                change[rows] += _per_frame(weights[rows], koopman) * departure
        return change

    def _detailed_mean(self, windows: Tensor, live: Tensor | None, future: Tensor) -> Tensor:
        """Return the windows' mean, with the detail that suits a forecast on the trained grid."""
        mean = windows.mean(1, keepdim=True)
        if any(size < own for size, own in zip(mean.shape[3:], self.grid, strict=True)):
            return mean
        scale = per_channel(self.scale, mean)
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


def _per_frame(values: Tensor, frames: Tensor) -> Tensor:
    """Shape (batch, steps) values to broadcast over frames."""
    return values.to(frames)[(..., *[None] * (frames.ndim - 2))]
