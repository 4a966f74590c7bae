"""What the three estimators share: reading input, forecasting, scoring and saving."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._memory import require_memory
from .._saved import SavedEstimator
from ..preprocessing._windows import Windows
from ._assessment import Assessment
from ._bands import Bands
from ._examples import Examples, as_windows, lay_out, read_examples
from ._net import ForecastNet
from ._rollout import roll_out
from ._scores import variance_weighted_r2
from ._task import Alignment, Task

#: Held-out rollouts reach at least this lead, whatever the horizon.
CALIBRATED_LEADS = 9


class Learned(NamedTuple):
    """The outcome of a fit."""

    net: ForecastNet
    assessment: Assessment


class BaseForecaster(RegressorMixin, SavedEstimator):
    """An estimator that holds a skorch net around one of the package's modules."""

    #: The modules that it may hold, by the name that they are saved under.
    _modules: ClassVar[dict[str, type]]

    def _learn(self, examples: Examples, task: Task, started: float) -> Learned:
        raise NotImplementedError

    def _device(self) -> torch.device:
        return torch.device("cpu")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to forecast the frames that follow each window.

        Parameters
        ----------
        X : Windows or array-like of shape (rows, length, *grid)
            The windows. A 2-D array holds windows of a scalar series.
        y : array-like, default=None
            With ``Windows``: the ``y`` of :func:`make_windows`, or None for the frames
            that follow each row. With an array: (rows, values per frame) for one
            frame, or (rows, horizon, *grid).

        Returns
        -------
        self
            The fitted estimator.
        """
        started = time.perf_counter()
        self._check_params()
        windows = as_windows(X)
        examples, layout = read_examples(windows, y, CALIBRATED_LEADS)
        task = Task.of(windows, examples.horizon, layout)
        if not len(examples):
            examples = self._without_targets(windows)
        self.net_, self._assessment = self._learn(examples, task, started)
        self._task = task
        return self

    def _without_targets(self, windows: Windows) -> Examples:
        raise ValueError(
            f"Too few snapshots: none of the {len(windows)} windows is followed by "
            f"horizon={windows.horizon} frames to learn from. Give a longer record, or shorten "
            "the length or the horizon."
        )

    def predict(self, X: Any) -> np.ndarray:
        """Forecast the next ``horizon_`` frames of every row.

        Parameters
        ----------
        X : Windows or array-like of shape (rows, length, *grid)
            Windows of the fitted length and stride.

        Returns
        -------
        ndarray
            Laid out like the ``y`` of ``fit``, in the units of ``X``.
        """
        windows = self._as_windows(X)
        future = self._forecast(windows, self.horizon_)
        return lay_out(future, windows.record, self._task.y_layout)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the variance-weighted R² of the forecast, averaged over channels.

        Equal weights would let a few nearly constant cells decide the score. Values
        that were not observed are left out.

        Parameters
        ----------
        X : Windows or array-like of shape (rows, length, *grid)
            Windows of the fitted length and stride.
        y : array-like, default=None
            As in ``fit``.

        Returns
        -------
        float
            1 for a perfect forecast, and about 0 for the mean flow.
        """
        windows = self._as_windows(X)
        alignment = self._align(windows)
        examples, _ = read_examples(windows, y)
        record, horizon = examples.record, examples.horizon
        if len(examples) < 2:
            raise ValueError(
                f"Too few snapshots: R² needs 2 or more windows with targets, and X has "
                f"{len(examples)}. Score a longer record."
            )

        def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for rows, future in roll_out(self.net_, record, examples.inputs, horizon, alignment):
                yield (
                    record.read(examples.targets[rows, :horizon].ravel()).reshape(future.shape),
                    future,
                )

        return variance_weighted_r2(pairs())

    def _as_windows(self, X: Any) -> Windows:
        check_is_fitted(self)
        return as_windows(X, self._task.channel_position)

    def _align(self, windows: Windows) -> Alignment:
        return self._task.align(windows, type(self).__name__)

    def _forecast(self, windows: Windows, steps: int, **options: bool) -> np.ndarray:
        """Return (rows, steps, channels, *grid) forecasts, with NaN in dead cells."""
        alignment = self._align(windows)
        record, shape = windows.record, (len(windows), steps, *windows.record.live.shape)
        # Beside the result, a rollout holds a few copies of one row's frames and weights.
        row_bytes = record.live.size * record.dtype.itemsize
        require_memory(
            steps * ((len(windows) + 3) * row_bytes + 32 * windows.length),
            f"A forecast of {steps:,} steps from {len(windows):,} window(s)",
            "Ask for fewer steps or fewer rows at a time.",
        )
        future = np.empty(0)
        inputs = windows.input_frames()
        for rows, part in roll_out(self.net_, record, inputs, steps, alignment, **options):
            if not future.size:
                future = np.empty((shape[0], *part.shape[1:]), record.dtype)
            future[rows] = part
        if record.has_mask:
            np.copyto(future, math.nan, where=~record.live)
        return future

    @property
    def n_features_in_(self) -> int:
        """The length of the fitted windows."""
        return self._task.length

    @property
    def horizon_(self) -> int:
        """The number of frames that ``predict`` returns."""
        return self._task.horizon

    @property
    def grid_(self) -> tuple[int, ...]:
        """The grid of the fitted windows."""
        return self._task.grid

    @property
    def train_loss_(self) -> float:
        """The mean squared error of z-scores over the horizon, on training rows."""
        return self._assessment.losses["train_loss"]

    @property
    def validation_loss_(self) -> float:
        """The same error on the chronological tail."""
        return self._assessment.losses["validation_loss"]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "net_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        # The checks' regression data are not a time series.
        tags.regressor_tags.poor_score = True
        return tags

    def _fitted_state(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return {}
        module, bands = self.net_.module_, self._assessment.bands
        return {
            "task": asdict(self._task),
            "module": next(name for name, kind in self._modules.items() if type(module) is kind),
            "settings": self.net_.get_params_for("module"),
            "arrays": {name: value.cpu().numpy() for name, value in module.state_dict().items()},
            "history": self.net_.epoch_rows(),
            "losses": self._assessment.losses,
            "bands": bands and vars(bands),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._task = Task(**state["task"])
        self._assessment = Assessment(state["losses"], state["bands"] and Bands(**state["bands"]))
        self.net_ = self._rebuild(state)

    def _rebuild(self, state: dict[str, Any]) -> ForecastNet:
        net = ForecastNet.around(self._modules[state["module"]], state["settings"], self._device())
        tensors = {name: torch.tensor(array) for name, array in state["arrays"].items()}
        for name, buffer in net.module_.named_buffers():
            # Some buffers take their size and precision from the data.
            if name in tensors:
                buffer.data = tensors[name].to(buffer.device)
        net.module_.load_state_dict(tensors)
        net.set_epoch_rows(state["history"])
        return net
