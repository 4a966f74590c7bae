"""Reading a labelled field on disk whose dimensions are stored in another order."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from .. import _memory
from .._progress import progress

_SLAB_BYTES = 2**25
# In chunks that span this few snapshots, a frame is quick to read in any order.
_FEW_SNAPSHOTS = 4


class Reordered:
    """A variable, indexed with time first. xarray's own lazy transpose reads value by value."""

    def __init__(self, variable: xr.Variable, dims: tuple[Hashable, ...]) -> None:
        self._variable, self._dims = variable, dims
        self.shape = tuple(variable.sizes[dim] for dim in dims)
        self.dtype, self.attrs = variable.dtype, variable.attrs

    def __getitem__(self, index: Any) -> np.ndarray:
        parts = dict(zip(self._dims, index if isinstance(index, tuple) else [index], strict=False))
        return self._variable.isel(parts).compute().transpose(*self._dims).to_numpy()

    def quick_to_read(self, dtype: np.dtype) -> Any:
        """Return itself, or a copy with time first if each frame lies all over the file."""
        variable, time = self._variable, self._dims[0]
        chunk = variable.encoding.get("preferred_chunks", {}).get(time, self.shape[0])
        if variable.dims[0] == time or chunk <= _FEW_SNAPSHOTS:
            return self
        copy = _memory.allocate(self.shape, dtype)
        # The file is read once, in its own order, in slabs along its first two dimensions.
        axes = [self._dims.index(dim) for dim in variable.dims[:2]]
        slab = copy.nbytes // self.shape[axes[0]]
        outer = _memory.chunks(self.shape[axes[0]], slab, _SLAB_BYTES)
        inner = _memory.chunks(self.shape[axes[1]], slab // self.shape[axes[1]], _SLAB_BYTES)
        for parts in progress(list(itertools.product(outer, inner)), "Reordering"):
            along = dict(zip(axes, parts, strict=True))
            index = tuple(along.get(axis, slice(None)) for axis in range(copy.ndim))
            copy[index] = self[index]
        return copy


def in_order(variable: xr.Variable, dims: tuple[Hashable, ...]) -> xr.Variable | Reordered:
    """Return a variable with its dimensions in some order, without reading it."""
    if variable.dims == dims or variable._in_memory:
        return variable.transpose(*dims)
    return Reordered(variable, dims)
