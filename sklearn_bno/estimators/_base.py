"""What the three estimators share: reading input, forecasting, scoring and saving."""

import time
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from .._saved import SavedEstimator
from ..data import (
    Examples,
    Seen,
    Task,
    Windows,
    arrange,
    as_windows,
    clear_of_left_out,
    read_examples,
)
from ..survey import survey
from ..training import CALIBRATED_LEADS, ForecastNet, own_settings
from ._fitted import Fitted
from ._upgrades import upgrade


class BaseForecaster(RegressorMixin, SavedEstimator):
    """An estimator that holds a skorch net around one of the package's modules."""

    fitted_: Fitted
    cycles: Any
    trend: bool

    def _learn(self, examples: Examples, task: Task, started: float) -> Fitted:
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
        examples, form = read_examples(windows, y, CALIBRATED_LEADS)
        task = Task.of(windows, examples.horizon, form)
        if not len(examples):
            examples = self._without_targets(windows)
        examples = clear_of_left_out(windows, examples)
        with own_settings(self._device(), gradients=True):
            fitted = self._learn(examples, task, started)
        if fitted.module.learns and windows.family is not None and examples.continuous:
            fitted = replace(
                fitted, seen=Seen(windows.family.mark, windows.ends, examples.frames())
            )
        self.fitted_ = fitted
        return self

    def _survey(self, whole: Examples, head: Examples) -> dict[str, Any]:
        return survey(whole, head, cycles=self.cycles, trend=self.trend)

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
        future = self.fitted_.forecast(windows, self.horizon_)
        return arrange(future, windows.record, self.fitted_.task.y_form)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the variance-weighted R² of the forecast, averaged over channels.

        Equal weights would let a few nearly constant cells decide the score. Values
        that were not observed are left out.

        Parameters
        ----------
        X : Windows or array-like of shape (rows, length, *grid)
            Windows of the fitted length and stride.
        y : array-like, default=None
            As in ``fit``.
        sample_weight : array-like of shape (rows,), default=None
            The weight of each row of ``X``.

        Returns
        -------
        float
            1 for a perfect forecast, and about 0 for the mean flow.
        """
        windows = self._as_windows(X)
        examples, _ = read_examples(windows, y)
        if len(examples) < 2:
            raise ValueError(
                f"Too few snapshots: R² needs 2 or more windows with targets, and X has "
                f"{len(examples)}. Score a longer record."
            )
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, ensure_non_negative=True)
            if sample_weight.shape != (len(windows),):
                raise ValueError(
                    f"sample_weight has shape {sample_weight.shape}, and X has {len(windows)} "
                    "windows. Give one weight for each window, not for each snapshot."
                )
            order = np.argsort(windows.ends, kind="stable")
            sample_weight = sample_weight[order][
                np.isin(windows.ends[order], examples.windows[:, -1])
            ]
        return self.fitted_.score(windows, examples, sample_weight)

    def _as_windows(self, X: Any) -> Windows:
        check_is_fitted(self)
        windows = as_windows(X, self.fitted_.task.layout.channel_position, self.fitted_.task.lags)
        if self.fitted_.seen is not None:
            self.fitted_.seen.refuse_leak(windows)
        if windows.length != (length := self.n_features_in_):
            raise ValueError(
                f"X has {windows.length} features, but {type(self).__name__} is expecting {length} "
                f"features as input: windows of {length} frames. Cut them with length={length}."
            )
        return windows

    @property
    def net_(self) -> ForecastNet:
        """The skorch net around the torch module."""
        return self.fitted_.net

    @property
    def n_features_in_(self) -> int:
        """The length of the fitted windows."""
        return self.fitted_.task.length

    @property
    def horizon_(self) -> int:
        """The number of frames that ``predict`` returns."""
        return self.fitted_.task.horizon

    @property
    def min_length_(self) -> int:
        """The fewest frames that ``forecast`` starts from."""
        return self.fitted_.fewest_frames

    @property
    def grid_(self) -> tuple[int, ...]:
        """The grid of the fitted windows."""
        return self.fitted_.task.layout.grid

    @property
    def train_loss_(self) -> float:
        """The mean squared error of z-scores over the horizon, on training rows."""
        return self.fitted_.losses["train_loss"]

    @property
    def validation_loss_(self) -> float:
        """The same error on the last held-out rows, which chose nothing."""
        return self.fitted_.losses["validation_loss"]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        # The checks' regression data are not a time series.
        tags.regressor_tags.poor_score = True
        return tags

    def _fitted_state(self) -> dict[str, Any]:
        return self.fitted_.plain() if self.__sklearn_is_fitted__() else {}

    def _restore(self, state: dict[str, Any], number: int) -> None:
        self.fitted_ = Fitted.from_plain(upgrade(state, number), self._device())
