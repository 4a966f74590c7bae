"""Average pooling of a record's grid, and its smooth inverse."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import xarray as xr

from .._params import CHANNEL_AXIS, Rules, integer, plain, sequence_of
from ..data import Labels, Layout, Record, Resizer, Run, Windows, map_runs, named_axis
from ._blocks import block_edges, block_means, pool_labels, refine_labels, upsample
from ._transformer import RecordTransformer


def _relabel(run: Run, resizers: Sequence[Resizer]) -> Labels | None:
    return run.labels and run.labels.regridded(dict(zip(run.grid_dims, resizers, strict=True)))


def _snapshots(run: Run, function: Callable[[Run], Run]) -> Any:
    result = function(run)
    snapshots = result.to_snapshots()
    if isinstance(snapshots, xr.DataArray | xr.Dataset):
        # Only a later step's inputs may tell that one of these dimensions held runs.
        sizes = zip(run.grid_dims, run.layout.grid, result.layout.grid, strict=True)
        snapshots.encoding["pooled"] = [dim for dim, old, new in sizes if new < old]
    return snapshots


class PoolingTransformer(RecordTransformer):
    """Average blocks of cells, in snapshots or :class:`Windows`.

    Where ``factor`` does not divide an axis, the last block is smaller, so that no cell is lost.
    A block averages the cells that hold a value, and is NaN if none does. Cells count by their
    size if the coordinates are uneven or are latitudes.
    Labels are kept, with averaged coordinates.

    Parameters
    ----------
    factor : int or sequence of int, default=2
        Cells in a block, along every grid axis or along each.
    channel_axis : int or str, default=None
        The axis or dimension of the snapshots that holds channels, if any.

    Attributes
    ----------
    grid_ : tuple of int
        The grid seen in ``fit``, which ``inverse_transform`` restores.
    n_features_in_ : int
        The size of the second axis of the input to ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bno import PoolingTransformer
    >>> pool = PoolingTransformer(2)
    >>> coarse = pool.fit_transform(np.array([[0.0, 2.0, 4.0, 6.0, 8.0]]))
    >>> coarse
    array([[1., 5., 8.]])
    >>> np.allclose(pool.transform(pool.inverse_transform(coarse)), coarse)
    True
    """

    _rules: ClassVar[Rules] = {
        "factor": [integer(), sequence_of(integer())],
        "channel_axis": CHANNEL_AXIS,
    }

    def __init__(self, factor: Any = 2, *, channel_axis: int | str | None = None) -> None:
        self.factor = factor
        self.channel_axis = channel_axis

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the shape of the grid.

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
        layout = self._fit_layout(X)
        factors = self._factors(layout)
        if any(factor > size for factor, size in zip(factors, layout.grid, strict=True)):
            raise ValueError(
                f"factor={self.factor} is larger than the grid {layout.grid} (n_features="
                f"{self.n_features_in_}). Give a smaller factor, or one for each axis."
            )
        self.grid_ = layout.grid
        return self

    def transform(self, X: Any) -> Any:
        """Pool the grid axes.

        Parameters
        ----------
        X : snapshots or Windows
            The record, on any grid.

        Returns
        -------
        snapshots or Windows
            The same kind of object, on the coarser grid.
        """
        return self._map_runs(self._rows_or_snapshots(X), self._pool)

    def inverse_transform(self, X: Any) -> Any:
        """Upsample smoothly, so that pooling the result gives ``X`` back.

        Parameters
        ----------
        X : snapshots or Windows
            A pooled record or forecast.

        Returns
        -------
        snapshots or Windows
            The same kind of object: on the fitted grid if that pools to the grid of
            ``X``, else on one ``factor`` times finer.
        """
        # Pooling can leave a fitted 3-D grid thin.
        return self._map_runs(X, self._refine, thin=len(getattr(self, "grid_", ())) >= 3)

    def _factors(self, layout: Layout) -> list[int]:
        if not layout.grid:
            raise ValueError(
                f"Frames of shape {layout.frame} have no grid to pool. Reshape your data to "
                "(time, *grid), or leave out the pooling."
            )
        factors = plain(self.factor)
        if isinstance(factors, int):
            return [factors] * len(layout.grid)
        if len(factors) != len(layout.grid):
            raise ValueError(
                f"factor={self.factor} needs one entry for each axis of the grid {layout.grid}. "
                "Leave out time and channels, and name any channel axis with channel_axis."
            )
        return factors

    def _map_runs(self, X: Any, function: Callable[[Run], Run], *, thin: bool = False) -> Any:
        self._check_params()
        if isinstance(X, Windows):
            self._check_channel_axis(X)
            return replace(X, record=Record([function(run) for run in X.record.runs]), origin=None)
        axis = named_axis(X, self.channel_axis)
        return map_runs(X, lambda run: _snapshots(self.read(run, axis, thin=thin)[0], function))

    def _pool(self, run: Run) -> Run:
        factors = self._factors(run.layout)
        return run.regridded(
            tuple(
                -(-size // factor) for size, factor in zip(run.layout.grid, factors, strict=True)
            ),
            functools.partial(
                block_means, sizes=run.layout.weights(), factors=dict(enumerate(factors, start=2))
            ),
            _relabel(run, [functools.partial(pool_labels, factor=factor) for factor in factors]),
        )

    def _refine(self, run: Run) -> Run:
        factors, fine = self._factors(run.layout), getattr(self, "grid_", ())
        if (
            tuple(-(-size // factor) for size, factor in zip(fine, factors, strict=False))
            != run.layout.grid
        ):
            fine = tuple(
                size * factor for size, factor in zip(run.layout.grid, factors, strict=True)
            )
        edges = [block_edges(size, factor) for size, factor in zip(fine, factors, strict=True)]
        return run.regridded(
            fine,
            functools.partial(upsample, edges=edges),
            _relabel(run, [functools.partial(refine_labels, edges=along) for along in edges]),
        )
