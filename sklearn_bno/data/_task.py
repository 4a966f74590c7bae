"""What a model was fitted to do, and the check that later input asks the same."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ._layout import Alignment, Layout
from ._record import read_runs, same_step
from ._run import Run
from ._windows import Windows


@dataclass(frozen=True)
class Task:
    """The windows that a model was fitted on, described in built-in values."""

    length: int
    stride: int | None
    horizon: int
    y_form: str
    layout: Layout
    time_step: float | None
    time_unit: str
    #: The names of the lags, if the rows came as a table.
    lags: list[str] | None = None

    @classmethod
    def of(cls, X: Windows, horizon: int = 1, y_form: str = "live") -> Self:
        """Describe windows."""
        timeline = next((run.timeline for run in X.record.runs if run.timeline), None)
        step, unit = (timeline.step, timeline.unit) if timeline else (None, "")
        return cls(X.length, X.stride, horizon, y_form, X.record.layout, step, unit, X.lags)

    @classmethod
    def from_plain(cls, values: dict[str, Any]) -> Self:
        """Take back the result of :meth:`plain`."""
        return replace(cls(**values), layout=Layout.from_plain(values["layout"]))

    def plain(self) -> dict[str, Any]:
        """Return the task as a dict."""
        return vars(self) | {"layout": self.layout.plain()}

    def read(self, snapshots: Any, inputs: Sequence[Hashable] = ()) -> list[Run]:
        """Return the runs of a record, with their channels where the fitted ones were."""
        return read_runs(
            snapshots, fitted=(self.layout.channel_position, self.layout.channel_dim), inputs=inputs
        )

    def align(self, given: "Task") -> Alignment:
        """Check that other windows pose this task, and return how to order their values."""
        if None not in (self.stride, given.stride) and self.stride != given.stride:
            raise ValueError(
                f"The model was fitted with stride={self.stride}, and X has stride={given.stride}. "
                "Cut the windows with the fitted stride, or fit again."
            )
        step, other = self.time_step, given.time_step
        if step and other and not same_step((step, self.time_unit), (other, given.time_unit)):
            raise ValueError(
                f"The model was fitted at a time step of {step:g}{self.time_unit}, and X has "
                f"{other:g}{given.time_unit}. Resample X to that step, or fit again."
            )
        return self.layout.align(given.layout)
