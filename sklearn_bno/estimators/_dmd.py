"""Forecasting by dynamic mode decomposition alone."""

from typing import Any, ClassVar

import numpy as np

from .._params import AUTO, BOOLEAN, CYCLES, NONE, Rules, integer, number, one_of
from ..data import Examples, Task, Windows
from ..nn import GlobalDMD, Traits
from ..nn.koopman import GrowthBound
from ..training import (
    BASIS_FRAMES,
    FULL,
    Choice,
    Feed,
    ForecastNet,
    GlobalFit,
    after_refit,
    assess,
    held_out_errors,
)
from ._base import BaseForecaster
from ._fitted import MODULES, Fitted

_HELD_OUT = 0.2
# A band is calibrated on rows whose last frames hold this many values in all.
_BAND_VALUES = 2**14


class DMDForecaster(BaseForecaster):
    """Forecast by dynamic mode decomposition (DMD).

    With a window's frames as the columns of ``Y`` and the same frames one step later
    as ``Y'``, DMD fits ``Y' = K Y`` at low rank and forecasts ``K^t u``. It is exact
    for a sum of waves that oscillate, grow or decay, and needs no grid.

    Parameters
    ----------
    rank : int, default=12
        The most modes to keep; a frequency takes two. It is cut to what the data hold.
    delays : int, default=2
        Frames stacked into one state. A standing wave needs 2. It is cut to what the
        window allows.
    anchor : {"last", "first"}, default="last"
        The frame ``u`` to start from. ``"last"`` is nearest the forecast, and also
        fits a constant term, so that an offset changes nothing. ``"first"`` is
        textbook DMD; with ``delays=1, max_growth=None`` it is the paper's baseline.
    scope : {"auto", "window", "global"}, default="auto"
        ``"window"`` decomposes each window by itself, on any grid. ``"global"`` learns
        one operator in ``fit``, on the record's ``rank`` leading POD modes; with inputs,
        it is DMD with control. ``"auto"`` is ``"window"`` unless an input changes in time.
    max_growth : "auto", float or None, default="auto"
        How far a forecast may stray from the mean, in multiples of the farthest
        observed frame. ``"auto"`` allows 2, and more where DMD forecasts the window's
        own last frame almost exactly.
    cycles : "auto", period, list of periods or None, default="auto"
        Cycles to follow by the record's times. ``"auto"`` takes the year and the day, where the
        record has dates, covers them twice and is forecast better with them. A period is
        ``"year"``, ``"day"``, a duration such as ``"12.42h"``, or a number for a numeric time.
    trend : bool, default=True
        Whether to extend a steady trend, if that improves forecasts of the end of the record.

    Attributes
    ----------
    net_ : skorch.NeuralNet
        The net around the torch module.
    horizon_ : int
        The number of frames that ``predict`` returns.
    grid_ : tuple of int
        The grid of the fitted windows.
    n_features_in_ : int
        The length of the fitted windows.
    min_length_ : int
        The fewest frames that ``forecast`` starts from.
    train_loss_, validation_loss_ : float
        The mean squared error of z-scores over the horizon, on the first 80% of the
        rows and on the last 10%. A global operator is measured as fitted on those 80%, and
        then fitted again on all rows.

    Examples
    --------
    >>> from sklearn_bno import DMDForecaster, make_windows
    >>> from sklearn_bno.datasets import make_waves
    >>> X, y = make_windows(make_waves(60, shape=(8, 16)), length=12)
    >>> round(DMDForecaster().fit(X, y).score(X, y), 6)
    1.0
    """

    _rules: ClassVar[Rules] = {
        "rank": [integer()],
        "delays": [integer()],
        "anchor": [one_of("last", "first")],
        "scope": [AUTO, one_of("window", "global")],
        "max_growth": [AUTO, number(0), NONE],
        "cycles": CYCLES,
        "trend": [BOOLEAN],
    }

    def __init__(
        self,
        rank: int = 12,
        *,
        delays: int = 2,
        anchor: str = "last",
        scope: str = "auto",
        max_growth: float | str | None = "auto",
        cycles: Any = "auto",
        trend: bool = True,
    ) -> None:
        self.rank = rank
        self.delays = delays
        self.anchor = anchor
        self.scope = scope
        self.max_growth = max_growth
        self.cycles = cycles
        self.trend = trend

    def _without_targets(self, windows: Windows) -> Examples:
        if self.scope == "global":
            return super()._without_targets(windows)
        targets = np.full((len(windows), windows.horizon), -1)
        return Examples(
            windows.record, windows.frames(), targets, windows.horizon, True, windows.stride or 1
        )

    def _learn(self, examples: Examples, task: Task, started: float) -> Fitted:
        bound = GrowthBound.of(self.max_growth)
        split = examples.divided(_HELD_OUT)
        head, tail = examples.split(_HELD_OUT)
        settings: dict[str, Any] = {"traits": self._survey(examples, examples)}
        settings |= {"anchor": self.anchor, "bound": bound and tuple(bound)}
        forced, scope = Traits(**settings["traits"]).is_forced, self.scope
        if scope == "auto":
            scope = "global" if forced else "window"
        if scope == "window":
            if forced:
                raise ValueError(
                    'A window\'s DMD cannot follow an input that changes. Use scope="global".'
                )
            settings |= {"rank": int(self.rank), "delays": int(self.delays)}
        net = ForecastNet.around(MODULES[scope], settings, self._device())
        module = net.module_
        feed = Feed(examples.record, module, net.device, examples.stride)
        band_rows = int(np.clip(_BAND_VALUES // examples.record.live.size, 1, FULL.losses))
        effort = FULL.with_band(band_rows)
        if not isinstance(module, GlobalDMD):
            return Fitted(
                task, net, *assess(feed, split, held_out_errors(feed, split, effort.errors), effort)
            )

        feed.keep(examples)
        choice = Choice(int(self.rank), int(self.delays), ridge=0.0)

        def basis_of(part: Examples) -> GlobalFit:
            count = max(BASIS_FRAMES, choice.rank)
            return GlobalFit(
                module.record_koopman, feed, part, choice.rank, count, within_rows=True
            )

        on_head = basis_of(head)
        if len(tail) and self.anchor == "last":
            choice = choice._replace(
                ridge=on_head.choose(tail, [choice.rank], [choice.delays]).ridge
            )
        on_head.finish(choice)
        errors = held_out_errors(feed, split, effort.errors)
        assessment = assess(feed, split, errors, effort)
        basis_of(examples).finish(choice)
        return Fitted(task, net, *assessment.with_errors(after_refit(feed, split, errors)))
