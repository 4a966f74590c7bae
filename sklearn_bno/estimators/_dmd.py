"""Forecasting by dynamic mode decomposition alone."""

from typing import Any, ClassVar

import numpy as np

from .._params import AUTO, NONE, Rules, integer, number, one_of, plain
from ..nn._forecaster import WindowDMD
from ..nn._global import GlobalDMD
from ..preprocessing._windows import Windows
from ._assessment import assess
from ._base import CALIBRATED_LEADS, BaseForecaster, Learned
from ._examples import Examples
from ._frames import Frames
from ._global_fit import BASIS_FRAMES, GlobalFit, Setting
from ._net import ForecastNet
from ._statistics import channel_statistics
from ._task import Alignment, Task

_TAIL = 0.2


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
    scope : {"window", "global"}, default="window"
        ``"window"`` decomposes each window by itself, on any grid. ``"global"`` learns
        one operator in ``fit``, on the record's ``rank`` leading POD modes.
    max_growth : "auto", float or None, default="auto"
        How far a forecast may stray from the mean, in multiples of the farthest
        observed frame. ``"auto"`` allows 2, and more where DMD has proved exact.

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
    train_loss_, validation_loss_ : float
        The mean squared error of z-scores over the horizon, on the first 80% of the
        rows and on the last 20%.

    Examples
    --------
    >>> from sklearn_bno import DMDForecaster, make_windows
    >>> from sklearn_bno.datasets import make_waves
    >>> X, y = make_windows(make_waves(60, shape=(8, 16)), length=12)
    >>> round(DMDForecaster().fit(X, y).score(X, y), 6)
    1.0
    """

    _modules: ClassVar[dict[str, type]] = {"window": WindowDMD, "global": GlobalDMD}
    _rules: ClassVar[Rules] = {
        "rank": [integer()],
        "delays": [integer()],
        "anchor": [one_of("last", "first")],
        "scope": [one_of("window", "global")],
        "max_growth": [AUTO, number(0), NONE],
    }

    def __init__(
        self,
        rank: int = 12,
        *,
        delays: int = 2,
        anchor: str = "last",
        scope: str = "window",
        max_growth: float | str | None = "auto",
    ) -> None:
        self.rank = rank
        self.delays = delays
        self.anchor = anchor
        self.scope = scope
        self.max_growth = max_growth

    def _without_targets(self, windows: Windows) -> Examples:
        if self.scope == "global":
            return super()._without_targets(windows)
        targets = np.full((len(windows), windows.horizon), -1)
        return Examples(windows.record, windows.input_frames(), targets, windows.horizon, True)

    def _learn(self, examples: Examples, task: Task, started: float) -> Learned:
        settings: dict[str, Any] = channel_statistics(examples.record, examples.frames())
        names = ["anchor", "max_growth"] + (["rank", "delays"] if self.scope == "window" else [])
        settings |= {name: plain(getattr(self, name)) for name in names}
        net = ForecastNet.around(self._modules[self.scope], settings)
        head, tail = examples.split(_TAIL)
        if self.scope == "window":
            return Learned(net, assess(net, head, tail, CALIBRATED_LEADS))

        frames = Frames(examples.record, examples.frames(), net.module_, self._device())
        setting = Setting(int(self.rank), int(self.delays), ridge=0.0)

        def basis_of(part: Examples) -> GlobalFit:
            koopman = net.module_.record_koopman
            count = max(BASIS_FRAMES, setting.rank)
            return GlobalFit(koopman, frames, part, setting.rank, count, within_rows=True)

        on_head = basis_of(head)
        if len(tail) and self.anchor == "last":
            chosen = on_head.choose(tail, [setting.rank], [setting.delays])
            setting = setting._replace(ridge=chosen.ridge)
        on_head.finish(setting)
        assessment = assess(net, head, tail, CALIBRATED_LEADS)
        basis_of(examples).finish(setting)
        return Learned(net, assessment)

    def _align(self, windows: Windows) -> Alignment:
        alignment = super()._align(windows)
        grid = alignment.apply(windows.record.live[None]).shape[2:]
        if isinstance(self.net_.module_, GlobalDMD) and grid != self.grid_:
            raise ValueError(
                f'scope="global" learned its modes on the grid {self.grid_}, and X has {grid}. '
                'Put X on the fitted grid, or use scope="window", which takes any.'
            )
        return alignment
