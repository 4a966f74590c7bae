"""The two forecasters that are DMD alone."""

from typing import Any

import torch
from torch import Tensor

from ._batch import Batch
from ._draws import Draws
from ._forecaster import Forecaster
from .koopman import GlobalKoopman, Koopman, combine


class WindowDMD(Forecaster):
    """Decomposes each window by itself, on any grid. It has nothing to learn."""

    learns = False

    def __init__(
        self,
        traits: dict[str, Any],
        rank: int,
        delays: int,
        anchor: str,
        bound: tuple[float, ...] | None,
    ) -> None:
        super().__init__(traits)
        self.koopman = Koopman(rank, delays=delays, anchor=anchor, max_growth=bound)

    def advance(self, batch: Batch, steps: int) -> Tensor:
        """Continue windows that hold no cycles and no trend."""
        if batch.drive is not None and batch.drive.changed.any():
            raise ValueError(
                "A window's DMD continues the flow as it is, and cannot follow a change of the "
                f'inputs {[spec["name"] for spec in self.traits.inputs]}. Use scope="global", '
                "or a BNORegressor."
            )
        products = self.koopman.gram(batch.frames, batch.index, self.metric(batch))
        weights = self.koopman.weights(
            products, steps, room=self.traits.room(batch, steps, products.floor)
        )
        return combine(weights, batch.frames, batch.index, affine=self.koopman.affine)

    def fewest_frames(self, length: int) -> int:
        """Return the frames that its rank needs, or the fitted length if that is less."""
        return min(length, self.koopman.rank + self.koopman.delays + 1)


class GlobalDMD(Forecaster):
    """Forecasts with one operator, learned on one grid."""

    frames_per_row = 16
    any_grid = False

    def __init__(
        self,
        traits: dict[str, Any],
        anchor: str,
        bound: tuple[float, ...] | None,
    ) -> None:
        # Textbook DMD is linear about zero, so its frames are scaled and not shifted.
        super().__init__(traits if anchor == "last" else traits | {"mean": 0 * traits["mean"]})
        self.record_koopman = GlobalKoopman(anchor, bound)

    def advance(self, batch: Batch, steps: int) -> Tensor:
        """Continue windows that hold no cycles and no trend."""
        koopman = self.record_koopman
        windows = self.prepare(batch.windows(koopman.delays * koopman.affine), batch.live)
        future = koopman(
            windows, steps, batch.live, self.traits.room(batch, steps, windows), batch.drive
        )
        return self.to_units(future).to(batch.frames.dtype)

    def scatter(self, batch: Batch, draws: Draws) -> Tensor:
        """Step from each member's own last frames, as a stochastic linear inverse model does."""
        koopman = self.record_koopman
        if not koopman.affine:
            return super().scatter(batch, draws)
        owners = draws.owners()
        windows = self.prepare(batch.windows(koopman.delays), batch.live)[owners]
        room = self.traits.room(batch, draws.steps, windows)[owners]
        futures = batch.frames.new_empty(len(owners), draws.steps, *batch.shape)
        drive = batch.drive and batch.drive[owners]
        for step in range(draws.steps):
            frame = koopman(
                windows, 1, batch.live, room[:, step, None], drive and drive.later(step)
            )
            frame += draws.error(step)[:, None]
            windows = torch.cat([windows[:, 1:], frame], 1)
            futures[:, step] = self.to_units(frame)[:, 0]
        return futures.unflatten(0, (len(batch), -1))

    def fewest_frames(self, length: int) -> int:
        """Return the frames in a state."""
        return self.record_koopman.delays
