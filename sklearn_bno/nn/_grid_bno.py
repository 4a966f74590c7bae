"""The default architecture: two Koopman branches, blended with the corrector."""

import functools
from typing import Any

import torch
from torch import Tensor

from ._batch import Batch, Drive
from ._draws import Draws
from ._fusion import SHORT_LEADS, Fusion
from ._grid_network import GridNetwork, per_frame
from .koopman import GlobalKoopman, Koopman, combine, narrow, precise

# A branch with less weight than this changes nothing that float32 can hold.
_NEGLIGIBLE = 1e-7
_K_TO_N = ((0, 0, 1), (0, 1, 0), (0, 0, 1))
#: The backtest of a window whose DMD must get no weight.
UNTRUSTED = 1e6


def _growth(squares: Tensor) -> Tensor:
    """Return the RMS of (rows, leads) squared errors, over that of the first lead."""
    return (squares.mean(1) / squares[:, 0]).sqrt()


class GridBNO(GridNetwork):
    """The grid BNO. The window's DMD needs no grid, and carries the detail."""

    def __init__(self, rank: int, window_rank: int, **network: Any) -> None:
        super().__init__(rank=rank, **network)
        self.frames_per_row += 2 * self.length
        self.koopman = Koopman(window_rank, delays=self.tuning.delays, max_growth=self.tuning.bound)
        self.record_koopman = GlobalKoopman("last", self.tuning.bound)
        self.fusion = Fusion(self.tuning)

    def chosen(self) -> dict[str, Any]:
        """Return the settings that training chose."""
        return super().chosen() | {"window_rank": self.koopman.rank}

    def fewest_frames(self, length: int) -> int:
        """Return the frames that the corrector and the record's operator read."""
        return max(self.stack.memory, self.record_koopman.delays)

    def window_dmd(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """Return each window's own DMD forecast, in the given units, and its backtest."""
        products = self.koopman.gram(batch.frames, batch.index, self.metric(batch))
        backtests, room = (
            self.koopman.backtest(products),
            self.traits.room(batch, steps, products.floor),
        )
        weights = self.koopman.weights(products, steps, backtest=backtests, room=room)
        return combine(weights, batch.frames, batch.index, affine=True), backtests

    def by_record(self, windows: Tensor, steps: int, batch: Batch) -> Tensor:
        """Continue prepared windows with the record's operator."""
        present = None if self.traits.bodies else self.present(batch)
        return self._by_record(
            windows, present, self.traits.room(batch, steps, windows), batch.drive
        )

    def _by_record(
        self, windows: Tensor, present: Tensor | None, room: Tensor, drive: Drive | None
    ) -> Tensor:
        seen, size = self.stack.statistics.seen, self.stack.statistics.fluctuation
        states = windows[:, -self.record_koopman.delays :] * seen / size
        future = self.record_koopman(states, room.shape[1], present, room, drive) * size
        return torch.where(seen, future, windows[:, -1:])

    def branches(self, batch: Batch, steps: int) -> tuple[Tensor, Tensor]:
        """Return the three (rows, steps, 3, channels, *trained grid) forecasts, and ρ."""
        koopman, backtests = self.window_dmd(batch, steps)
        windows = self.recent(batch, max(self.reads, self.record_koopman.delays))
        others = (branch(windows, steps, batch) for branch in (self.by_record, self.by_network))
        return torch.stack([self.prepare(koopman, batch.live), *others], 2), backtests

    def trials(self, batch: Batch, steps: int) -> Tensor:
        """Return the branches' (rows, 1 or 2, 3) errors on the last frame, and on the last few."""
        depth = min(self.tuning.deepest, self.length // 3)
        deep = steps > SHORT_LEADS and depth > 1 and batch.length == self.length
        windows, flow = self.recent(batch, batch.length), self.stack.statistics
        live = flow.live(self.present(batch))
        errors = windows.new_full((len(batch), 1 + deep, 3), torch.nan)

        def by_lead(future: Tensor) -> Tensor:
            miss = (future - windows[:, -future.shape[1] :]) * live
            return flow.cell_mean((miss / flow.fluctuation).square()).flatten(2).mean(2)

        @functools.cache
        def own(count: int) -> Tensor:
            return by_lead(self.prepare(self.window_dmd(batch.before(count), count)[0], batch.live))

        for trial, count in enumerate([1, depth][: 1 + deep] if batch.length > 1 else ()):
            earlier, known = batch.before(count), windows[:, :-count]
            tried = {}
            if earlier.length > 2:
                tried[0] = own(count)
            if earlier.length >= self.record_koopman.delays:
                tried[1] = by_lead(self.by_record(known, count, earlier))
            # One that reads the whole window gets its first frame again, as on the tail.
            short = max(0, self.stack.memory - earlier.length)
            if not short or (batch.length == self.length and short <= self.length // 3):
                known = torch.cat([known[:, :1]] * short + [known], 1)
                tried[2] = by_lead(self.by_network(known, count, earlier))
            for branch, squares in tried.items():
                errors[:, trial, branch] = squares.mean(1).sqrt().nan_to_num(1e12)
        if deep:
            # A window that is cut short can fail where the whole one would not. So the short
            # trial gives the size of its DMD's error, and longer ones only how that grows.
            half = max(2, depth // 2)
            growth = _growth(own(depth)).fmin(_growth(own(half)) ** (depth / half))
            errors[:, 1, 0] = errors[:, 1, 0].fmin(errors[:, 0, 0] * growth)
        return precise(errors)

    def weights(self, batch: Batch, backtests: Tensor, steps: int) -> Tensor:
        """Return the (rows, steps, 3) weights of the window's DMD, the record's and the network."""
        fusion, drive = self.fusion, batch.drive
        weights, trials = fusion.weights(backtests, steps), None
        learned = weights[..., 1:].sum(2).amax(1) > _NEGLIGIBLE
        if drive is not None:
            changed, replaced = (
                flags[:, drive.ahead(steps), None].to(weights.device)
                for flags in (drive.changed, drive.replaced)
            )
            learned |= changed[:, -1, 0]
        if fusion.alarms.isfinite().any() and learned.any():
            trials = self.trials(batch[learned.to(batch.frames.device)], steps)
            weights[learned] = fusion.revise(weights[learned], trials)
        if drive is None or not changed.any():
            return weights
        # A window's DMD knows nothing of inputs, and a linear operator little of a new parameter.
        forced = fusion.weights(torch.full_like(backtests, UNTRUSTED), steps)
        if trials is not None:
            trials[..., 0] = torch.nan
            forced[learned] = fusion.revise(forced[learned], trials)
        forced = torch.where(
            replaced, weights.new_tensor([0, 0, 1]), forced @ weights.new_tensor(_K_TO_N)
        )
        return torch.where(changed, forced, weights)

    def advance(self, batch: Batch, steps: int) -> Tensor:
        """Continue windows that hold no cycles and no trend."""
        base, backtests = self.window_dmd(batch, steps)
        koopman = self.prepare(base, batch.live)
        windows = self.recent(batch, max(self.reads, self.record_koopman.delays))
        change = torch.zeros_like(koopman)
        shares = narrow(self.weights(batch, backtests, steps), koopman).unbind(2)
        for weights, branch in zip(shares[1:], (self.by_record, self.by_network), strict=True):
            rows = weights.amax(1) > _NEGLIGIBLE
            if rows.any():
                departure = branch(windows[rows], steps, batch[rows]) - koopman[rows]
                change[rows] += per_frame(weights[rows], koopman) * departure
        leads = torch.arange(1, steps + 1, device=backtests.device)
        trust = 1 / (1 + (backtests[:, None] * leads / self.tuning.detail_backtest) ** 2)
        if batch.drive is not None:
            trust = trust * ~batch.drive.changed[:, batch.drive.ahead(steps)].to(trust.device)
        return self.on_given_grid(batch, base, change, trust)

    def scatter(self, batch: Batch, draws: Draws) -> Tensor:
        """Step with the two learned branches, but for windows that their own DMD explains."""
        weights = self.weights(batch, self.window_dmd(batch, 1)[1], draws.steps)
        weights = narrow(weights, draws.sizes)
        # The share of the first lead is that of a step. Later leads can only discredit it.
        shares = (weights[..., 1] / weights[..., 1:].sum(2)).nan_to_num(0).cummin(1).values
        if self.fusion.handover[0].isinf():
            shares[:, SHORT_LEADS + 1 :] = shares[:, SHORT_LEADS : SHORT_LEADS + 1]
        explained = weights[:, : self.fusion.shares.numel(), 0].mean(1) > 0.5
        if batch.drive is not None:
            shares = shares * ~batch.drive.replaced[:, batch.drive.ahead(draws.steps)]
            explained &= ~batch.drive.changed[:, -1]
        members = batch.frames.new_empty(*draws.places.shape[:3], *batch.shape)
        if explained.any():
            members[explained] = super(GridNetwork, self).scatter(
                batch[explained], draws[explained]
            )
        if not explained.all():
            rest = ~explained
            members[rest] = self._blended(batch[rest], draws[rest], shares[rest])
        return members

    def _blended(self, batch: Batch, draws: Draws, shares: Tensor) -> Tensor:
        """Return members whose steps give (rows, steps) shares to the record's operator."""
        owners = draws.owners()
        present = None if self.traits.bodies else self.present(batch)
        room, shares = self.traits.room(batch, draws.steps, shares)[owners], shares[owners]
        drive, used = batch.drive and batch.drive[owners], (shares.amax(0) > _NEGLIGIBLE).tolist()

        def mend(step: int, windows: Tensor, frame: Tensor) -> Tensor:
            if not used[step]:
                return frame
            linear = self._by_record(
                windows, present, room[:, step, None], drive and drive.later(step)
            )
            return frame.lerp(linear[:, 0], per_frame(shares[:, step, None], windows)[:, 0])

        return self.stirred(batch, draws, max(self.reads, self.record_koopman.delays), mend)
