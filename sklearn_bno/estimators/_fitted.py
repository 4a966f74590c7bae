"""All that a fit leaves behind. Reports and forecasts touch an estimator through this alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from .._memory import require_memory
from ..data import Examples, Task, Windows, variance_weighted_r2
from ..nn import (
    Forecaster,
    GlobalDMD,
    GridNetwork,
    PaperNetwork,
    WindowDMD,
    set_tensors,
    tensors_of,
)
from ..training import Bands, Feed, ForecastNet

#: The modules, by the name that they are saved under.
MODULES: dict[str, type[Forecaster]] = {
    "window": WindowDMD,
    "global": GlobalDMD,
    "grid": GridNetwork,
    "paper": PaperNetwork,
}


@dataclass(frozen=True)
class Fitted:
    """A trained module, the task that it learned, and what was measured of it.

    Attributes
    ----------
    task : Task
    net : ForecastNet
    losses : dict of float
        Those of ``gap_report``.
    bands : Bands or None
    """

    task: Task
    net: ForecastNet
    losses: dict[str, float]
    bands: Bands | None

    @classmethod
    def from_plain(cls, state: dict[str, Any], device: torch.device) -> Self:
        """Take back the result of :meth:`plain`."""
        net = ForecastNet.around(MODULES[state["module"]], state["settings"], device)
        set_tensors(net.module_, {name: torch.tensor(v) for name, v in state["arrays"].items()})
        net.set_epoch_rows(state["history"])
        bands = state["bands"] and Bands(**state["bands"])
        return cls(Task.from_plain(state["task"]), net, state["losses"], bands)

    def plain(self) -> dict[str, Any]:
        """Return everything, as built-in values and NumPy arrays."""
        return {
            "task": self.task.plain(),
            "module": next(name for name, kind in MODULES.items() if type(self.module) is kind),
            "settings": self.net.get_params_for("module"),
            "arrays": {name: v.cpu().numpy() for name, v in tensors_of(self.module).items()},
            "history": self.net.epoch_rows(),
            "losses": self.losses,
            "bands": self.bands and vars(self.bands),
        }

    @property
    def module(self) -> Forecaster:
        """The torch module."""
        return self.net.module_

    def feed(self, windows: Windows, examples: Examples | None = None) -> Feed:
        """Check that windows pose the task; return their frames, or those of their examples."""
        if windows.length != self.task.length:
            raise ValueError(
                f"The model reads windows of {self.task.length} frames, and X has "
                f"{windows.length}. Cut them with length={self.task.length}."
            )
        alignment, fitted = self.task.align(Task.of(windows)), self.task.layout.grid
        grid = alignment.apply(windows.record.live[None]).shape[2:]
        if grid != fitted and not self.module.any_grid:
            raise ValueError(
                f'scope="global" learned its modes on the grid {fitted}, and X has {grid}. '
                'Put X on the fitted grid, or use scope="window", which takes any.'
            )
        record = windows.record if examples is None else examples.record
        return Feed(record, self.module, self.net.device, alignment)

    def forecast(self, windows: Windows, steps: int) -> np.ndarray:
        """Return (rows, steps, channels, *grid) forecasts, with NaN in dead cells."""
        return gather(windows, steps, self.feed(windows).forecasts(windows.frames(), steps))

    def half_width(self, windows: Windows, steps: int, coverage: float) -> np.ndarray:
        """Return the (rows or 1, steps, channels, *grid) half-widths of forecast bands."""
        alignment, fitted = self.task.align(Task.of(windows)), self.task.layout.grid
        leads = 0 if self.bands is None else len(self.bands.rms)
        if self.bands is None or steps > leads:
            raise ValueError(
                f"Bands are calibrated for {leads} leads, and n_steps={steps}. Ask for fewer, or "
                "fit again with that horizon, on a record whose validation tail is longer than it."
            )
        grid = alignment.apply(windows.record.live[None]).shape[2:]
        if grid != fitted:
            raise ValueError(
                f"Bands are calibrated on the grid {fitted}, and X has {grid}. Fit on that grid; "
                "train_pool keeps the training as cheap."
            )
        scale = np.reshape(self.module.scale, (-1, *[1] * len(grid)))
        return alignment.undo(self.bands.half_width(steps, coverage) * scale)[None]

    def score(self, windows: Windows, examples: Examples) -> float:
        """Return R² over the examples that were read from some windows."""
        targets = examples.targets[:, : examples.horizon]
        forecasts = self.feed(windows, examples).forecasts(examples.windows, examples.horizon)
        return variance_weighted_r2(
            (examples.record.read(targets[rows].ravel()).reshape(future.shape), future)
            for rows, future in forecasts
        )


def gather(
    windows: Windows, steps: int, parts: Iterable[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Join the forecasts of some rows each into one array, with NaN in dead cells."""
    record = windows.record
    # Beside the result, a rollout holds a few copies of one row's frames and weights.
    require_memory(
        steps * ((len(windows) + 3) * record.frame_bytes + 32 * windows.length),
        f"A forecast of {steps:,} steps from {len(windows):,} window(s)",
        "Ask for fewer steps or fewer rows at a time.",
    )
    future = np.empty((len(windows), steps, *record.layout.shape), record.dtype)
    for rows, part in parts:
        future[rows] = part
    if record.has_mask:
        np.copyto(future, math.nan, where=~record.live)
    return future
