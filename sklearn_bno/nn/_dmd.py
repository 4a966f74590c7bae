"""The two forecasters that are DMD alone."""

from collections.abc import Sequence

from torch import Tensor

from ._batch import Batch
from ._forecaster import Forecaster
from .koopman import GlobalKoopman, Koopman


class WindowDMD(Forecaster):
    """Decomposes each window by itself, on any grid. It has nothing to learn."""

    def __init__(
        self,
        mean: Sequence[float],
        scale: Sequence[float],
        rank: int,
        delays: int,
        anchor: str,
        bound: tuple[float, ...] | None,
    ) -> None:
        super().__init__(mean, scale)
        self.koopman = Koopman(rank, delays=delays, anchor=anchor, max_growth=bound)

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """Return (rows, steps, channels, *grid) forecasts."""
        return self.koopman(batch.frames, batch.index, self.metric(batch), steps=steps)


class GlobalDMD(Forecaster):
    """Forecasts with one operator, learned on one grid."""

    frames_per_row = 16
    any_grid = False

    def __init__(
        self,
        mean: Sequence[float],
        scale: Sequence[float],
        anchor: str,
        bound: tuple[float, ...] | None,
    ) -> None:
        # Textbook DMD is linear about zero, so its frames are scaled and not shifted.
        super().__init__(mean if anchor == "last" else [0.0] * len(mean), scale)
        self.record_koopman = GlobalKoopman(anchor, bound)

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """Return (rows, steps, channels, *grid) forecasts."""
        koopman = self.record_koopman
        windows = self.prepare(batch.windows(koopman.delays * koopman.affine), batch.live)
        return self.to_units(koopman(windows, steps)).to(batch.frames.dtype)
