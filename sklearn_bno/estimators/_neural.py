"""The two estimators that train a network."""

import dataclasses
import inspect
import math
import os
from typing import Any, ClassVar, TypeVar

import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._params import (
    AUTO,
    BOOLEAN,
    CYCLES,
    NONE,
    RANDOM_STATE,
    Rule,
    Rules,
    integer,
    number,
    one_of,
    sequence_of,
)
from ..data import Examples, Task
from ..nn import CorrectorFactory, Traits, set_tensors, tensors_of
from ..training import (
    Architecture,
    ForecastNet,
    GridArchitecture,
    Options,
    PaperArchitecture,
    Processes,
    Resume,
    Team,
    choose_device,
    train,
)
from ._base import BaseForecaster
from ._fitted import MODULES, Fitted

Estimator = TypeVar("Estimator", bound="NeuralForecaster")

_ARCHITECTURES: dict[str, type[Architecture]] = {
    "grid": GridArchitecture,
    "paper": PaperArchitecture,
}

_SHARED_PARAMETERS = """\
n_layers : int, default=1
    The number of layers, up to 64. Each refines the forecast of the one before, at about
    the same cost again.
kernel_size : "auto" or odd int, default="auto"
    The width of the convolutions. ``"auto"`` is 3, or 5 for ``"paper"``.
architecture : {"grid", "paper"}, default="grid"
    ``"grid"`` is a U-Net on the true grid, with up to three axes. ``"paper"`` is the
    paper's Table 1 and its training recipe: slower and less accurate, for reference.
corrector : callable, default=None
    ``corrector(in_channels, out_channels, grid)`` returns a ``torch.nn.Module`` from
    (batch, in_channels, *grid) to (batch, out_channels, *grid), which takes the place of the
    U-Net in each layer. A saved model names the callable, so define it in a module.
share_weights : bool, default=False
    Whether all layers use the same weights, as in the paper's recurrent form.
train_pool : int, default=1
    Train on a copy that is this many times coarser along each axis. Forecasts are still
    on the grid that is given.
periodic : "auto", bool or sequence of bool, default="auto"
    Whether the ``"grid"`` convolutions wrap around, along every grid axis or along each.
    ``"auto"`` wraps an axis whose two ends move together like neighbouring cells.
cycles : "auto", period, list of periods or None, default="auto"
    Cycles to follow by the record's times. ``"auto"`` takes the year and the day, where the
    record has dates, covers them twice and is forecast better with them. A period is ``"year"``,
    ``"day"``, a duration such as ``"12.42h"``, or a number for a numeric time.
trend : bool, default=True
    Whether to extend a steady trend, if that improves forecasts of the end of the record.
max_epochs : "auto" or int, default="auto"
    Passes over the training examples. ``"auto"`` trains until ``max_time``. Without one it trains
    on 16,000 examples, or on fewer if the record is short. If the network stops improving early,
    the rest of the budget trains further networks. For ``"paper"`` it takes 10,000 steps.
max_time : float, default=None
    Seconds for the whole of ``fit``. The learning rate decays to fit them. The number
    of steps then depends on the machine, so a seed no longer fixes the result.
batch_size : "auto" or int, default="auto"
    Examples in a step, over all processes. ``"auto"`` is 2 to 16, by the size of a frame, and
    grows with the number of processes. For ``"paper"`` it is 10.
learning_rate : "auto" or float, default="auto"
    The highest rate of the schedule. ``"auto"`` is 0.03 for the Muon optimiser, or less with
    batches under 6. For ``"paper"`` it is 0.001, for Adam.
validation_fraction : "auto" or float, default="auto"
    The share of the rows that is held out at the end of the record. The first half of those
    picks the best weights. The second half measures the model and calibrates its band.
    ``"auto"`` is 0.1, or up to 0.2 on a short record. For ``"paper"`` it is 0.3.
warm_start : bool, default=False
    Whether ``fit`` goes on from the fitted weights and scaling, with a new schedule.
checkpoint_dir : str or path, default=None
    A folder for checkpoints. A fit that was stopped resumes when it is run again with
    the same parameters and data, and deletes its file when it ends.
callbacks : list of skorch callbacks, default=None
    Called in training. A saved model leaves them out.
device : str or torch.device, default="auto"
    ``"auto"`` is CUDA where there is one, else the CPU.
distributed : bool, default=False
    Whether the processes that ``torchrun`` started share this fit. Each must call ``fit`` with
    the same record, and all end with the same model. On CUDA each takes a card of its own.
random_state : int, RandomState or None, default=None
    Seeds the initial weights and the order of the batches.
verbose : "auto" or int, default="auto"
    ``"auto"`` shows a progress bar once training has lasted 2 seconds. 0 is silent, 1
    always shows the bar, and 2 prints a line for each epoch.

Attributes
----------
net_ : skorch.NeuralNet
    The net around the torch module.
history_ : DataFrame
    A row for each epoch of the first network, with its ``train_loss`` and ``valid_loss``.
horizon_ : int
    The number of frames that ``predict`` returns.
grid_ : tuple of int
    The grid of the fitted windows.
n_features_in_ : int
    The length of the fitted windows.
min_length_ : int
    The fewest frames that ``forecast`` starts from.
train_loss_, validation_loss_ : float
    The mean squared error of z-scores over the horizon, on up to 64 training rows and on up
    to 64 of the last held-out rows, which chose nothing."""


def _is_device(value: Any) -> bool:
    try:
        return isinstance(value, str | torch.device) and bool(torch.device(value))
    except RuntimeError:
        return False


def _is_factory(value: Any) -> bool:
    return callable(value) and not isinstance(value, torch.nn.Module)


class NeuralForecaster(BaseForecaster):
    """The options and the fit that the BNO and the CNN share."""

    _rules: ClassVar[Rules] = {
        "rank": [AUTO, integer()],
        "n_layers": [integer(1, 64)],
        "kernel_size": [
            AUTO,
            Rule("an odd integer from 1 to 31", lambda v: integer(1, 31).accepts(v) and v % 2 == 1),
        ],
        "architecture": [one_of("grid", "paper")],
        "corrector": [Rule("a function or class that builds a module", _is_factory), NONE],
        "share_weights": [BOOLEAN],
        "train_pool": [integer()],
        "periodic": [AUTO, BOOLEAN, sequence_of(BOOLEAN)],
        "cycles": CYCLES,
        "trend": [BOOLEAN],
        "max_epochs": [AUTO, integer()],
        "max_time": [number(0), NONE],
        "batch_size": [AUTO, integer()],
        "learning_rate": [AUTO, number(0)],
        "validation_fraction": [AUTO, number(0, 1, with_low=True)],
        "warm_start": [BOOLEAN],
        "checkpoint_dir": [Rule("a path", lambda v: isinstance(v, str | os.PathLike)), NONE],
        "callbacks": [
            Rule("a list of skorch callbacks", lambda v: isinstance(v, list | tuple)),
            NONE,
        ],
        "device": [AUTO, Rule("a torch device such as 'cpu' or 'cuda'", _is_device)],
        "distributed": [BOOLEAN],
        "random_state": RANDOM_STATE,
        "verbose": [AUTO, integer(0), BOOLEAN],
    }

    def __init__(
        self,
        *,
        n_layers: int = 1,
        kernel_size: int | str = "auto",
        architecture: str = "grid",
        corrector: CorrectorFactory | None = None,
        share_weights: bool = False,
        train_pool: int = 1,
        periodic: Any = "auto",
        cycles: Any = "auto",
        trend: bool = True,
        max_epochs: int | str = "auto",
        max_time: float | None = None,
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        callbacks: Any = None,
        device: str | torch.device = "auto",
        distributed: bool = False,
        random_state: Any = None,
        verbose: int | str = "auto",
    ) -> None:
        self.n_layers = n_layers
        self.kernel_size = kernel_size
        self.architecture = architecture
        self.corrector = corrector
        self.share_weights = share_weights
        self.train_pool = train_pool
        self.periodic = periodic
        self.cycles = cycles
        self.trend = trend
        self.max_epochs = max_epochs
        self.max_time = max_time
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint_dir = checkpoint_dir
        self.callbacks = callbacks
        self.device = device
        self.distributed = distributed
        self.random_state = random_state
        self.verbose = verbose

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        text = inspect.cleandoc(cls.__doc__ or "")
        cls.__doc__ = text.replace("{shared parameters}", _SHARED_PARAMETERS)

    @property
    def history_(self) -> pd.DataFrame:
        """A row for each epoch."""
        return pd.DataFrame(self.net_.epoch_rows()).set_index("epoch")

    def _device(self) -> torch.device:
        device = choose_device(self.device)
        if self.distributed and device == torch.device("cuda"):
            # A launcher may show each process all cards, or only its own.
            card = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
            return torch.device("cuda", card)
        return device

    def _options(self) -> Options:
        params = self.get_params(deep=False)
        values = {f.name: params.get(f.name, f.default) for f in dataclasses.fields(Options)}
        values.update({name: None for name, value in values.items() if AUTO.accepts(value)})
        return Options(**values)

    def _continued(self, asked: dict[str, Any], task: Task) -> Fitted:
        """Return a copy of the fitted model, which must be what the options ask for."""
        state = self.fitted_.plain()
        was = state["settings"] | {
            "architecture": state["module"].split()[0],
            "inputs": self.fitted_.input_names,
        }
        changed = [
            f"{name} from {was.get(name)} to {value}"
            for name, value in (asked | {"architecture": self.architecture}).items()
            if joblib.hash(was.get(name)) != joblib.hash(value)
        ]
        if not self.fitted_.task.align(task).is_identity:
            changed.append("the order of the channels, dimensions or cells")
        if changed:
            raise ValueError(
                f"warm_start cannot change {', or '.join(changed)}. Set warm_start=False to "
                "begin again."
            )
        return Fitted.from_plain(state, self._device())

    def _learn(self, examples: Examples, task: Task, started: float) -> Fitted:
        team = Processes(self._device()) if self.distributed else Team()
        incidental = ("checkpoint_dir", "callbacks", "device", "distributed", "verbose")
        params = {k: v for k, v in self.get_params().items() if k not in incidental}
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        if self.distributed:
            first_row = examples.record.read(examples.targets[0, :1])
            team.require_alike(
                records=(examples.windows, examples.targets, np.array(first_row, order="C")),
                parameters=(
                    fresh,
                    {k: v for k, v in params.items() if k not in ("corrector", "random_state")},
                ),
            )
        architecture = _ARCHITECTURES[self.architecture](self._options(), examples, team)

        def new_settings() -> dict[str, Any]:
            traits = self._survey(architecture.split.whole, architecture.split.head)
            return architecture.settings(task, Traits(**traits)) | {"traits": traits}

        if fresh:
            net = ForecastNet.around(
                architecture.module, team.from_leader(new_settings), self._device()
            )
        else:
            inputs = {"inputs": list(examples.record.runs[0].inputs)}
            net = self._continued(architecture.asked(task) | inputs, task).net
        resume = None
        if self.checkpoint_dir is not None:
            past = None if fresh else self.fitted_.plain()["arrays"]
            identity = params, net.get_params_for("module"), past
            resume = Resume(self.checkpoint_dir, identity, examples, team)
        seed = team.from_leader(
            lambda: int(check_random_state(self.random_state).randint(2**31 - 1))
        )
        assessment = train(
            net, architecture, fresh=fresh, started=started, seed=seed, resume=resume
        )
        fitted = Fitted(task, net, *assessment)
        if not self.distributed:
            return fitted
        return Fitted.from_plain(team.from_leader(fitted.plain), self._device())

    def _lend_weights(self, kind: type[Estimator], rank: int | None) -> Estimator:
        """Return a fitted estimator of the other kind, with this one's convolutions."""
        check_is_fitted(self)
        state = self.fitted_.plain()
        if state["module"] != "paper" and state["settings"]["n_layers"] > 1:
            raise ValueError(
                "With architecture=\"grid\", a BNO's later layers have inputs that a CNN's lack. "
                'Transfer the weights of a model with n_layers=1, or with architecture="paper".'
            )
        params = self.get_params(deep=False) | {"rank": rank}
        other = kind(**{name: params[name] for name in kind._get_param_names()})
        other._check_params()
        name = "paper" if state["module"] == "paper" else "grid bno" if rank else "grid"
        settings = state["settings"] | {"rank": rank and int(rank)}
        settings.pop("window_rank", None)
        settings |= {"window_rank": settings["rank"]} if name == "grid bno" else {}
        net = ForecastNet.around(MODULES[name], settings, self._device())
        set_tensors(
            net.module_.get_submodule("stack"),
            tensors_of(self.fitted_.module.get_submodule("stack")),
        )
        net.set_epoch_rows(state["history"])
        # What was measured on this model says nothing of the other.
        other.fitted_ = Fitted(self.fitted_.task, net, dict.fromkeys(state["losses"], math.nan))
        return other

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # A fitted model must load anywhere. A clone on its way to a worker keeps both.
        if state["fitted"]:
            device = "cpu" if str(self.device) == "cpu" else "auto"
            state["params"] |= {"callbacks": None, "device": device}
            if self.checkpoint_dir is not None:
                state["params"]["checkpoint_dir"] = os.fspath(self.checkpoint_dir)
        return state


class CNNForecaster(NeuralForecaster):
    """Forecast with the BNO's convolutional network alone, without a Koopman branch.

    Parameters
    ----------
    {shared parameters}

    Examples
    --------
    >>> from sklearn_bno import CNNForecaster, make_windows
    >>> from sklearn_bno.datasets import make_waves
    >>> X, y = make_windows(make_waves(100, shape=(8, 16)), length=6)
    >>> CNNForecaster(max_epochs=5, random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    def to_bno(self, rank: int = 12) -> "BNORegressor":
        """Return a fitted BNO with these weights and a DMD branch that they never saw.

        Parameters
        ----------
        rank : int, default=12
            The most modes in the DMD of a window.

        Returns
        -------
        BNORegressor
            It has no losses or bands until it is fitted again, as with ``warm_start``.
        """
        return self._lend_weights(BNORegressor, rank)


class BNORegressor(NeuralForecaster):
    """Forecast with the Banach neural operator: DMD and a convolutional corrector.

    A Banach layer is ``P σ(K u + C u)``, where ``K`` is the DMD of the window ``u`` and
    ``C`` is a stack of convolutions (Eq. 8 of arXiv:2512.09070). The default architecture
    leaves a window to DMD where a backtest shows it exact, and otherwise blends the
    corrector with a DMD of the whole record.

    Parameters
    ----------
    rank : "auto" or int, default="auto"
        The most modes in every DMD of the model. ``"auto"`` chooses on held-out rows: up to 128
        for the record's DMD, and 6, 12 or 18 for a window's. For ``"paper"`` it is 12.
    {shared parameters}

    Examples
    --------
    >>> from sklearn_bno import BNORegressor, make_windows
    >>> from sklearn_bno.datasets import make_waves
    >>> X, y = make_windows(make_waves(100, shape=(8, 16)))
    >>> round(BNORegressor(max_epochs=1).fit(X, y).score(X, y), 4)
    1.0
    """

    def __init__(
        self,
        rank: int | str = "auto",
        *,
        n_layers: int = 1,
        kernel_size: int | str = "auto",
        architecture: str = "grid",
        corrector: CorrectorFactory | None = None,
        share_weights: bool = False,
        train_pool: int = 1,
        periodic: Any = "auto",
        cycles: Any = "auto",
        trend: bool = True,
        max_epochs: int | str = "auto",
        max_time: float | None = None,
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        callbacks: Any = None,
        device: str | torch.device = "auto",
        distributed: bool = False,
        random_state: Any = None,
        verbose: int | str = "auto",
    ) -> None:
        # scikit-learn reads parameters from the signature, so it has to be spelled out.
        shared = locals()
        super().__init__(**{name: shared[name] for name in CNNForecaster._get_param_names()})
        self.rank = rank

    def to_cnn(self) -> CNNForecaster:
        """Return a fitted CNN with these weights, which shows what the DMD contributed.

        Returns
        -------
        CNNForecaster
            It has no losses or bands until it is fitted again, as with ``warm_start``.
        """
        return self._lend_weights(CNNForecaster, None)
