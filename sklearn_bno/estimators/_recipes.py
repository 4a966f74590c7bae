"""How each architecture is trained: its batches, loss, optimiser and learning rates."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..nn._muon import Muon
from ._examples import Examples
from ._frames import Frames
from ._schedule import Schedule

Batch = tuple[Tensor, Tensor]
# A GPU wants whole batches: this allows the paper's 10 frames of 256 x 128.
_ACCELERATOR_VALUES = 10 * 2**15


def _squared_errors(forecast: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return squared errors, 0 where the truth is NaN, and where it is not."""
    known = ~truth.isnan()
    return torch.where(known, forecast - truth, 0.0).square(), known


class Recipe:
    """Training examples, and what to do with them."""

    default_batch_size: int
    #: A CPU is fastest on parts of a batch with about this many values in their last frames.
    values_at_once: int

    def __init__(
        self,
        module: Any,
        frames: Frames,
        head: Examples,
        tail: Examples,
        batch_size: int | str,
        learning_rate: float | str,
    ) -> None:
        self.stack, self.frames = module.stack, frames
        self.train, self.valid = self._select(head, tail, module.history)
        self.batch_size = int(self.default_batch_size if batch_size == "auto" else batch_size)
        self.learning_rate = float(self._rate() if learning_rate == "auto" else learning_rate)
        on_cpu = next(self.stack.parameters()).device.type == "cpu"
        values = self.values_at_once if on_cpu else _ACCELERATOR_VALUES
        self.rows_at_once = max(1, values // math.prod(frames.shape))

    def _select(self, head: Examples, tail: Examples, history: int) -> tuple[Examples, Examples]:
        raise NotImplementedError

    def _labels(self, examples: Examples) -> np.ndarray:
        raise NotImplementedError

    def _rate(self) -> float:
        raise NotImplementedError

    def loss(self, forecast: Tensor, truth: Tensor) -> Tensor:
        """Return the loss of a batch; NaN in the truth is left out."""
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        """Return a new optimiser."""
        raise NotImplementedError

    def set_rates(self, optimizer: torch.optim.Optimizer, schedule: Schedule) -> None:
        """Set the learning rates for the next step."""
        raise NotImplementedError

    def automatic_schedule(self, timed: bool) -> Schedule:
        """Return the limits of a fit that was given no number of epochs."""
        raise NotImplementedError

    def batch(self, examples: Examples) -> Batch:
        """Return the inputs and labels of some examples."""
        return self.frames.get(examples.inputs), self.frames.get(
            self._labels(examples), as_targets=True
        )

    def batches(self, examples: Examples) -> Iterator[Batch]:
        """Yield examples in order, as many at once as is fast."""
        for start in range(0, len(examples), self.rows_at_once):
            yield self.batch(examples[start : start + self.rows_at_once])

    @torch.no_grad()
    def mean_loss(self, examples: Examples) -> float:
        """Return the loss of the present weights, or NaN without examples."""
        self.stack.eval()
        losses = [self.loss(self.stack(x), y).item() * len(x) for x, y in self.batches(examples)]
        return sum(losses) / len(examples) if losses else math.nan


class GridRecipe(Recipe):
    """RMSE over a few leads, with Muon, a warm-up and a decay."""

    default_batch_size = 6
    values_at_once = 2**16

    _VALIDATION_ROWS = 64
    _WARM_UP = 0.03
    _DECAY_POWER = 1.5
    _ADAM_RATE = 0.15
    _WEIGHT_DECAY = 0.06
    _EXAMPLES = 16_000
    _MAX_EPOCHS = 40

    def _select(self, head: Examples, tail: Examples, history: int) -> tuple[Examples, Examples]:
        train = head.transitions(history, within_rows=head.continuous)
        return train, tail.spread(self._VALIDATION_ROWS).transitions(
            history, within_rows=False
        ).spread(self._VALIDATION_ROWS)

    def _labels(self, examples: Examples) -> np.ndarray:
        return examples.targets[:, : self.stack.leads]

    def _rate(self) -> float:
        # At the full rate, smaller batches make a deep stack's loss spike.
        return 0.03 * min(1.0, math.sqrt(self.batch_size / self.default_batch_size))

    def loss(self, forecast: Tensor, truth: Tensor) -> Tensor:
        """Return each frame's NRMSE, weighted by the inverse square of its lead."""
        size = self.stack.fluctuation
        squares, known = _squared_errors(forecast / size, truth / size)
        counts = known.flatten(2).sum(2)
        errors = (squares.flatten(2).sum(2) / counts.clamp(min=1) + 1e-12).sqrt()
        weights = (counts > 0) / torch.arange(1, self.stack.leads + 1, device=truth.device) ** 2
        return (errors * weights).sum() / weights.sum().clamp(min=1e-6)

    def optimizer(self) -> torch.optim.Optimizer:
        """Return Muon on the hidden kernels, and Adam on the rest."""
        kernels = [kernel for layer in self.stack.layers for kernel in layer.kernels()]
        others = [w for w in self.stack.parameters() if all(w is not kernel for kernel in kernels)]
        groups = [
            {"params": kernels, "matrices": True, "weight_decay": self._WEIGHT_DECAY},
            {"params": others, "lr": self._ADAM_RATE * self.learning_rate},
        ]
        return Muon(groups, self.learning_rate)

    def set_rates(self, optimizer: torch.optim.Optimizer, schedule: Schedule) -> None:
        """Rise quickly to the full rate, then fall to zero at the end."""
        done = schedule.progress
        rate = self.learning_rate * min(
            0.05 + done / self._WARM_UP, ((1 - done) / (1 - self._WARM_UP)) ** self._DECAY_POWER, 1
        )
        for group, share in zip(optimizer.param_groups, (1, self._ADAM_RATE), strict=True):
            group["lr"] = share * rate

    def automatic_schedule(self, timed: bool) -> Schedule:
        """See a fixed number of examples, but none so often as to learn it by heart."""
        if timed:
            return Schedule(max_examples=5 * self._MAX_EPOCHS * len(self.train))
        return Schedule(max_examples=min(self._EXAMPLES, self._MAX_EPOCHS * len(self.train)))


class PaperRecipe(Recipe):
    """Section 3.3.1 of the paper: the MSE of the whole shifted window, with Adam."""

    default_batch_size = 10
    values_at_once = 2**11

    _STEPS = 10_000
    _DROPS = (1500, 2500)

    def _select(self, head: Examples, tail: Examples, history: int) -> tuple[Examples, Examples]:
        return head, tail

    def _labels(self, examples: Examples) -> np.ndarray:
        shift = self.stack.shift
        return np.hstack([examples.inputs[:, shift:], examples.targets[:, :shift]])

    def _rate(self) -> float:
        return 1e-3

    def loss(self, forecast: Tensor, truth: Tensor) -> Tensor:
        """Return the mean squared error."""
        squares, known = _squared_errors(forecast, truth)
        return squares.sum() / known.sum().clamp(min=1)

    def optimizer(self) -> torch.optim.Optimizer:
        """Return Adam, with TensorFlow's epsilon."""
        return torch.optim.Adam(self.stack.parameters(), self.learning_rate, eps=1e-7)

    def set_rates(self, optimizer: torch.optim.Optimizer, schedule: Schedule) -> None:
        """Drop tenfold twice: at the paper's steps, or at the same shares of a time limit."""
        step = max(schedule.steps, schedule.time_share * self._STEPS)
        for group in optimizer.param_groups:
            group["lr"] = self.learning_rate / 10 ** sum(step >= drop for drop in self._DROPS)

    def automatic_schedule(self, timed: bool) -> Schedule:
        """Take the paper's number of steps."""
        return Schedule(max_steps=self._STEPS)
