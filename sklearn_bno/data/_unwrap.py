"""Taking xarray and pandas objects apart: into runs, fields, times and labels."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ._labels import Labelled, Labels
from ._reordered import in_order

_DATED = pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex | xr.CFTimeIndex
_TIME_NAME = re.compile(r"(t|time|timestamp|date)([^a-z].*)?", re.I)


def time_dimension(data: xr.DataArray | xr.Dataset) -> Hashable:
    """Return the name of a labelled record's time dimension."""
    dated = [dim for dim in data.dims if isinstance(data.indexes.get(dim), _DATED)]
    named = [dim for dim in data.dims if "time" in str(dim).lower()]
    stamped = [c.dims[0] for c in data.coords.values() if c.ndim == 1 and c.dtype.kind == "M"]
    if len(dated) > 1:
        raise ValueError(
            f"The dimensions {dated} all hold times, and only one can be forecast along. Select "
            f'one entry of the others, or make them runs with .rename({{old: "run"}}).'
        )
    for candidates in (named, dated, [dim for dim in data.dims if dim in ("t", "T")], set(stamped)):
        if len(candidates) == 1:
            return next(iter(candidates))
    raise ValueError(
        f"Expected one time dimension among {tuple(data.dims)}: one whose name is 't' or contains "
        '"time", or the only one that holds dates. Name it with .rename({old: "time"}).'
    )


def _along_time(data: xr.DataArray | xr.Dataset, time: Hashable) -> dict[Hashable, xr.DataArray]:
    return {name: coord for name, coord in data.coords.items() if coord.dims == (time,)}


def _stamps(data: xr.DataArray | xr.Dataset, time: Hashable) -> Hashable:
    """Return the name of the coordinate that holds the times, or None."""
    along = _along_time(data, time)
    timed = (k for k, c in along.items() if c.dtype.kind == "M" or _TIME_NAME.fullmatch(str(k)))
    return time if time in along else next(timed, None)


def times_of(data: Any) -> tuple[pd.Index | None, str]:
    """Return the times of any record that has them, and the units that they name."""
    if isinstance(data, xr.DataArray | xr.Dataset):
        name = _stamps(data, time_dimension(data))
        if name is not None:
            return data[name].variable.to_index(), str(data[name].attrs.get("units", ""))
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None, ""


def _clocks(
    data: xr.DataArray | xr.Dataset, time: Hashable, stamps: Hashable
) -> dict[Hashable, tuple[Any, dict[Hashable, Any]]]:
    clocks = {}
    for name, coord in _along_time(data, time).items():
        if name != stamps and coord.dtype.kind == "M" and data[stamps].values.dtype.kind in "mM":
            ahead = coord.values - data[stamps].values
            if (ahead == ahead[0]).all():
                clocks[name] = ahead[0], dict(coord.attrs)
    return clocks


def _series(data: xr.DataArray | xr.Dataset, time: Hashable, taken: set[Hashable]) -> xr.Dataset:
    def among(arrays: Any) -> dict[Hashable, xr.Variable]:
        along = ((name, a.variable) for name, a in arrays.items() if a.dims == (time,))
        return {name: var for name, var in along if name not in taken and var.dtype.kind in "biuf"}

    return xr.Dataset(
        among(data.data_vars if isinstance(data, xr.Dataset) else {}), among(data.coords)
    )


def _refuse_half_parsed(name: Hashable, values: np.ndarray) -> None:
    """Tell a field in which some number was left as text from a variable of text."""
    values = values.ravel()
    unparsed = pd.isna(pd.to_numeric(values, errors="coerce")) & ~pd.isna(values)
    if not unparsed.all():
        found = f"text such as {values[unparsed][0]!r}" if unparsed.any() else "Python objects"
        raise ValueError(
            f"{name!r} holds numbers and {found}. Convert it with pandas.to_numeric(..., "
            'errors="coerce"), or name the text in na_values when you read the file.'
        )


def _fields(data: xr.Dataset, time: Hashable) -> dict[Hashable, xr.Variable]:
    """Return the variables that are fields: not cell bounds, text or time series."""
    bounds = {(var.attrs | var.encoding).get("bounds") for var in data.variables.values()}
    varying = {
        k: a.variable for k, a in data.data_vars.items() if time in a.dims and k not in bounds
    }
    numeric = {name: var for name, var in varying.items() if var.dtype.kind in "biufc"}
    fields = {name: var for name, var in numeric.items() if var.ndim > 1} or numeric
    for name, var in varying.items():
        if var.dtype.kind in "OSUT" and var.ndim >= max(
            (f.ndim for f in fields.values()), default=1
        ):
            _refuse_half_parsed(name, var.values.astype(object))
    if len({frozenset(var.dims) for var in fields.values()}) != 1:
        found = {name: var.dims for name, var in fields.items()}
        raise ValueError(
            f"A Dataset needs numeric fields that share their dimensions, got {found}. "
            "Select some with dataset[[name, ...]]."
        )
    return fields


def unwrap(data: Labelled) -> tuple[list[Any], Labels]:
    """Return a labelled record's fields with time first, and its labels."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return _unwrap_table(data)
    time = time_dimension(data)
    if isinstance(data, xr.Dataset):
        kind: type = xr.Dataset
        fields, static = _fields(data, time), data.drop_dims([time])
    else:
        kind, fields = xr.DataArray, {data.name: data.variable}
        static = data.coords.to_dataset().drop_dims([time], errors="ignore")
    dims = tuple(dim for dim in next(iter(fields.values())).dims if dim != time)
    stamps = _stamps(data, time)
    labels = Labels(
        kind,
        time,
        dims,
        {name: (var.dims, dict(var.attrs)) for name, var in fields.items()},
        static.compute(),
        dict(data[stamps or time].attrs),
        stamps=None if stamps == time else stamps,
        clocks=_clocks(data, time, stamps),
        series=_series(data, time, {*fields, stamps}),
    )
    arrays = [in_order(var, (time, *dims)) for var in fields.values()]
    return arrays, labels


def ramps(columns: np.ndarray) -> np.ndarray:
    """Return which of (time, columns) count up evenly, as a clock does, while others do not."""
    steps = np.diff(columns[:1000].astype(np.float64), axis=0)
    if len(steps) < 9:
        return np.zeros(columns.shape[1], bool)
    even = (steps > 0).all(0) & (np.ptp(steps, axis=0) <= 1e-3 * steps.mean(0))
    return even & ~(steps >= 0).all()


def _time_columns(table: pd.DataFrame) -> list[Hashable]:
    numbers = table.select_dtypes("number")
    values = numbers.iloc[:1000].to_numpy(np.float64, na_value=np.nan)
    rising = (np.diff(values, axis=0) > 0).all(0)
    return [
        name
        for name, rises, ramp in zip(numbers.columns, rising, ramps(values), strict=True)
        if ramp or str(name).lower() == "time" or (rises and _TIME_NAME.fullmatch(str(name)))
    ]


def _unwrap_table(data: pd.DataFrame | pd.Series) -> tuple[list[Any], Labels]:
    table = data.to_frame() if isinstance(data, pd.Series) else data
    clocks = _time_columns(table) if table.shape[1] > 1 else []
    for name, dtype in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype) or name in clocks:
            if dtype.kind == "O":
                _refuse_half_parsed(name, table[name].to_numpy(object))
            raise ValueError(
                f"Every column must be a numeric sensor, and {name!r} is not. Drop it, or make "
                f"it the time coordinate with .set_index({name!r})."
            )
    if isinstance(data.index, pd.MultiIndex):
        raise ValueError(
            f"The index must be time alone, got the levels {data.index.names}. Use .to_xarray() "
            "for a table of grid points, or a list for separate runs."
        )
    nullable = not all(isinstance(dtype, np.dtype) for dtype in table.dtypes)
    values = data.to_numpy(np.float64, na_value=np.nan) if nullable else data.to_numpy()
    time, static = data.index.name, xr.Dataset()
    if isinstance(data, pd.Series):
        labels = Labels(pd.Series, time, (), {data.name: ((time,), {})}, static, {})
    else:
        dim = data.columns.name or "sensor"
        fields: dict[Hashable, Any] = {None: ((time, dim), {})}
        labels = Labels(pd.DataFrame, time, (dim,), fields, static, {}, data.columns)
    return [values], labels
