"""The constants that shape a grid network's forecast. They are saved with each model."""

from typing import NamedTuple

from .koopman import GrowthBound


class Tuning(NamedTuple):
    """Today's values."""

    #: Of every DMD of a window.
    delays: int = 2
    #: Of the two DMD branches, and of the DMD that later layers read.
    bound: tuple[float, ...] = tuple(GrowthBound())
    layer_growth: float = 2.0
    #: The corrector sees the part of a mean flow that is within this many fluctuations.
    visible_mean: float = 3.0
    #: How far a rollout may go beyond the record's largest departure from its mean.
    headroom: float = 1.5
    #: Beyond the measured leads, DMD's error is taken to grow with this power of the lead.
    error_growth: float = 1.5
    #: With this backtest, DMD and analogy forecast unresolved detail equally well.
    detail_backtest: float = 0.2
    detail_ridge: float = 0.5
