"""Values and labels from cells to blocks, and back."""

from collections.abc import Callable, Hashable

import numpy as np
import xarray as xr

from .._grids import fill_from_neighbours, regrid
from ..data import geographic_kind

Resize = Callable[[np.ndarray], np.ndarray]


def block_edges(size: int, factor: int) -> np.ndarray:
    """Return the first cell of each block, then the number of cells."""
    return np.append(np.arange(0, size, factor), size)


def _block_sums(values: np.ndarray, factors: dict[int, int]) -> np.ndarray:
    for axis, factor in factors.items():
        moved = np.moveaxis(values, axis, 0)
        sums = moved[::factor].copy("K")
        for offset in range(1, min(factor, len(moved))):
            part = moved[offset::factor]
            sums[: len(part)] += part
        values = np.moveaxis(sums, 0, axis)
    return values


def block_means(
    values: np.ndarray, factors: dict[int, int], sizes: np.ndarray | None = None
) -> np.ndarray:
    """Average the values that are not NaN in each block, weighted by the cells' sizes."""
    if sizes is not None:
        sizes = np.where(np.isnan(values), np.nan, sizes).astype(values.dtype)
        return block_means(values * sizes, factors) / block_means(sizes, factors)
    sums = _block_sums(values, factors)
    if np.isfinite(sums).all():
        shape = [size if axis in factors else 1 for axis, size in enumerate(values.shape)]
        return sums / _block_sums(np.ones(shape, values.dtype), factors)
    present = ~np.isnan(values)
    counts = _block_sums(present.astype(values.dtype), factors)
    return _block_sums(np.where(present, values, 0), factors) / np.where(counts, counts, np.nan)


def upsample(values: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    """Return smooth (count, channels, *grid) cells whose blocks average to the values."""
    dead = np.isnan(values)
    if dead.any():
        values = np.array(values, order="C")
        fields = (-1, *values.shape[2:])
        fill_from_neighbours(values.reshape(fields), dead.reshape(fields))
    for axis, coarse in enumerate(edges, start=2):
        if len(coarse) <= coarse[-1]:
            values = regrid(values, coarse, np.arange(coarse[-1] + 1), axis)
            dead = np.repeat(dead, np.diff(coarse), axis)
    return np.where(dead, np.nan, values)


def _is_measure(name: Hashable, variable: xr.Variable) -> bool:
    """Tell numbers that can be averaged from codes, such as those of regions or of land."""
    if "flag_values" in variable.attrs or "flag_meanings" in variable.attrs:
        return False
    counted = name is None or name in variable.dims or "units" in variable.attrs
    return variable.dtype.kind == "f" or (variable.dtype.kind in "iu" and counted)


def _on_its_circle(name: Hashable, variable: xr.Variable, axis: int, resize: Resize) -> np.ndarray:
    """Resize measures; longitudes go across the meridian, and keep their convention."""
    values = variable.to_numpy().astype(np.float64)
    if geographic_kind(name, variable.attrs) != "longitude":
        return resize(values)
    unwrapped = np.unwrap(values, period=360, axis=axis)
    if np.array_equal(unwrapped, values):
        return resize(values)
    west = -180 if values.min() < 0 else 0
    return (resize(unwrapped) - west) % 360 + west


def _is_bounds(name: Hashable, variable: xr.Variable) -> bool:
    return variable.ndim == 2 and variable.shape[1] == 2 and str(name).endswith(("bnds", "bounds"))


def pool_labels(name: Hashable, variable: xr.Variable, axis: int, *, factor: int) -> np.ndarray:
    """Return a block's mean position, its outer bounds, or its commonest code."""
    values, edges = variable.to_numpy(), block_edges(variable.shape[axis], factor)
    if _is_bounds(name, variable):
        # Each cell's pair may run with the axis or against it.
        along = (values[:-1, 1] == values[1:, 0]).sum() >= (values[:-1, 0] == values[1:, 1]).sum()
        ends = (edges[:-1], edges[1:] - 1)[:: 1 if along else -1]
        return np.stack([values[ends[0], 0], values[ends[1], 1]], 1)
    if _is_measure(name, variable):
        return _on_its_circle(name, variable, axis, lambda v: block_means(v, {axis: factor}))
    cells = np.minimum(edges[:-1, None] + np.arange(factor), edges[-1] - 1)
    blocks = np.moveaxis(values, axis, -1)[..., cells]
    commonest = (blocks[..., None] == blocks[..., None, :]).sum(-1).argmax(-1)
    return np.moveaxis(np.take_along_axis(blocks, commonest[..., None], -1)[..., 0], -1, axis)


def refine_labels(
    name: Hashable, variable: xr.Variable, axis: int, *, edges: np.ndarray
) -> np.ndarray:
    """Place fine labels on the lines through neighbouring coarse ones."""
    repeated = np.repeat(variable.to_numpy(), np.diff(edges), axis)
    if _is_bounds(name, variable):
        counts = np.repeat(np.diff(edges), np.diff(edges))[:, None]
        within = np.arange(edges[-1]) - np.repeat(edges[:-1], np.diff(edges))
        return repeated[:, :1] + np.diff(repeated) * (within[:, None] + [0, 1]) / counts
    if not _is_measure(name, variable) or len(edges) < 3:
        return repeated
    centres, fine = (edges[1:] + edges[:-1]) / 2, np.arange(edges[-1]) + 0.5
    left = np.clip(np.searchsorted(centres, fine) - 1, 0, len(centres) - 2)
    share = (fine - centres[left]) / np.diff(centres)[left]

    def interpolate(labels: np.ndarray) -> np.ndarray:
        moved = np.moveaxis(labels, axis, -1)
        return np.moveaxis(moved[..., left] * (1 - share) + moved[..., left + 1] * share, -1, axis)

    return _on_its_circle(name, variable, axis, interpolate)
