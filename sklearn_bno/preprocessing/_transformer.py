"""What the transformers of records share."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from .._saved import SavedEstimator
from ..data import Layout, Run, Windows, as_windows, named_axis, read_runs, split_runs


class RecordTransformer(TransformerMixin, SavedEstimator, auto_wrap_output_keys=None):
    """A step that takes snapshots or ``Windows`` on any grid."""

    channel_axis: int | str | None

    def _fit_layout(self, X: Any, inputs: Sequence[Hashable] = ()) -> Layout:
        self._check_params()
        if isinstance(X, Windows):
            layout, self.n_features_in_ = X.record.layout, X.length
        else:
            layout = read_runs(
                split_runs(X, inputs)[0], named_axis(X, self.channel_axis, inputs), inputs=inputs
            )[0].layout
            self.n_features_in_ = layout.frame[0] if layout.frame else 1
        # A pipeline that was fitted on Windows must still read snapshots, to forecast.
        self._channels_ = layout.channel_position, layout.channel_dim
        self._frame_ndim_ = len(layout.frame)
        return layout

    def read(
        self,
        X: Any,
        channel_axis: int | str | None = None,
        *,
        thin: bool = False,
        inputs: Sequence[Hashable] = (),
    ) -> list[Run]:
        """Return the runs of some snapshots, with their channels where ``fit`` found them."""
        fitted = getattr(self, "_channels_", (None, None))
        return read_runs(
            X, channel_axis or self.channel_axis, fitted=fitted, thin=thin, inputs=inputs
        )

    def _rows_or_snapshots(self, X: Any) -> Any:
        """Return an array with one axis more than the fitted snapshots as ``Windows``."""
        if isinstance(X, np.ndarray) and X.ndim - 2 == getattr(self, "_frame_ndim_", None):
            return as_windows(X, self._channels_[0])
        return X

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing: a result is always of the kind that its input was.

        Parameters
        ----------
        transform : ignored
            Present for pipelines.

        Returns
        -------
        self
            The transformer.
        """
        return self

    def _check_channel_axis(self, windows: Windows) -> None:
        if self.channel_axis is not None and windows.record.layout.channel_position is None:
            raise ValueError(
                f"These Windows have no channels, and channel_axis={self.channel_axis!r} cannot "
                "give them any. Pass it to make_windows instead."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
