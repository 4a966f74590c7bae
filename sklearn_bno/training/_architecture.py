"""All that differs from one network to another, declared once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, TypeVar

import torch
from skorch.callbacks import Callback

from ..data import Examples, Split, Task
from ..nn import Network, Traits
from ._assessment import Assessment, assess
from ._budget import Budget
from ._effort import Effort
from ._errors import Errors
from ._feed import Feed
from ._options import Options
from ._rows import Rows
from ._team import Team

Module = TypeVar("Module", bound=Network)

#: The modes of a window's DMD, unless the tail prefers another number.
USUAL_RANK = 12


class Architecture(ABC, Generic[Module]):
    """How one fit builds a network, trains it and finishes it."""

    kernel_size: ClassVar[int]

    def __init__(self, options: Options, examples: Examples, team: Team) -> None:
        self.options, self.team = options, team
        self.split = self._split(examples)

    @abstractmethod
    def _split(self, examples: Examples) -> Split: ...

    @property
    @abstractmethod
    def module(self) -> type[Module]:
        """The kind of module."""

    def asked(self, task: Task) -> dict[str, Any]:
        """Return the module's arguments that the options and the task fix."""
        options = self.options
        rank = {} if options.rank is None else {"rank": int(options.rank) or None}
        return rank | {
            "grid": [-(-size // int(options.train_pool)) for size in task.layout.grid],
            "length": task.length,
            "n_layers": int(options.n_layers),
            "kernel_size": int(options.kernel_size or self.kernel_size),
            "share_weights": bool(options.share_weights),
        }

    @abstractmethod
    def settings(self, task: Task, traits: Traits) -> dict[str, Any]:
        """Return all arguments of a new module, but for its traits."""

    def before(self, module: Module, feed: Feed, effort: Effort, *, fresh: bool) -> None:
        """Learn what needs no gradient. The leader's stack is then copied to all processes."""

    @abstractmethod
    def rows(self, module: Module, feed: Feed, count: int) -> tuple[Rows, Rows]:
        """Return what to train on, and about ``count`` rows to validate on after each epoch."""

    @abstractmethod
    def batch_size(self, rows: int) -> int:
        """Return the examples in a step of all processes, unless the options give that."""

    def callbacks(self, module: Module, *, validated: bool) -> list[Callback]:
        """Return what else happens in its training."""
        return []

    def first_share(self) -> float:
        """Return the part of the budget that may go to training on the head."""
        return 1.0

    @abstractmethod
    def criterion(self, module: Module, feed: Feed) -> torch.nn.Module:
        """Return the loss."""

    @abstractmethod
    def optimizer(self, module: Module, batch_size: int) -> torch.optim.Optimizer:
        """Return a new optimiser, at the highest learning rate."""

    @staticmethod
    @abstractmethod
    def rate(highest: float, budget: Budget) -> float:
        """Return the learning rate of the next step."""

    @abstractmethod
    def budget(self, rows: int) -> Budget:
        """Return the limits of a fit that was given no number of epochs."""

    def further(
        self, module: Module, feed: Feed, first: Budget, whole: Budget, seed: int
    ) -> Iterator[tuple[Rows, Budget]]:
        """Yield more training for a measured module, within what is left of the whole budget."""
        yield from ()

    def after(self, module: Module, feed: Feed, effort: Effort) -> None:
        """Finish a module that was trained on the head, by the tail."""

    @property
    def spends_reserve(self) -> bool:
        """Whether the last training takes in the reserve, so that it must be measured before."""
        return False

    def refit(self, module: Module) -> bool:
        """Put in what needs no gradient, as fitted on more than the head; say if there was any."""
        return False

    def assess(
        self, module: Module, feed: Feed, errors: Errors | None, effort: Effort
    ) -> Assessment:
        """Measure the module on the head and on the reserve."""
        return assess(feed, self.split, errors, effort)
