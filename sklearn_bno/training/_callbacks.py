"""What every fit does besides its steps."""

import math
from collections.abc import Callable
from typing import Any

import torch
from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from ..nn import set_tensors, tensors_of
from ._budget import Budget
from ._net import ForecastNet

_PROGRESS_DELAY = 2.0
# A fit has stalled if the tail's loss is over 1.05 times the head's, and has fallen by under 2%.
_GAP, _STALLED = 1.05, 0.98


class Spend(Callback):
    """Counts examples, steps and seconds against the net's budget."""

    def on_train_begin(self, net: ForecastNet, **_: Any) -> None:
        net.budget_.start_clock()

    def on_batch_end(self, net: ForecastNet, training: bool, rows: int, **_: Any) -> None:
        # An epoch's loss weighs its batches by this, and must be the same in every process.
        net.history.record_batch(f"{'train' if training else 'valid'}_batch_size", rows)
        if training:
            net.budget_.examples += rows
            net.budget_.steps += 1
            self.on_epoch_end(net)

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        budget = net.budget_
        budget.read_clock()
        if math.isfinite(budget.max_seconds):
            budget.seconds = net.team_.leaders_time(budget.seconds)


class Rates(Callback):
    """Sets the learning rate before each step, from how far the fit has come."""

    def __init__(self, rate: Callable[[float, Budget], float]) -> None:
        self.rate = rate

    def on_batch_begin(self, net: ForecastNet, training: bool, **_: Any) -> None:
        for group in net.optimizer_.param_groups if training else ():
            group["lr"] = self.rate(net.lr, net.budget_)


class FiniteLoss(Callback):
    """Raises once training has diverged."""

    def on_batch_end(self, net: ForecastNet, training: bool, loss: Tensor, **_: Any) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"The {'train' if training else 'valid'} loss became {float(loss)} in epoch "
                f"{len(net.history)}: training diverged. Lower learning_rate (now {net.lr:g})."
            )


class KeepBest(Callback):
    """Ends on the weights that validated best."""

    def on_train_begin(self, net: ForecastNet, **_: Any) -> None:
        self.weights_: dict[str, Tensor] = {}

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        if net.history[-1].get("valid_loss_best"):
            stack = net.module_.get_submodule("stack")
            self.weights_ = {name: value.clone() for name, value in tensors_of(stack).items()}

    def on_train_end(self, net: ForecastNet, **_: Any) -> None:
        if self.weights_:
            set_tensors(net.module_.get_submodule("stack"), self.weights_)


class Stall(Callback):
    """Winds a fit down once the tail has stopped improving while the head still does.

    It does so after ``enough`` epochs too, and never beyond the share ``latest`` of the budget.
    """

    def __init__(self, latest: float, enough: float) -> None:
        self.latest, self.enough = latest, enough

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        budget, epochs = net.budget_, len(net.history)
        if budget.stalled_at is not None or epochs < 5 or budget.progress > self.latest:
            return
        recent = max(2, epochs // 3)
        train, valid = (
            min(losses[-recent:]) / min(losses[:-recent])
            for losses in (net.history[:, "train_loss"], net.history[:, "valid_loss"])
        )
        overfits = net.history[-1, "valid_loss"] > _GAP * net.history[-1, "train_loss"]
        if epochs >= self.enough or (overfits and valid > _STALLED and train < valid):
            budget.stalled_at = budget.progress


class InputNoise(Callback):
    """Disturbs training windows as much as the network errs, which steadies its rollouts."""

    def __init__(self, shape: Tensor, most: float) -> None:
        self.shape, self.most = shape, most

    def on_train_begin(self, net: ForecastNet, **_: Any) -> None:
        self.loss_ = self.most

    def on_batch_begin(self, net: ForecastNet, batch: Any, training: bool, **_: Any) -> None:
        if training:
            # The tail's loss tells of errors that the head hides, but is only as new as the epoch.
            valid = net.history[-2].get("valid_loss") if len(net.history) > 1 else None
            size = min(self.most, self.loss_ if valid is None else min(valid, 3 * self.loss_))
            frames = batch[0].frames
            sizes = size * torch.rand(len(frames), *[1] * (frames.ndim - 1), device=frames.device)
            frames.addcmul_(torch.randn_like(frames), sizes * self.shape)

    def on_batch_end(self, net: ForecastNet, training: bool, loss: Tensor, **_: Any) -> None:
        if training:
            self.loss_ += 0.1 * (float(loss) - self.loss_)


class Bar(Callback):
    """Shows the share of a whole fit that is done; unless ``always``, only in a long one."""

    def __init__(self, whole: Budget, always: bool) -> None:
        self._whole, self._before = whole, 0.0
        self._bar = tqdm(
            total=1000,
            desc="Training",
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            delay=0 if always else _PROGRESS_DELAY,
            leave=always,
            mininterval=0.5,
        )

    def on_batch_end(self, net: ForecastNet, **_: Any) -> None:
        done = min(1.0, self._before + net.budget_.used_of(self._whole))
        self._bar.update(int(self._bar.total * done) - self._bar.n)

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        if (loss := net.history[-1].get("valid_loss")) is not None:
            self._bar.set_postfix_str(
                f"epoch {len(net.history)}, validation loss {loss:.4g}", False
            )

    def on_train_end(self, net: ForecastNet, **_: Any) -> None:
        self._before += net.budget_.used_of(self._whole)

    def close(self) -> None:
        self._bar.close()

    def __getstate__(self) -> dict[str, Any]:
        return {}
