"""The default architecture: Koopman branches and a corrector, on any grid."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._detail import detail_by_analogy
from ._forecaster import Forecaster, as_rows, per_channel
from ._fusion import Fusion
from ._global import GlobalKoopman
from ._gram import combine
from ._koopman import Koopman
from ._resample import pool_onto, resample
from ._stack import GridStack

# With this backtest, DMD and analogy forecast unresolved detail equally well.
_DETAIL_BACKTEST = 0.2
# A branch with less weight than this changes nothing that float32 can hold.
_NEGLIGIBLE = 1e-7


class GridNetwork(Forecaster):
    """The grid BNO, or its CNN if ``rank`` is None.

    The corrector always runs on ``grid``, since a kernel counted in cells is another
    operator on another grid. The window's DMD needs no grid, and carries the detail.
    """

    def __init__(
        self,
        mean: Sequence[float],
        scale: Sequence[float],
        grid: Sequence[int],
        length: int,
        rank: int | None,
        periodic: Sequence[bool],
        **stack: Any,
    ) -> None:
        super().__init__(mean, scale)
        self.grid, self.periodic = tuple(grid), tuple(periodic)
        self.stack = GridStack(len(mean), grid, rank=rank, periodic=periodic, **stack)
        self.history = self.stack.history if self.stack.koopman is None else length
        self.frames_per_row = 128 + 3 * self.history
        self.koopman = Koopman(rank) if rank else None
        self.record_koopman = GlobalKoopman() if rank else None
        self.fusion = Fusion() if rank else None

    def prepare(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return z-scores of (batch, time, channels, *grid) frames on the trained grid."""
        scores, given = self.standardise(frames, live).float(), frames.shape[3:]
        if all(size >= own for size, own in zip(given, self.grid, strict=True)):
            return pool_onto(scores, live, self.grid)
        # A coarser grid lacks the mean flow's detail, which is known.
        departures = scores - resample(self.stack.mean_flow, given, self.periodic)
        departures = departures if live is None else departures * live
        return self.stack.mean_flow + resample(departures, self.grid, self.periodic)

    def window_dmd(self, frames: Tensor, index: Tensor | None, steps: int) -> tuple[Tensor, Tensor]:
        """Return each window's own DMD forecast, in the given units, and its backtest."""
        assert self.koopman is not None
        products = self.koopman.gram(frames, index, self.metric(frames, index))
        backtests = self.koopman.backtest(products)
        weights = self.koopman.weights(products, steps, backtest=backtests)
        return combine(weights, frames, index, affine=True), backtests

    def _recent(
        self, frames: Tensor, index: Tensor | None, live: Tensor | None, count: int
    ) -> Tensor:
        if index is None:
            return self.prepare(frames[:, -count:], live)
        return as_rows(self.prepare(frames[None], live)[0], index, count)

    def _record_dmd(self, windows: Tensor, steps: int) -> Tensor:
        assert self.record_koopman is not None
        seen, size = self.stack.seen, self.stack.fluctuation
        future = self.record_koopman(windows * seen / size, steps) * size
        return torch.where(seen, future, windows[:, -1:])

    def branches(
        self, frames: Tensor, index: Tensor | None, live: Tensor | None, steps: int
    ) -> tuple[Tensor, Tensor]:
        """Return the three (batch, steps, 3, channels, *trained grid) forecasts, and ρ."""
        koopman, backtests = self.window_dmd(frames, index, steps)
        windows = self._recent(frames, index, live, self.history)
        forecasts = (
            self.prepare(koopman, live),
            self._record_dmd(windows, steps),
            self.stack.roll_out(windows, steps),
        )
        return torch.stack(forecasts, 2), backtests

    def forward(
        self,
        frames: Tensor,
        index: Tensor | None,
        live: Tensor | None,
        steps: int,
        koopman_only: bool = False,
    ) -> Tensor:
        """Forecast ``steps`` frames; see :class:`Forecaster`."""
        if self.fusion is None:
            base, trust = as_rows(frames, index, 1), None
            future = self.stack.roll_out(self._recent(frames, index, live, self.history), steps)
            change = future - self.prepare(base, live)
        else:
            base, backtests = self.window_dmd(frames, index, steps)
            if koopman_only:
                return base
            windows = self._recent(frames, index, live, self.history)
            change = self._fused_change(self.prepare(base, live), windows, backtests)
            leads = torch.arange(1, steps + 1, device=backtests.device)
            trust = 1 / (1 + (backtests[:, None] * leads / _DETAIL_BACKTEST) ** 2)
        if base.shape[3:] != self.grid:
            future = self.prepare(base, live) + change
            untrusted = self._detailed_mean(as_rows(frames, index), live, future)
            base = untrusted if trust is None else untrusted.lerp(base, _per_frame(trust, base))
            change = resample(future - self.prepare(base, live), base.shape[3:], self.periodic)
        return torch.addcmul(base, change.to(base.dtype), per_channel(self.scale, base))

    def _fused_change(self, koopman: Tensor, windows: Tensor, backtests: Tensor) -> Tensor:
        """Return what the other two branches add to the window's DMD forecast."""
        assert self.fusion is not None
        steps, change = koopman.shape[1], torch.zeros_like(koopman)
        _, of_record, of_network = self.fusion.weights(backtests, steps).to(koopman).unbind(2)
        for weights, branch in ((of_record, self._record_dmd), (of_network, self.stack.roll_out)):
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
            departures, coarse, future - self.prepare(mean, live), self.periodic
        )
        return torch.addcmul(
            mean, (detail if live is None else detail * live).to(mean.dtype), scale
        )


def _per_frame(values: Tensor, frames: Tensor) -> Tensor:
    """Shape (batch, steps) values to broadcast over frames."""
    return values.to(frames)[(..., *[None] * (frames.ndim - 2))]
