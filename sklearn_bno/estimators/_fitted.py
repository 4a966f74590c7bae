"""All that a fit leaves behind. Reports and forecasts touch an estimator through this alone."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from .._memory import require_memory
from ..data import Examples, InputSpec, Record, Seen, Task, Windows, variance_weighted_r2
from ..nn import (
    Forecaster,
    GlobalDMD,
    GridBNO,
    GridNetwork,
    PaperNetwork,
    WindowDMD,
    set_tensors,
    tensors_of,
)
from ..training import Feed, ForecastNet, Uncertainty
from ._fixed_bands import FixedBands

#: The modules, by the name that they are saved under.
MODULES: dict[str, type[Forecaster]] = {
    "window": WindowDMD,
    "global": GlobalDMD,
    "grid": GridNetwork,
    "grid bno": GridBNO,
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
    uncertainty : Uncertainty or None
        None if no rows were held out.
    bands : FixedBands or None
        What a model of format 1 has in place of that.
    seen : Seen or None
        What it learned from, while it is in the process that fitted it.
    """

    task: Task
    net: ForecastNet
    losses: dict[str, float]
    uncertainty: Uncertainty | None = None
    bands: FixedBands | None = None
    seen: Seen | None = None

    @classmethod
    def from_plain(cls, state: dict[str, Any], device: torch.device) -> Self:
        """Take back the result of :meth:`plain`."""
        net = ForecastNet.around(MODULES[state["module"]], state["settings"], device)
        set_tensors(net.module_, {name: torch.tensor(v) for name, v in state["arrays"].items()})
        net.set_epoch_rows(state["history"])
        return cls(
            Task.from_plain(state["task"]),
            net,
            state["losses"],
            Uncertainty(**state["uncertainty"]) if "uncertainty" in state else None,
            FixedBands(**state["bands"]) if state.get("bands") else None,
        )

    def plain(self) -> dict[str, Any]:
        """Return everything, as built-in values and NumPy arrays."""
        measured = {"uncertainty": self.uncertainty, "bands": self.bands}
        return {
            "task": self.task.plain(),
            "module": next(name for name, kind in MODULES.items() if type(self.module) is kind),
            "settings": self.net.get_params_for("module"),
            "arrays": {name: v.cpu().numpy() for name, v in tensors_of(self.module).items()},
            "history": self.net.epoch_rows(),
            "losses": self.losses,
        } | {name: vars(part) for name, part in measured.items() if part is not None}

    @property
    def module(self) -> Forecaster:
        """The torch module."""
        return self.net.module_

    @property
    def inputs(self) -> list[InputSpec]:
        """The inputs that it was fitted with."""
        return [InputSpec(**spec) for spec in self.module.traits.inputs]

    @property
    def input_names(self) -> list[Hashable]:
        """Their names."""
        return [spec.name for spec in self.inputs]

    @property
    def fewest_frames(self) -> int:
        """The shortest window that it forecasts from."""
        return self.module.fewest_frames(self.task.length)

    def feed(self, windows: Windows, examples: Examples | None = None) -> Feed:
        """Check that windows pose the task; return their frames, or those of their examples."""
        if not self.fewest_frames <= windows.length <= self.task.length:
            raise ValueError(
                f"The model reads windows of {self.fewest_frames} to {self.task.length} frames, "
                f"and X has {windows.length}. Cut them with length={self.task.length}."
            )
        alignment, fitted = self.task.align(Task.of(windows)), self.task.layout.grid
        grid, traits = alignment.grid_of(windows.record.layout), self.module.traits
        if grid != fitted and not self.module.any_grid:
            raise ValueError(
                f'scope="global" learned its modes on the grid {fitted}, and X has {grid}. '
                'Put X on the fitted grid, or use scope="window", which takes any.'
            )
        own = traits.scale if traits.limits is None else traits.limits[0]
        if any(size not in (1, given) for size, given in zip(own.shape[1:], grid, strict=True)):
            raise ValueError(
                f"The model treats the entries along an axis of {fitted} as separate variables, "
                f"and X has the grid {grid}. Give it the same entries."
            )
        record = windows.record if examples is None else examples.record
        return Feed(
            record, self.module, self.net.device, self.task.stride or 1, alignment, windows.plan
        )

    def forecast(self, windows: Windows, steps: int) -> np.ndarray:
        """Return (rows, steps, channels, *grid) forecasts, with NaN in dead cells."""
        feed = self.planned(windows, steps)
        return gather(windows, steps, feed.forecasts(windows.frames(), steps))

    def planned(self, windows: Windows, steps: int) -> Feed:
        """Return the frames of windows whose inputs are known for some steps."""
        feed = self.feed(windows)
        for name, known in feed.forcing.known_steps(windows.ends).items():
            if known.min() < steps:
                raise ValueError(
                    f"The input {name!r} is missing for the steps ahead: X has it for "
                    f"{known.min()} of {steps}. Pass inputs={{{name!r}: ...}} to forecast, with a "
                    "value for each snapshot after the last of X, or a number to hold it at."
                )
        return feed

    def score(
        self, windows: Windows, examples: Examples, sample_weight: np.ndarray | None
    ) -> float:
        """Return R² over the examples that were read from some windows."""
        record, targets = examples.record, examples.targets[:, : examples.horizon]
        feed = self.feed(windows, examples)
        forecasts = feed.forecasts(examples.windows, examples.horizon)
        scale, sizes = feed.in_record_order(self.module.scale), record.layout.weights()
        weights = (scale.min() / scale) ** 2 * (1 if sizes is None else sizes)
        if windows.origin is not None and examples.continuous:
            nodes, back = Record(windows.origin.runs), windows.origin.back
            ends, gridded = examples.windows[:, -1], record
            forecasts = (
                (
                    rows,
                    back(future - gridded.filled(ends[rows])[:, None])
                    + nodes.filled(ends[rows])[:, None],
                )
                for rows, future in forecasts
            )
            record, weights = nodes, np.ones(nodes.layout.shape)
        shares = np.ones(len(examples)) if sample_weight is None else sample_weight
        return variance_weighted_r2(
            (
                (record.read(targets[rows].ravel()).reshape(future.shape), future, shares[rows])
                for rows, future in forecasts
            ),
            weights,
        )


def gather(
    windows: Windows,
    steps: int,
    parts: Iterable[tuple[Any, np.ndarray]],
    members: int | None = None,
) -> np.ndarray:
    """Join forecasts, each at its index, into (rows, [members,] steps, ...), NaN in dead cells."""
    record, leading = windows.record, (len(windows), members) if members else (len(windows),)
    # Beside the result, a rollout holds a few copies of one row's frames and weights.
    require_memory(
        steps * (members or 1) * ((len(windows) + 3) * record.frame_bytes + 32 * windows.length),
        f"A forecast of {steps:,} steps from {len(windows):,} window(s)"
        + (f" with {members:,} members" if members else ""),
        "Ask for fewer steps, members or rows at a time.",
    )
    future = np.empty((*leading, steps, *record.layout.shape), record.dtype)
    for index, part in parts:
        future[index] = part
    if record.has_mask:
        dead = np.expand_dims(~record.live_in(windows.ends), tuple(range(1, 1 + len(leading))))
        np.copyto(future, math.nan, where=dead)
    return future
