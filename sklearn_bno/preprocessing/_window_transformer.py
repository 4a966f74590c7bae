"""The pipeline step that turns snapshots into windows."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from .._params import CHANNEL_AXIS, INPUTS, NONE, Rules, integer
from ..data import (
    WINDOW_DEFAULTS,
    Record,
    Windows,
    cut_windows,
    names_of,
    origin_of,
    require_inputs,
    split_runs,
)
from ._transformer import RecordTransformer


class WindowTransformer(RecordTransformer):
    """Turn snapshots into :class:`Windows`, the last of which ends on the last frame.

    Given ``Windows``, it cuts them to a shorter ``length`` with the same rows and end
    frames, so that a search can tune the length against one ``y``. It refuses any
    other change to them. Once fitted on ``Windows``, it cuts snapshots as those were cut.

    Parameters
    ----------
    length : int, default=None
        Frames in a window. None keeps what ``Windows`` have, and is 20 for snapshots.
    stride : int, default=None
        Snapshots from one frame to the next. None keeps it, or is 1.
    horizon : int, default=None
        Frames to forecast. None keeps it, or is 1.
    step : int, default=None
        Snapshots from one window to the next. None keeps it, or is 1.
    channel_axis : int or str, default=None
        The axis or dimension of the snapshots that holds channels, if any.
    inputs : list of str, default=None
        Variables, coordinates or columns that are given and not forecast: each a number for the
        run, a series, a fixed field or a changing one. If any changes in time, the last rows are
        left out, as their steps would need its future.

    Attributes
    ----------
    n_features_in_ : int
        The size of the second axis of the input to ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bno import WindowTransformer
    >>> WindowTransformer(20, stride=2).fit_transform(np.zeros((100, 8, 12)))
    Windows(shape=(62, 20, 8, 12), stride=2, horizon=1)
    """

    _rules: ClassVar[Rules] = {name: [integer(), NONE] for name in WINDOW_DEFAULTS} | {
        "channel_axis": CHANNEL_AXIS,
        "inputs": INPUTS,
    }

    def __init__(
        self,
        length: int | None = None,
        *,
        stride: int | None = None,
        horizon: int | None = None,
        step: int | None = None,
        channel_axis: int | str | None = None,
        inputs: Any = None,
    ) -> None:
        self.length = length
        self.stride = stride
        self.horizon = horizon
        self.step = step
        self.channel_axis = channel_axis
        self.inputs = inputs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and note the layout of the input.

        Parameters
        ----------
        X : snapshots or Windows
            The record.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The transformer.
        """
        self._check_params()
        given = isinstance(X, Windows)
        self._inputs_ = list(X.record.runs[0].inputs) if given else names_of(self.inputs)
        self._fit_layout(X, self._inputs_)
        self._sizes_ = {name: getattr(X, name) for name in WINDOW_DEFAULTS if given and X.stride}
        return self

    def transform(self, X: Any) -> Windows:
        """Return the windows of ``X``.

        Parameters
        ----------
        X : snapshots or Windows
            The record, on any grid.

        Returns
        -------
        Windows of shape (rows, length, *frame)
            The last rows have no targets yet; estimators leave them out of ``fit``.
        """
        self._check_params()
        X, names = (
            self._rows_or_snapshots(X),
            names_of(self.inputs) or getattr(self, "_inputs_", []),
        )
        if not isinstance(X, Windows):
            sizes = WINDOW_DEFAULTS | getattr(self, "_sizes_", {}) | self._asked()
            for run in split_runs(X, names):
                require_inputs(run, names)
            record = Record(self.read(X, inputs=names))
            windows = replace(cut_windows(record, for_targets=False, **sizes), origin=origin_of(X))
            timed = any(given.in_time for run in record.runs for given in run.inputs.values())
            return windows.with_targets() if timed else windows
        if set(names) - set(X.record.runs[0].inputs):
            raise ValueError(
                f"These Windows have the inputs {list(X.record.runs[0].inputs)}, and cannot be "
                f"given others. Pass inputs={names} to make_windows instead."
            )
        asked = self._asked()
        self._check_channel_axis(X)
        if X.stride is None:
            asked = {"length": asked.get("length", X.length)}
        for name, size in asked.items():
            if size != getattr(X, name) and not (name == "length" and size < X.length):
                raise ValueError(
                    f"These Windows have {name}={getattr(X, name)}, and only a shorter length "
                    f"keeps their rows and targets. Pass {name}={size} to make_windows instead."
                )
        return replace(X, length=asked.get("length", X.length))

    def _asked(self) -> dict[str, int]:
        sizes = {name: getattr(self, name) for name in WINDOW_DEFAULTS}
        return {name: int(size) for name, size in sizes.items() if size is not None}
