"""What every fit does besides its steps."""

import math
from collections.abc import Callable
from typing import Any

from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from ..nn import set_tensors, tensors_of
from ._budget import Budget
from ._net import ForecastNet

_PROGRESS_DELAY = 2.0


class Spend(Callback):
    """Counts examples, steps and seconds against the net's budget."""

    def on_train_begin(self, net: ForecastNet, **_: Any) -> None:
        net.budget_.start_clock()

    def on_batch_end(self, net: ForecastNet, batch: Any, training: bool, **_: Any) -> None:
        if training:
            net.budget_.examples += len(batch[0])
            net.budget_.steps += 1
            net.budget_.read_clock()

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        net.budget_.read_clock()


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


class Bar(Callback):
    """Shows the share of the budget that is spent; unless ``always``, only in a long fit."""

    def __init__(self, always: bool) -> None:
        self.always = always

    def on_train_begin(self, net: ForecastNet, **_: Any) -> None:
        self._bar = tqdm(
            total=1000,
            desc="Training",
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            delay=0 if self.always else _PROGRESS_DELAY,
            leave=self.always,
            mininterval=0.5,
        )

    def on_batch_end(self, net: ForecastNet, **_: Any) -> None:
        self._bar.update(int(self._bar.total * net.budget_.progress) - self._bar.n)

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        if (loss := net.history[-1].get("valid_loss")) is not None:
            self._bar.set_postfix_str(
                f"epoch {len(net.history)}, validation loss {loss:.4g}", False
            )

    def on_train_end(self, net: ForecastNet, **_: Any) -> None:
        self._bar.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"always": self.always}
