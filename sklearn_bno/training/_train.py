"""One fit of a network, from examples to an assessed net."""

import time
from typing import Any

import torch
from skorch.callbacks import Callback, Checkpoint, LRScheduler, ProgressBar, TrainEndCheckpoint

from ..nn import Network
from ._architecture import Architecture
from ._assessment import Assessment
from ._budget import Budget
from ._callbacks import Bar, FiniteLoss, KeepBest, Rates, Spend
from ._checkpoint import Resume
from ._effort import FULL, Costs
from ._errors import after_refit, held_out_errors
from ._feed import Feed
from ._net import ForecastNet
from ._rows import Rows

# So that a fit of few steps does not spend most of its time on its band.
_EXAMPLES_PER_BAND_ROW = 400
# A small grid needs more rows, for this many values at each lead. On a large one, a row will do.
_BAND_VALUES, _LARGE = 2**11, 2**14
_WRITERS = (Checkpoint, TrainEndCheckpoint, ProgressBar)


def _kind(callback: Any) -> type:
    callback = callback[1] if isinstance(callback, tuple) else callback
    return callback if isinstance(callback, type) else type(callback)


def _callbacks(
    architecture: Architecture, own: list[Callback], resume: Resume | None
) -> list[Callback]:
    given = list(architecture.options.callbacks or ())
    if not architecture.team.leads:
        given = [item for item in given if not issubclass(_kind(item), _WRITERS)]
    kinds = [_kind(item) for item in given]
    own = [FiniteLoss(), Spend(), KeepBest(), *own]
    if not any(issubclass(kind, LRScheduler) for kind in kinds):
        own.append(Rates(architecture.rate))
    if resume is not None:
        # A checkpoint holds the state of skorch's callbacks, so it comes after the last of them.
        stock = [any("skorch" in base.__module__ for base in kind.__mro__[:-2]) for kind in kinds]
        given.insert(max((at + 1 for at, its in enumerate(stock) if its), default=0), resume)
    return own + given


class _Fit:
    """The stages of a fit. Every process trains, and the leader alone does the rest."""

    def __init__(self, net: ForecastNet, architecture: Architecture, started: float) -> None:
        assert isinstance(net.module_, Network)
        self.net, self.module, self.architecture = net, net.module_, architecture
        self.options, self.split, self.team = (
            architecture.options,
            architecture.split,
            architecture.team,
        )
        self.feed = Feed(self.split.whole.record, self.module, net.device, self.split.whole.stride)
        self.started, self.effort = started, FULL
        self.costs: Costs | None = None
        self.assessment: Assessment | None = None

    def _time_left(self) -> float:
        return self.started + (self.options.max_time or 0) - time.perf_counter()

    def set_up(self, seed: int, *, fresh: bool) -> tuple[Rows, Rows, Budget]:
        """Do what comes before training; return its rows, the tail's and the whole budget."""
        module, feed, architecture, options = (
            self.module,
            self.feed,
            self.architecture,
            self.options,
        )
        feed.keep(self.split.whole, options.max_time)
        if fresh:
            module.stack.cpu().reset(torch.Generator().manual_seed(seed))
            module.to(self.net.device)
        validated = FULL.losses
        if limit := options.max_time:
            self.costs = self.team.from_leader(lambda: Costs.measure(feed, self.split.head, limit))
            self.effort, validated = self.costs.affordable(limit), self.costs.validation_rows(limit)
        architecture.before(module, feed, self.effort, fresh=fresh)
        self.team.copy_leaders(module.stack)
        rows, valid = architecture.rows(module, feed, validated)
        own = options.batch_size or architecture.batch_size(len(rows))
        self.net.batch_size = max(int(own), self.team.size)
        # Building the first optimiser can import much of torch, which is no training time.
        architecture.optimizer(module, self.net.batch_size)

        budget = architecture.budget(len(rows))
        if options.max_epochs:
            budget = Budget(max_examples=int(options.max_epochs) * len(rows))
        if self.costs is not None:
            left = self.team.leaders_time(self._time_left())
            last_epoch = self.costs.further * (validated + 2)
            budget.max_seconds = max(left - self.costs.of(self.effort) - last_epoch, left / 4, 1e-3)
        return rows, valid, budget

    def _assess(self, trained: int) -> Assessment:
        effort = self.effort
        if self.costs is None:
            values = self.split.whole.record.live.size
            wanted = max(1 if values > _LARGE else 4, trained // _EXAMPLES_PER_BAND_ROW)
            enough = min(effort.losses, _BAND_VALUES // values)
            effort = effort.with_band(max(min(wanted, effort.short), enough))
        else:
            networks = 1 + self.module.chosen().get("spares", 0)
            effort = self.costs.within(1.5 * self._time_left(), effort, networks)
        return self.architecture.assess(self.module, self.feed, self.errors, effort)

    def after_head(self, trained: int) -> None:
        """Blend the module that has learned the head, and take its held-out errors."""
        self.architecture.after(self.module, self.feed, self.effort)
        self.errors = held_out_errors(self.feed, self.split, self.effort.errors)
        # What has been learned from cannot measure.
        if self.architecture.spends_reserve:
            self.assessment = self._assess(trained)
        if self.architecture.refit(self.module):
            self.errors = after_refit(self.feed, self.split, self.errors)

    def finish(self, trained: int) -> Assessment:
        """Return what is known of the model that is kept."""
        return (self.assessment or self._assess(trained)).with_errors(self.errors)


def train(
    net: ForecastNet,
    architecture: Architecture,
    *,
    fresh: bool,
    started: float,
    seed: int,
    resume: Resume | None,
) -> Assessment:
    """Train a net on the head, blend it on the tail and measure it on the reserve.

    Only the leader's net is complete afterwards.
    """
    fit = _Fit(net, architecture, started)
    module, feed, team, verbose = fit.module, fit.feed, fit.team, fit.options.verbose
    rows, valid, budget = fit.set_up(seed, fresh=fresh)
    net.verbose = team.leads and (verbose or 0) > 1
    bars = [Bar(budget, verbose == 1)] if team.leads and verbose in (None, 1) else []

    def stage(rows: Rows, valid: Rows | None, budget: Budget, seed: int) -> list[dict[str, Any]]:
        # Schedulers and callbacks count from the start of this stage, even in a warm fit.
        net.set_epoch_rows([])
        own = architecture.callbacks(module, validated=valid is not None)
        net.callbacks = _callbacks(architecture, own + bars, resume)
        optimizer = architecture.optimizer(module, net.batch_size)
        net.train_on(
            rows, valid, architecture.criterion(module, feed), optimizer, budget, seed, team
        )
        return list(net.history)

    if valid and not fit.options.callbacks:
        # A scoring callback must see all rows, to come to the same score in every process.
        valid.team = team
    history, first = list(net.history), budget.share(architecture.first_share())
    try:
        history += stage(rows, valid or None, first, seed)
        team.from_leader(lambda: fit.after_head(first.examples))
        seed = net.seed_
        for number, (more, rest) in enumerate(
            architecture.further(module, feed, first, budget, seed), 1
        ):
            stage(more, None, rest, seed + number)
        assessment = team.from_leader(lambda: fit.finish(first.examples))
    finally:
        for bar in bars:
            bar.close()
    net.history[:] = [row | {"epoch": epoch} for epoch, row in enumerate(history, 1)]
    net.callbacks = fit.options.callbacks
    for name, value in module.chosen().items():
        setattr(net, f"module__{name}", value)
    if resume is not None and team.leads:
        resume.remove()
    return assessment
