"""One fit of a network, from examples to an assessed net."""

import time
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback, LRScheduler

from ..data import Examples
from ..nn import Network
from ._architecture import Architecture
from ._assessment import ASSESSED_ROWS, CALIBRATED_LEADS, Assessment, Effort
from ._budget import Budget
from ._callbacks import Bar, FiniteLoss, KeepBest, Rates, Spend
from ._checkpoint import Resume
from ._errors import after_refit, held_out_errors
from ._feed import Feed
from ._net import ForecastNet
from ._rows import Rows

# The most of a time limit that goes to measuring the trained net, if fewer rows allow it.
_ASSESSMENT_SHARE = 0.06
_FEWEST_ROWS = 8
# So that a short fit does not spend most of its time on its band.
_EXAMPLES_PER_BAND_ROW = 400
# A small grid needs more rows, for this many values at each lead.
_BAND_VALUES = 2**11


def _assessment_budget(feed: Feed, head: Examples, max_time: float) -> tuple[int, float]:
    """Return how many rows to measure after training, and the seconds to keep for it."""
    probe = head.spaced(max(1, min(8, 2**14 // head.record.live.size)))
    # The first call pays for setting up the convolutions.
    for steps in (1, 2):
        start = time.perf_counter()
        list(feed.forecasts(probe.windows, steps))
    per_step = (time.perf_counter() - start) / len(probe) / 2
    per_row = per_step * (2 * max(CALIBRATED_LEADS, head.horizon) + head.horizon + 18)
    rows = int(np.clip(_ASSESSMENT_SHARE * max_time / per_row, _FEWEST_ROWS, ASSESSED_ROWS))
    return rows, rows * per_row


def _callbacks(
    architecture: Architecture, own: list[Callback], resume: Resume | None
) -> list[Callback]:
    options = architecture.options
    given = list(options.callbacks or ())
    kinds = [item[1] if isinstance(item, tuple) else item for item in given]
    kinds = [item if isinstance(item, type) else type(item) for item in kinds]
    own = [FiniteLoss(), Spend(), KeepBest(), *own]
    if not any(issubclass(kind, LRScheduler) for kind in kinds):
        own.append(Rates(architecture.rate))
    if resume is not None:
        # A checkpoint holds the state of skorch's callbacks, so it comes after the last of them.
        stock = [any("skorch" in base.__module__ for base in kind.__mro__[:-2]) for kind in kinds]
        given.insert(max((at + 1 for at, its in enumerate(stock) if its), default=0), resume)
    return own + given


def train(
    net: ForecastNet,
    architecture: Architecture,
    *,
    fresh: bool,
    started: float,
    seed: int,
    resume: Resume | None,
) -> Assessment:
    """Train a net on the head, blend it on the tail, measure it on the rest."""
    options, (whole, head, *_), module = architecture.options, architecture.split, net.module_
    assert isinstance(module, Network)
    feed = Feed(whole.record, module, net.device, whole.stride)
    feed.keep(whole)
    if fresh:
        module.stack.cpu().reset(torch.Generator().manual_seed(seed))
        module.to(net.device)
    architecture.before(module, feed, fresh=fresh)
    rows, valid = architecture.rows(module, feed)
    net.batch_size = int(options.batch_size or architecture.batch_size(len(rows)))
    net.verbose = (options.verbose or 0) > 1
    architecture.optimizer(module, net.batch_size)  # The first one imports much of torch.

    budget, count = architecture.budget(len(rows)), ASSESSED_ROWS
    if options.max_epochs:
        budget = Budget(max_examples=int(options.max_epochs) * len(rows))
    if options.max_time:
        count, reserve = _assessment_budget(feed, head, options.max_time)
        left = started + options.max_time - time.perf_counter()
        budget.max_seconds = max(left - reserve, left / 2, 1e-3)
    bars = [Bar(budget, options.verbose == 1)] if options.verbose in (None, 1) else []

    def stage(rows: Rows, valid: Rows | None, budget: Budget, seed: int) -> list[dict[str, Any]]:
        # Schedulers and callbacks count from the start of this stage, even in a warm fit.
        net.set_epoch_rows([])
        net.callbacks = _callbacks(
            architecture, architecture.callbacks(module, validated=valid is not None) + bars, resume
        )
        optimizer = architecture.optimizer(module, net.batch_size)
        net.train_on(rows, valid, architecture.criterion(module, feed), optimizer, budget, seed)
        return list(net.history)

    history, first = list(net.history), budget.share(architecture.first_share())
    try:
        history += stage(rows, valid or None, first, seed)
        architecture.after(module, feed, count)
        errors, seed = held_out_errors(feed, architecture.split, count), net.seed_
        wanted = max(4, first.examples // _EXAMPLES_PER_BAND_ROW)
        effort = Effort(
            count, min(count, max(min(wanted, count // 4), _BAND_VALUES // whole.record.live.size))
        )
        # What has been learned from cannot measure.
        assessment = None
        if architecture.spends_reserve:
            assessment = architecture.assess(module, feed, errors, effort)
        if architecture.refit(module):
            errors = after_refit(feed, architecture.split, errors)
        for number, (more, rest) in enumerate(
            architecture.further(module, feed, first, budget, seed), 1
        ):
            stage(more, None, rest, seed + number)
        assessment = assessment or architecture.assess(module, feed, errors, effort)
    finally:
        for bar in bars:
            bar.close()
    net.history[:] = [row | {"epoch": epoch} for epoch, row in enumerate(history, 1)]
    net.callbacks = options.callbacks
    for name, value in module.chosen().items():
        setattr(net, f"module__{name}", value)
    if resume is not None:
        resume.remove()
    return assessment.with_errors(errors)
