"""The skorch net around every module."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
import torch
from sklearn.metrics import r2_score
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor

from ..nn import Batch, Forecaster
from ._budget import Budget
from ._environment import own_settings
from ._rows import Passes, Rows, in_order, shuffled
from ._team import Team


class _Finished(Exception):
    """The budget is spent, or skorch's EarlyStopping has fired."""


class ForecastNet(NeuralNet):
    """A ``NeuralNet`` that trains its module's ``stack`` within a budget."""

    module_: Forecaster

    @classmethod
    def around(
        cls, module: type[Forecaster], settings: dict[str, Any], device: torch.device
    ) -> Self:
        """Return a net with a new module of the given class, and no optimiser yet."""
        arguments = {f"module__{name}": value for name, value in settings.items()}
        net = cls(module, torch.nn.MSELoss, optimizer=None, device=device, verbose=0, **arguments)
        # Building layers draws weights, which must not move the caller's random state.
        with own_settings(device), torch.random.fork_rng(devices=[]):
            return net.initialize()

    def initialize_optimizer(self, *_: Any) -> Self:
        """Leave the optimiser to :meth:`train_on`."""
        return self

    def train_on(
        self,
        train: Rows,
        valid: Rows | None,
        criterion: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        budget: Budget,
        seed: int,
        team: Team,
    ) -> None:
        """Run skorch's loop, with the callbacks and the batch size that have been set."""
        with self._current_init_context("optimizer"):
            self.criterion_, self.optimizer_ = criterion, optimizer
        self.rows_, self.valid_rows_, self.budget_, self.seed_ = train, valid, budget, seed
        self.team_ = team
        self.lr = optimizer.defaults["lr"]
        self.max_epochs = budget.max_epochs(len(train), self.batch_size)
        self._initialize_callbacks()
        self.module_.train()
        device = torch.device(self.device)
        try:
            with torch.random.fork_rng([device] * (device.type != "cpu"), device_type=device.type):
                self.notify("on_train_begin", X=train, y=None)
                with contextlib.suppress(_Finished):
                    self.fit_loop(train, epochs=self.max_epochs * (budget.progress < 1))
                self.notify("on_train_end", X=train, y=None)
        finally:
            # A fitted net holds neither the training data nor the optimiser's moments.
            del self.rows_, self.valid_rows_, self.optimizer_
            self.callbacks_: list[tuple[str, Callback]] = []
            self.module_.zero_grad()

    def __getstate__(self) -> dict[str, Any]:
        # skorch's Checkpoint can pickle a net in training, which must not take the data along.
        return super().__getstate__() | {"rows_": None, "valid_rows_": None}

    def get_split_datasets(self, X: Rows, y: None = None) -> tuple[Rows, Rows | None]:
        """Return the head and the tail."""
        return X, self.valid_rows_

    def get_iterator(self, dataset: Rows, training: bool = False) -> Passes:
        """Return batches. Their order depends on the seed and the epoch alone."""
        if not training:
            return Passes(dataset, lambda: in_order(dataset))
        return Passes(
            dataset,
            lambda: shuffled(
                dataset,
                self.batch_size,
                [self.seed_, len(self.history) - 1],
                self.budget_,
                self.team_,
            ),
        )

    def notify(self, method_name: str, **arguments: Any) -> None:
        """Call each callback, telling EarlyStopping's signal from a real Ctrl-C."""
        getattr(self, method_name)(self, **arguments)
        stopped = False
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **arguments)
            except KeyboardInterrupt:
                if not isinstance(callback, EarlyStopping):
                    raise
                stopped = True
        if method_name == "on_epoch_end":
            stopped = self.team_.anyone(stopped or self.budget_.progress >= 1)
            # Unlike machines round differently, and would drift apart.
            self.team_.copy_leaders(self.module_.get_submodule("stack"))
        if stopped:
            raise _Finished

    def _set_training(self, training: bool = True) -> None:
        # Walking the module in every step would take a thirtieth of the time.
        if self.module_.training != training:
            self.module_.train(training)

    def _step(self, batch: Batch) -> dict[str, Tensor]:
        """Sum the loss, and any gradient, over parts that are small enough to be fast."""
        loss, outputs = batch.frames.new_zeros(()), []
        for start in range(0, len(batch), self.rows_.at_once):
            part = batch[start : start + self.rows_.at_once]
            output = self.module_.get_submodule("stack")(part)
            share = self.criterion_(output, part.targets) * (len(part) / len(batch))
            if share.requires_grad:
                share.backward()
            loss += share.detach()
            outputs.append(self.rows_.like_y(output))
        return {"loss": loss, "y_pred": torch.cat(outputs)}

    def train_step_single(self, batch: tuple[Batch, Tensor]) -> dict[str, Any]:
        """Compute the loss and its gradient, over the rows of all processes."""
        self._set_training(True)
        step = self._step(batch[0])
        grads = [w.grad for w in self._trained if w.grad is not None]
        return step | {"rows": self.team_.average([step["loss"], *grads], len(batch[0]))}

    @property
    def _trained(self) -> list[Tensor]:
        return [weight for group in self.optimizer_.param_groups for weight in group["params"]]

    @torch.no_grad()
    def validation_step(self, batch: tuple[Batch, Tensor]) -> dict[str, Any]:
        """Compute the loss."""
        self._set_training(False)
        step, shared = (
            self._step(batch[0]),
            self.valid_rows_ and self.valid_rows_.team is self.team_,
        )
        rows = self.team_.average([step["loss"]], len(batch[0]))
        return step | {"rows": rows if shared else len(batch[0])}

    def infer(self, x: Batch) -> Tensor:
        """Return the forecast that a scoring callback compares with ``y``."""
        return self._step(x)["y_pred"]

    def get_dataset(self, X: Any, y: Any = None) -> Rows:
        """Take only the rows that callbacks are given."""
        return X if isinstance(X, Rows) and hasattr(self, "rows_") else self._refuse()

    def score(self, X: Any, y: np.ndarray) -> float:
        """Return the variance-weighted R² of the rows that callbacks are given."""
        return r2_score(y, self.predict(X), multioutput="variance_weighted")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "net_ holds the module and its history, and neither trains nor forecasts on data of "
            "its own. Call fit, predict or score on the estimator; warm_start=True trains on."
        )

    fit: Callable[..., NoReturn] = _refuse
    partial_fit: Callable[..., NoReturn] = _refuse

    def set_params(self, **params: Any) -> Self:
        """Change what a callback may; skorch would rebuild the module for the rest."""
        if set(params) - {"lr", "batch_size", "verbose"}:
            raise TypeError(
                f"net_ can change lr, batch_size and verbose, and was given {sorted(params)}. Set "
                "other parameters on the estimator, and fit again."
            )
        if "lr" in params and hasattr(self, "optimizer_"):
            for group in self.optimizer_.param_groups:
                group["lr"] = params["lr"]
        self.__dict__.update(params)
        return self

    def epoch_rows(self) -> list[dict[str, Any]]:
        """Return the history without its batches, in built-in values."""
        return [
            {name: np.asarray(value).item() for name, value in row.items() if np.isscalar(value)}
            for row in self.history
        ]

    def set_epoch_rows(self, rows: list[dict[str, Any]]) -> None:
        """Take back the result of :meth:`epoch_rows`."""
        self.history[:] = [row | {"epoch": n, "batches": []} for n, row in enumerate(rows, 1)]
