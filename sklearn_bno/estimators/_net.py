"""The skorch net that trains and runs every module."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer, LRScheduler, PrintLog
from torch import Tensor
from tqdm.auto import tqdm

from ._checkpoint import Checkpoint
from ._recipes import Batch, Recipe
from ._schedule import Schedule

_PROGRESS_DELAY = 2.0


class _StoppedEarly(Exception):
    """skorch's EarlyStopping has fired."""


class ForecastNet(NeuralNet):
    """A ``NeuralNet`` that follows a recipe and a schedule, and keeps its best weights.

    Unlike its parent it lets Ctrl-C through and raises on a loss that is not finite.
    It needs no optimiser until it trains.
    """

    @classmethod
    def around(cls, module: type, settings: dict[str, Any], device: Any = "cpu") -> Self:
        """Return a net, ready to forecast, with a new module of the given class."""
        arguments = {f"module__{name}": value for name, value in settings.items()}
        net = cls(
            module,
            criterion=torch.nn.MSELoss,
            optimizer=None,
            train_split=None,
            device=device,
            verbose=0,
            **arguments,
        )
        # Building layers draws weights, which must not move the caller's random state.
        with torch.random.fork_rng(devices=[]):
            return net.initialize()

    @property
    def _default_callbacks(self) -> list[tuple[str, Any]]:
        return [("epoch_timer", EpochTimer()), ("print_log", PrintLog())]

    def initialize_optimizer(self, *_: Any) -> Self:
        """Leave the optimiser to :meth:`follow`."""
        return self

    def infer(self, x: Any, **_: Any) -> Tensor:
        """Forecast from keyword arguments, or run the trained part on a training batch."""
        return self.module_(**x) if isinstance(x, Mapping) else self.module_.stack(x)

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return the recipe's loss."""
        return self._recipe.loss(y_pred, y_true)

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
        if stopped:
            raise _StoppedEarly

    def follow(
        self,
        recipe: Recipe,
        schedule: Schedule,
        *,
        seed: int,
        callbacks: Any,
        verbose: int | str,
        checkpoint: Checkpoint | None,
    ) -> None:
        """Train until the schedule ends, and keep the weights that validated best."""
        self._recipe, self._schedule, self._seed = recipe, schedule, seed
        self._best: tuple[float, dict[str, Tensor] | None] = (math.inf, None)
        self.callbacks, self.verbose = callbacks, not isinstance(verbose, str) and verbose > 1
        self.lr, self.batch_size = recipe.learning_rate, recipe.batch_size
        with self._current_init_context("optimizer"):
            self.optimizer_ = recipe.optimizer()
        self._initialize_callbacks()
        if checkpoint is not None and (state := checkpoint.read()):
            self._resume(state)
        try:
            with tqdm(
                total=1000,
                desc="Training",
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
                delay=_PROGRESS_DELAY if verbose == "auto" else 0,
                leave=verbose != "auto",
                mininterval=0.5,
                disable=verbose not in ("auto", 1),
            ) as bar:
                self._run_epochs(bar, checkpoint)
        finally:
            # A fitted net holds neither the training data nor the optimiser's moments.
            del self._recipe, self.optimizer_

    def _run_epochs(self, bar: tqdm, checkpoint: Checkpoint | None) -> None:
        recipe, schedule = self._recipe, self._schedule
        datasets = {"dataset_train": recipe.train, "dataset_valid": recipe.valid or None}
        self.notify("on_train_begin", X=None, y=None)
        schedule.start_clock()
        try:
            while schedule.progress < 1:
                self.notify("on_epoch_begin", **datasets)
                self.run_single_epoch(self._epoch(bar), True, "train", self.train_step)
                validation = recipe.batches(recipe.valid)
                self.run_single_epoch(validation, False, "valid", self.validation_step)
                self._keep_if_best(bar)
                schedule.epochs += 1
                schedule.read_clock()
                if checkpoint is not None:
                    checkpoint.write(self._training_state())
                self.notify("on_epoch_end", **datasets)
        except _StoppedEarly:
            pass
        if self._best[1] is not None:
            self.module_.stack.load_state_dict(self._best[1])
        self.module_.zero_grad()
        self.notify("on_train_end", X=None, y=None)

    def _epoch(self, bar: tqdm) -> Iterator[Batch]:
        recipe, schedule = self._recipe, self._schedule
        scheduled = not any(isinstance(callback, LRScheduler) for _, callback in self.callbacks_)
        order = np.random.default_rng([self._seed, schedule.epochs]).permutation(len(recipe.train))
        while len(order) and schedule.progress < 1:
            if scheduled:
                recipe.set_rates(self.optimizer_, schedule)
            rows, order = order[: recipe.batch_size], order[recipe.batch_size :]
            yield recipe.batch(recipe.train[rows])
            schedule.examples += len(rows)
            schedule.steps += 1
            schedule.read_clock()
            bar.update(int(bar.total * schedule.progress) - bar.n)

    def train_step_single(self, batch: Batch, **_: Any) -> dict[str, Tensor]:
        """Sum the gradient over parts of a batch that are small enough to be fast."""
        self._set_training(True)
        windows, targets = batch
        size, loss, forecasts = self._recipe.rows_at_once, windows.new_zeros(()), []
        for part, truth in zip(windows.split(size), targets.split(size), strict=True):
            forecast = self.infer(part)
            share = self.get_loss(forecast, truth, training=True) * (len(part) / len(windows))
            share.backward()
            loss += share.detach()
            forecasts.append(forecast.detach())
        return {"loss": loss, "y_pred": torch.cat(forecasts)}

    def run_single_epoch(
        self, iterator: Iterable[Batch], training: bool, prefix: str, step_fn: Callable[..., Any]
    ) -> None:
        """Run batches; a GPU's losses are read once at the end, so that no step waits."""
        losses, sizes, rows = [], [], []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            loss = step["loss"].detach()
            losses.append(loss)
            sizes.append(len(batch[1]))
            rows.append(self.history[-1]["batches"][-1])
            rows[-1][f"{prefix}_batch_size"] = sizes[-1]
            if loss.device.type == "cpu":
                self._record_loss(rows[-1], prefix, loss.item())
            self.notify("on_batch_end", batch=batch, training=training, **step)
        if not losses:
            return
        values = torch.stack(losses).tolist()
        for row, value in zip(rows, values, strict=True):
            self._record_loss(row, prefix, value)
        self.history.record(f"{prefix}_batch_count", len(values))
        self.history.record(f"{prefix}_loss", float(np.average(values, weights=sizes)))

    def _record_loss(self, row: dict[str, Any], prefix: str, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"The {prefix} loss became {'NaN' if math.isnan(loss) else 'infinite'} in epoch "
                f"{len(self.history)}: training diverged. Lower learning_rate (now {self.lr:g})."
            )
        row[f"{prefix}_loss"] = loss

    def _keep_if_best(self, bar: tqdm) -> None:
        loss = self.history[-1].get("valid_loss")
        if loss is None:
            return
        bar.set_postfix_str(f"epoch {len(self.history)}, validation loss {loss:.4g}", refresh=False)
        self.history.record("valid_loss_best", loss <= self._best[0])
        if loss <= self._best[0]:
            self._best = (loss, copy.deepcopy(self.module_.stack.state_dict()))

    def epoch_rows(self) -> list[dict[str, Any]]:
        """Return the history without its batches, in built-in values."""
        return [
            {name: np.asarray(value).item() for name, value in row.items() if np.isscalar(value)}
            for row in self.history
        ]

    def set_epoch_rows(self, rows: list[dict[str, Any]]) -> None:
        """Take back the result of :meth:`epoch_rows`."""
        self.history[:] = [row | {"batches": []} for row in rows]

    def _training_state(self) -> dict[str, Any]:
        # Batches are a function of the seed and the epoch, so the seed is all the random state.
        return {
            "weights": self.module_.stack.state_dict(),
            "optimizer": self.optimizer_.state_dict(),
            "schedule": asdict(self._schedule),
            "seed": self._seed,
            "best": self._best,
            "history": self.epoch_rows(),
        }

    def _resume(self, state: dict[str, Any]) -> None:
        self.module_.stack.load_state_dict(state["weights"])
        self.optimizer_.load_state_dict(state["optimizer"])
        vars(self._schedule).update(state["schedule"])
        self._seed, self._best = state["seed"], state["best"]
        self.set_epoch_rows(state["history"])
