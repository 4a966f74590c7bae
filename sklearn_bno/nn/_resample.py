"""Moving fields between grids that cover the same domain."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._grids import regrid


@functools.lru_cache(maxsize=16)
def _matrix(source: int, target: int, periodic: bool) -> np.ndarray:
    edges = [np.linspace(0, 1, size + 1) for size in (source, target)]
    matrix = regrid(np.eye(source), edges[0], edges[1], 1, periodic=periodic)
    # A spline's far tails would be denormal numbers, which are slow.
    return np.where(np.abs(matrix) > 1e-12, matrix, 0.0)


def resample(fields: Tensor, grid: Sequence[int], periodic: Sequence[bool] = ()) -> Tensor:
    """Carry (..., *cells) fields to ``grid``: by averages down, by splines up."""
    for axis, size in enumerate(grid):
        dim = axis - len(grid)
        if fields.shape[dim] != size:
            wraps = bool(periodic) and periodic[axis]
            matrix = torch.tensor(_matrix(fields.shape[dim], size, wraps), dtype=fields.dtype)
            fields = (fields.movedim(dim, -1) @ matrix.to(fields.device)).movedim(-1, dim)
    return fields


def pool_onto(fields: Tensor, live: Tensor | None, grid: Sequence[int]) -> Tensor:
    """Average the live cells of fields, which hold 0 in the others, onto a coarser grid."""
    pooled = resample(fields, grid)
    if live is None or pooled is fields:
        return pooled
    share = resample(live.to(fields.dtype), grid)
    return torch.where(share > 1e-6, pooled / share, 0.0)
