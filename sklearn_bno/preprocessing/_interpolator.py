"""The pipeline step that puts a mesh or scattered points on a Cartesian grid."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from .._params import CHANNEL_AXIS, NONE, Rule, Rules, integer, number, sequence_of
from ..data import Run, is_list_of_runs
from ._stencils import Stencil, grid_points, to_grid, to_points
from ._transformer import RecordTransformer

_ARRAY = Rule("an array", lambda value: np.ndim(value) > 0)


class GridInterpolator(RecordTransformer):
    """Interpolate snapshots on scattered points or mesh nodes to a Cartesian grid.

    ``fit`` triangulates the points and builds the weights once. Grid cells outside the
    points, or in a hole among them, are NaN, which estimators treat as a body.

    Parameters
    ----------
    points : array-like of shape (n_points, n_axes)
        Positions. Column ``i`` goes with ``shape[i]`` and ``bounds[i]``, so pass the
        columns as (y, x) for frames of shape (ny, nx).
    shape : sequence of int
        Grid points along each axis.
    bounds : array-like of shape (n_axes, 2), default=None
        The first and last grid position along each axis. None spans the points.
    max_gap : float or None, default=1.5
        A hole is an empty circle or sphere whose radius is over this many times the
        local spacing of the points. None finds no holes.
    body : array-like of bool, default=None
        Of the grid's shape: further cells to mask, such as those of a thin plate.
    dims : sequence of str, default=None
        Names of the grid axes in labelled output. None gives ``axis_0``, ``axis_1``, ...
    channel_axis : int or str, default=None
        The axis or dimension of the snapshots that holds channels. A frame of shape
        (n_points, channels) needs none.

    Attributes
    ----------
    axes_ : list of ndarray
        The grid positions along each axis.
    mask_ : ndarray of bool
        True in the cells that are NaN.
    n_features_in_ : int
        The number of points.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bno import GridInterpolator
    >>> points = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    >>> GridInterpolator(points, shape=(2, 3)).fit_transform(np.array([[0.0, 2.0, 4.0, 6.0]]))
    array([[[0., 1., 2.],
            [4., 5., 6.]]])
    """

    _rules: ClassVar[Rules] = {
        "points": [_ARRAY],
        "shape": [sequence_of(integer(2))],
        "bounds": [_ARRAY, NONE],
        "max_gap": [number(0), NONE],
        "body": [_ARRAY, NONE],
        "dims": [sequence_of(Rule("a name", lambda value: isinstance(value, str))), NONE],
        "channel_axis": CHANNEL_AXIS,
    }

    def __init__(
        self,
        points: Any,
        *,
        shape: Sequence[int],
        bounds: Any = None,
        max_gap: float | None = 1.5,
        body: Any = None,
        dims: Sequence[str] | None = None,
        channel_axis: int | str | None = None,
    ) -> None:
        self.points = points
        self.shape = shape
        self.bounds = bounds
        self.max_gap = max_gap
        self.body = body
        self.dims = dims
        self.channel_axis = channel_axis

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Build the weights to the grid and back.

        Parameters
        ----------
        X : ignored
            The weights depend on the points alone.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The transformer.
        """
        self._check_params()
        points = np.reshape(self.points, (len(self.points), -1))
        points = check_array(points, dtype=np.float64, ensure_min_samples=2, input_name="points")
        spanned = np.c_[points.min(0), points.max(0)]
        bounds = spanned if self.bounds is None else np.atleast_2d(self.bounds).astype(float)
        n_axes = points.shape[1]
        if (len(self.shape), len(self.dims or self.shape), *bounds.shape) != (n_axes,) * 3 + (2,):
            raise ValueError(
                f"points has {n_axes} columns, so shape, dims and bounds each need {n_axes} "
                f"entries, the last as (first, last) pairs; got shape={self.shape}, "
                f"dims={self.dims} and bounds={bounds.tolist()}."
            )
        axes = [np.linspace(a, b, size) for (a, b), size in zip(bounds, self.shape, strict=True)]
        forward = to_grid(points, grid_points(axes), self.max_gap)
        if self.body is not None:
            forward.weights[np.broadcast_to(self.body, self.shape).astype(bool).ravel()] = np.nan
        mask = np.isnan(forward.weights[:, 0])
        if mask.all() or not np.ptp(bounds, axis=1).all():
            raise ValueError(
                f"No grid within bounds={bounds.tolist()} lies among the points, which span "
                f"{spanned.tolist()}. Check the order of the columns and their units."
            )
        self.axes_, self.mask_ = axes, mask.reshape(self.shape)
        self.n_features_in_ = len(points)
        self._stencils_ = tuple(forward), tuple(to_points(axes, ~mask, points))
        return self

    def transform(self, X: Any) -> Any:
        """Put snapshots on the grid.

        Parameters
        ----------
        X : snapshots of shape (time, n_points), with channels if any, or a list of runs
            Values at the points.

        Returns
        -------
        snapshots of shape (time, *shape), with channels if any, or a list of runs
            Labelled input gives xarray output.
        """
        check_is_fitted(self)
        dims = self.dims or [f"axis_{axis}" for axis in range(len(self.axes_))]
        coords = dict(zip(dims, self.axes_, strict=True))
        return self._map(X, (self.n_features_in_,), Stencil(*self._stencils_[0]), coords)

    def inverse_transform(self, X: Any) -> Any:
        """Take snapshots or a forecast from the grid back to the points.

        Parameters
        ----------
        X : snapshots of shape (time, *shape), with channels if any, or a list of runs
            Values on the grid.

        Returns
        -------
        snapshots of shape (time, n_points), with channels if any, or a list of runs
            Points beyond ``bounds`` are NaN.
        """
        check_is_fitted(self)
        coords = {"point": np.arange(self.n_features_in_)}
        return self._map(X, self.mask_.shape, Stencil(*self._stencils_[1]), coords)

    def _map(
        self, X: Any, source: tuple[int, ...], stencil: Stencil, coords: dict[str, np.ndarray]
    ) -> Any:
        if is_list_of_runs(X):
            return [self._map(run, source, stencil, coords) for run in X]
        channel_axis = self.channel_axis
        if (
            channel_axis is None and not isinstance(X, xr.Dataset) and np.ndim(X) == len(source) + 2
        ) or (isinstance(channel_axis, int) and channel_axis > 1):
            channel_axis = -1
        run, target = Run(X, channel_axis), tuple(map(len, coords.values()))
        if run.layout.grid != source:
            raise ValueError(
                f"Expected frames of shape {source}, got {run.layout.frame}. Put time first, "
                "and any channels last or on channel_axis."
            )

        def interpolate(values: np.ndarray) -> np.ndarray:
            flat = stencil.apply(values.reshape(-1, math.prod(source)))
            return flat.reshape(*values.shape[:2], *target)

        labels = run.labels and run.labels.with_axes(run.grid_dims, coords)
        return run.regridded(target, interpolate, labels).to_snapshots()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mask_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags
