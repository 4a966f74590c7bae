"""Records of several runs: a list of them, or a dimension along which they lie."""

import re
from collections.abc import Callable, Hashable, Sequence
from numbers import Integral
from typing import Any

import xarray as xr

from ._unwrap import time_dimension

# GRIB calls an ensemble's dimension "number", and CMIP catalogues call it "member_id".
_RUN_DIMS = {"run", "member", "realization", "ensemble", "sample", "trajectory"}
_RUN_DIMS |= {"number", "member_id"}
_SPATIAL = re.compile(
    r"n?[xyzijkr]|r?lat(itude)?|r?lon(gitude)?|p?lev(el)?|depth|height|node|point|cell|station|sensor",
    re.I,
)


def is_list_of_runs(data: Any) -> bool:
    """Tell a list of arrays from nested lists of numbers."""
    return (
        isinstance(data, list | tuple)
        and len(data) > 0
        and all(len(getattr(item, "shape", getattr(item, "dims", ()))) for item in data)
    )


def run_dimension(data: Any, inputs: Sequence[Hashable] = ()) -> Hashable:
    """Return a dimension that separates runs, or None."""
    if not isinstance(data, xr.DataArray | xr.Dataset):
        return None
    named = (dim for dim in data.dims if str(dim).lower().removesuffix("s") in _RUN_DIMS)
    return next(named, None) or next(filter(None, (_swept(data, name) for name in inputs)), None)


def _swept(data: xr.DataArray | xr.Dataset, name: Hashable) -> Hashable:
    """Return the dimension along which an input is a parameter, and no field on a line."""
    if name not in (data.variables if isinstance(data, xr.Dataset) else data.coords):
        return None
    time = time_dimension(data)
    dims = [dim for dim in data[name].dims if dim != time]
    if len(dims) != 1 or _SPATIAL.fullmatch(str(dim := dims[0])):
        return None
    flow = (
        data
        if isinstance(data, xr.DataArray)
        else max(data.data_vars.values(), key=lambda a: a.ndim)
    )
    measured = dim != name and dim in data.indexes and data[dim].dtype.kind == "f"
    if measured or dim not in flow.dims or flow.dims == (time, dim):
        return None
    if dim in data.encoding.get("pooled", ()):
        raise ValueError(
            f"The input {name!r} varies along {dim!r}, so that separates runs, but it has been "
            f'pooled. Name it with .rename({{{dim!r}: "run"}}) first.'
        )
    return dim


def named_axis(
    data: Any, axis: int | str | None, inputs: Sequence[Hashable] = ()
) -> int | str | None:
    """Return an axis by name if its number would change once the runs are split."""
    numbered = (
        isinstance(axis, Integral) and isinstance(data, xr.DataArray) and abs(axis) < data.ndim
    )
    return str(data.dims[axis]) if numbered and run_dimension(data, inputs) is not None else axis


def split_runs(data: Any, inputs: Sequence[Hashable] = ()) -> list[Any]:
    """Return each run of any kind of record."""
    if is_list_of_runs(data):
        return [run for item in data for run in split_runs(item, inputs)]
    dim = run_dimension(data, inputs)
    if dim is None:
        return [data]
    return split_runs([data.isel({dim: at}) for at in range(data.sizes[dim])], inputs)


def map_runs(data: Any, function: Callable[[Any], Any], inputs: Sequence[Hashable] = ()) -> Any:
    """Apply a function to each run, and hold the results as the runs were held.

    A function that returns a plain tuple gives a tuple of such results.
    """
    dim = run_dimension(data, inputs)
    if dim is None and not is_list_of_runs(data):
        return function(data)
    parts = data if dim is None else [data.isel({dim: at}) for at in range(data.sizes[dim])]
    results = [map_runs(part, function, inputs) for part in parts]

    def join(results: Sequence[Any]) -> Any:
        if dim is None or not isinstance(results[0], xr.DataArray | xr.Dataset):
            return list(results)
        shared = {"coords": _along(data.coords, dim, results[0].coords), "compat": "override"}
        if isinstance(results[0], xr.Dataset):
            shared["data_vars"] = _along(data.data_vars, dim, results[0].data_vars)
        joined = xr.concat(results, dim, join="exact", **shared)
        same = isinstance(joined, xr.DataArray) and set(joined.dims) == set(data.dims)
        return joined.transpose(*data.dims) if same else joined

    return (
        tuple(map(join, zip(*results, strict=True))) if type(results[0]) is tuple else join(results)
    )


def _along(variables: Any, dim: Hashable, kept: Any) -> Any:
    return [name for name, var in variables.items() if dim in var.dims and name in kept]
