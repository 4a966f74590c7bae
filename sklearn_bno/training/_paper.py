"""The paper's network, trained as in its section 3.3.1."""

import math
from typing import Any

import numpy as np
import torch

from ..data import Examples, Split, Task
from ..nn import FILTERS, PaperNetwork, Traits
from ._architecture import USUAL_RANK, Architecture
from ._assessment import Assessment
from ._budget import Budget
from ._effort import Effort
from ._errors import Errors
from ._feed import Feed
from ._losses import MeanSquare
from ._rows import Rows, in_order

_STEPS = 10_000
_DROPS = (1500, 2500)
# The paper's DMD has no bound. This one binds only on the way to an overflow.
_MAX_GROWTH = 100.0
_VALUES_AT_ONCE = 2**11


def _rows(module: PaperNetwork, feed: Feed, examples: Examples) -> Rows:
    shift = module.stack.shift
    shifted = np.hstack([examples.windows[:, shift:], examples.targets[:, :shift]])
    return Rows(feed, examples, shifted, -shift, _VALUES_AT_ONCE)


class PaperArchitecture(Architecture[PaperNetwork]):
    """The mean squared error of the whole shifted window, with Adam."""

    module, kernel_size = PaperNetwork, 5

    def _split(self, examples: Examples) -> Split:
        return examples.divided(self._fraction)

    @property
    def _fraction(self) -> float:
        fraction = self.options.validation_fraction
        return 0.3 if fraction is None else fraction

    def asked(self, task: Task) -> dict[str, Any]:
        options = self.options
        if (
            np.any(np.asarray(options.periodic, bool))
            or options.corrector
            or task.layout.n_channels > FILTERS
        ):
            raise ValueError(
                'architecture="paper" has no periodic padding and no other corrector, and takes '
                f'at most {FILTERS} channels. Use architecture="grid".'
            )
        return super().asked(task) | {"horizon": task.horizon}

    def settings(self, task: Task, traits: Traits) -> dict[str, Any]:
        if traits.inputs:
            raise ValueError('architecture="paper" takes no inputs. Use architecture="grid".')
        return {"rank": USUAL_RANK} | self.asked(task) | {"max_growth": _MAX_GROWTH}

    def rows(self, module: PaperNetwork, feed: Feed, count: int) -> tuple[Rows, Rows]:
        # The paper validates on every row.
        tail = self.split.tail.spaced(count) if self.options.max_time else self.split.tail
        return _rows(module, feed, self.split.head), _rows(module, feed, tail)

    def batch_size(self, rows: int) -> int:
        return 10

    def criterion(self, module: PaperNetwork, feed: Feed) -> MeanSquare:
        return MeanSquare(feed.unit())

    def optimizer(self, module: PaperNetwork, batch_size: int) -> torch.optim.Adam:
        # The epsilon is TensorFlow's, which the paper used.
        rate = float(self.options.learning_rate or 1e-3)
        return torch.optim.Adam(module.stack.parameters(), rate, eps=1e-7)

    @staticmethod
    def rate(highest: float, budget: Budget) -> float:
        """Drop tenfold twice: at the paper's steps, or at the same shares of a time limit."""
        step = max(budget.steps, budget.time_share * _STEPS)
        return highest / 10 ** sum(step >= drop for drop in _DROPS)

    def budget(self, rows: int) -> Budget:
        return Budget(max_steps=_STEPS)

    @torch.no_grad()
    def assess(
        self, module: PaperNetwork, feed: Feed, errors: Errors | None, effort: Effort
    ) -> Assessment:
        """Add the paper's own loss, over the whole shifted window and all held-out rows."""
        assessment = super().assess(module, feed, errors, effort)
        parts = self.split.whole.split(self._fraction)
        for name, part in zip(("train", "validation"), parts, strict=True):
            rows = _rows(module, feed, part.spaced(effort.losses))
            batches = (rows[some][0] for some in in_order(rows))
            total = sum(
                len(x) * MeanSquare(feed.unit())(module.stack(x), x.targets).item() for x in batches
            )
            assessment.losses[f"{name}_window_loss"] = total / len(rows) if len(rows) else math.nan
        return assessment
