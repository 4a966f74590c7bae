"""The Koopman side of a grid BNO: its record's operator, and the weights of its branches."""

import copy

import numpy as np
import torch

from .._memory import CHUNK_BYTES
from ..data import Examples, Split
from ..nn import UNTRUSTED, Batch, GridBNO
from ..nn.koopman import GlobalKoopman, combine, precise
from ._architecture import USUAL_RANK
from ._assessment import rows_reaching
from ._effort import CALIBRATED_LEADS
from ._feed import Feed
from ._global_fit import GlobalFit
from ._options import Options

_RANKS = (8, 16, 32, 64, 128)
_DELAYS = (2, 3)
_WINDOW_RANKS = (USUAL_RANK, 6, 18)
# The tail chooses among those only if one leaves less than this share of persistence's error.
_EXPLAINED = 0.3
# A fit that is shorter than this spends less on the operator.
_HURRIED_SECONDS = 10
_BASIS_FRAMES = 512
# The operator must not cost more as the record grows, nor its modes outgrow memory.
_MAX_ROWS, _SAMPLES_READ = 4096, 4
_MODE_VALUES = 2**23


class Blend:
    """Gives a module an operator fitted on the head, and at last one fitted on ``last``."""

    def __init__(
        self, module: GridBNO, feed: Feed, split: Split, last: Examples, options: Options
    ) -> None:
        self._module, self._feed, self._split = module, feed, split
        rank = max(_RANKS[0], min(_RANKS[-1], _MODE_VALUES // feed.shape.numel()))
        if options.rank is None:
            self._choose_window_rank()
        rank, hurried = int(options.rank or rank), (options.max_time or np.inf) < _HURRIED_SECONDS
        self._basis_frames = max(rank, _BASIS_FRAMES // (1 + hurried))
        on_head = self._basis(module.record_koopman, split.head, rank)
        # One frame is spared to try the operator on.
        delays = np.clip(_DELAYS, 1, max(1, module.length - 1)).tolist()
        ranks = [rank] if hurried else [*_RANKS, rank]
        choice = on_head.choose(
            split.tail, ranks, delays, min(24 if hurried else 96, feed.sample_frames // 8 + 2)
        )
        on_head.finish(choice)
        self._final = copy.deepcopy(module.record_koopman)
        self._basis(self._final, last, choice.rank).finish(choice)

    def _choose_window_rank(self) -> None:
        module, tail, errors = self._module, self._split.tail, []
        rows = rows_reaching(
            tail, 3, max(2, min(16, CHUNK_BYTES // (module.length * tail.record.frame_bytes)))
        )
        batch = Batch(self._feed.prepared(rows.windows))
        truth = self._feed.prepared(rows.targets[:, :3], as_targets=True)
        products = module.koopman.gram(batch.frames)
        for rank in _WINDOW_RANKS:
            module.koopman.rank = rank
            future = combine(module.koopman.weights(products, 3), batch.frames, affine=True)
            errors.append(float((future[:, : truth.shape[1]] - truth).square().nansum().sqrt()))
        persistence = float((batch.windows(1) - truth).square().nansum().sqrt())
        clear = min(errors) < min(_EXPLAINED * persistence, 0.9 * errors[0] - 1e-4 * persistence)
        module.koopman.rank = _WINDOW_RANKS[int(np.argmin(errors)) if clear else 0]

    def _basis(self, koopman: GlobalKoopman, part: Examples, rank: int) -> GlobalFit:
        count = min(_MAX_ROWS, _SAMPLES_READ * self._feed.sample_frames)
        part = part[-count:] if len(part.record.runs) == 1 else part.spaced(count)
        factor = 1 / self._module.stack.statistics.fluctuation
        return GlobalFit(
            koopman,
            self._feed,
            part,
            rank,
            self._basis_frames,
            within_rows=part.continuous,
            factor=factor,
        )

    @torch.no_grad()
    def calibrate(self, count: int) -> None:
        """Weigh the branches by how they forecast ``count`` rows of the tail."""
        module, feed, (whole, head, tail, *_) = self._module.eval(), self._feed, self._split
        leads = max(CALIBRATED_LEADS, whole.horizon)
        tail, parts = rows_reaching(tail, leads, count), []
        leads = min(leads, int((tail.targets >= 0).any(0).sum()))
        for rows, batch in feed.batches(tail.windows, leads, spare=3 * leads):
            batch, ahead = module.traits.anomalies(batch, leads)
            forecasts, backtests = module.branches(batch, leads)
            targets = tail.targets[rows, :leads]
            truth = feed.prepared(targets, as_targets=True)
            if ahead is not None:
                truth = 0 * truth + module.prepare(feed.raw(targets.clip(0)) - ahead, batch.live)
            errors = (forecasts - truth[:, :, None]) / (
                module.stack.statistics.fluctuation * feed.unit()
            )
            if batch.drive is not None:
                backtests[batch.drive.changed[:, -1].to(backtests.device)] = UNTRUSTED
            errors = precise(errors.nan_to_num(0).flatten(3))
            known = torch.from_numpy(targets >= 0).to(backtests.device)
            parts.append(
                (
                    errors @ errors.mT / errors.shape[3],
                    backtests,
                    known,
                    module.trials(batch, leads),
                )
            )
        products, backtests, known, trials = map(torch.cat, zip(*parts, strict=True))
        runs = [set(whole.record.run_of(part.windows[:, -1])) for part in (head, tail)]
        if module.length == 1 and len(runs[0]) > 1 and runs[0] & runs[1]:
            # It knows the tail's runs by heart, and no trial could show it failing on another.
            products[:, :, 1, 1] = 1e6
        module.fusion.calibrate(products, backtests, known, self._final.runaway)
        module.fusion.set_alarms(trials)

    def finish(self) -> None:
        """Put in the operator that has seen the tail too."""
        self._module.record_koopman = self._final
