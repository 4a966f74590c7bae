"""The pipeline step that puts a mesh or scattered points on a Cartesian grid."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from .._params import CHANNEL_AXIS, NONE, Rule, Rules, integer, number, sequence_of
from ..data import Axis, Labelled, Origin, Run, map_runs, note_origin, split_runs
from ._stencils import Stencil, grid_points, to_grid, to_points
from ._transformer import RecordTransformer

_ARRAY = Rule("an array", lambda value: np.ndim(value) > 0)


def _regridded(run: Run, stencil: Stencil, coords: dict[str, np.ndarray]) -> Any:
    target = tuple(map(len, coords.values()))

    def interpolate(values: np.ndarray) -> np.ndarray:
        flat = stencil.apply(values.reshape(-1, math.prod(run.layout.grid)))
        return flat.reshape(*values.shape[:2], *target)

    labels = run.labels and run.labels.with_axes(run.grid_dims, coords)
    return run.regridded(target, interpolate, labels).to_snapshots()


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
        X : snapshots, default=None
            The weights depend on the points alone. Any labels of the nodes are noted, so that
            later records may hold them in another order.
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
        nodes = (
            None
            if X is None or not isinstance(first := split_runs(X)[0], Labelled)
            else self.read(first)[0]
        )
        self._nodes_ = None if nodes is None else nodes.layout.plain()["axes"][0]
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

        def interpolate(snapshots: Any) -> Any:
            [run] = self.read(snapshots)
            order = self._order(run)
            stencil = Stencil(*self._stencils_[0])
            stencil = stencil if order is None else stencil._replace(sources=order[stencil.sources])
            gridded = _regridded(run, stencil, coords)
            note_origin(gridded, Origin([run], functools.partial(self._back, order=order)))
            return gridded

        return map_runs(X, interpolate)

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
        stencil = Stencil(*self._stencils_[1])
        return map_runs(
            X, lambda run: _regridded(self._read(run, self.mask_.shape), stencil, coords)
        )

    def read(
        self,
        X: Any,
        channel_axis: int | str | None = None,
        *,
        thin: bool = False,
        inputs: Sequence[Hashable] = (),
    ) -> list[Run]:
        """Return one run of values at the points."""
        if isinstance(X, xr.Dataset):
            X = X.drop_vars([name for name in inputs if name in X.data_vars])
        return [self._read(X, (self.n_features_in_,))]

    def carry_back(self, future: np.ndarray, run: Run, frame: int) -> np.ndarray:
        """Return (steps, channels, *grid) values at the points, with the detail of one frame.

        The grid cannot hold all that the points do, and most of what it drops is steady.
        """
        order, last = self._order(run), run.read(np.array([frame]))
        placed = last if order is None else last[..., order]
        gridded = Stencil(*self._stencils_[0]).apply(placed[0]).reshape(-1, *self.mask_.shape)
        change = self._back(np.nan_to_num(future - gridded), order)
        return np.where(np.isnan(last), self._back(np.nan_to_num(future), order), last + change)

    def _back(self, values: np.ndarray, order: np.ndarray | None) -> np.ndarray:
        """Interpolate (..., *grid) values to the points, in the order of a run."""
        flat = Stencil(*self._stencils_[1]).apply(values.reshape(-1, self.mask_.size))
        flat = flat if order is None else flat[:, np.argsort(order)]
        return flat.reshape(*values.shape[: values.ndim - self.mask_.ndim], -1)

    def _order(self, run: Run) -> np.ndarray | None:
        """Return where each point stands in a run, if its labels say that this has changed."""
        nodes = getattr(self, "_nodes_", None)
        order = nodes and Axis(**nodes).order(run.layout.axes[0], ("the points", "X"))
        return np.array(order) if order else None

    def _read(self, X: Any, grid: tuple[int, ...]) -> Run:
        channel_axis = self.channel_axis
        if (
            channel_axis is None and not isinstance(X, xr.Dataset) and np.ndim(X) == len(grid) + 2
        ) or (isinstance(channel_axis, int) and channel_axis > 1):
            channel_axis = -1
        run = Run(X, channel_axis, thin=True)
        if run.layout.grid != grid:
            raise ValueError(
                f"Expected frames of shape {grid}, got {run.layout.frame}. Put time first, and "
                "any channels last or on channel_axis."
            )
        return run

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mask_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags
