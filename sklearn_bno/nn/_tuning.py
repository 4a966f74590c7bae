"""The constants that shape a grid network's forecast. They are saved with each model."""

from typing import NamedTuple

from .koopman import GrowthBound


class Tuning(NamedTuple):
    """The values that a new model gets."""

    #: The frames in a state, for every DMD of a window.
    delays: int = 2
    #: The growth bound of the two DMD branches, then that of the DMD that later layers read.
    bound: tuple[float, ...] = tuple(GrowthBound())
    layer_growth: float = 2.0
    #: The corrector sees the part of a mean flow that is within this many fluctuations.
    visible_mean: float = 3.0
    #: How far a rollout may go beyond the record's largest departure from its mean.
    headroom: float = 1.5
    #: The steps over which a rollout's mean and energy are held to those of the record.
    span: float = 100.0
    #: A member's energy may differ from the record's by ``FlowStatistics.energy`` to this power.
    usual_scatter: float = 0.3
    #: Beyond that its amplitude is corrected, by this factor at most.
    most_gain: float = 1.2
    #: A backtest covers a third of the window, and this many frames at most.
    deepest: int = 6
    #: A branch is fully doubted once its backtest is this many times its alarm level.
    full_doubt: float = 1.5
    #: What it loses goes to all branches, by this power of their inverse backtests.
    sharpness: float = 6.0
    #: With this backtest, DMD and analogy forecast unresolved detail equally well.
    detail_backtest: float = 0.2
    detail_ridge: float = 0.5
