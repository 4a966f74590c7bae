"""Taking xarray and pandas labels off a record, and putting them on a result."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

Labelled: TypeAlias = xr.DataArray | xr.Dataset | pd.DataFrame | pd.Series


@dataclass(frozen=True)
class Labels:
    """All that a labelled record says about itself, but for its values and times.

    Attributes
    ----------
    kind : type
        The class of the record.
    time : hashable
        The name of the time dimension.
    dims : tuple
        The dimensions of a frame, without that of a Dataset's fields.
    fields : dict
        The dimensions and attributes of each field, by name.
    static : Dataset
        The coordinates and variables that do not depend on time, and the attributes.
    time_attrs : dict
    columns : pandas.Index or None
        A DataFrame's columns.
    """

    kind: type
    time: Hashable
    dims: tuple[Hashable, ...]
    fields: dict[Hashable, tuple[tuple[Hashable, ...], dict[Hashable, Any]]]
    static: xr.Dataset
    time_attrs: dict[Hashable, Any]
    columns: pd.Index | None = None

    def names_along(self, dim: Hashable) -> np.ndarray | None:
        """Return the labels along a dimension of the frame, if it has any."""
        if self.columns is not None:
            return self.columns.to_flat_index().to_numpy()
        return self.static[dim].to_numpy() if dim in self.static.coords else None

    def regridded(self, axes: dict[Hashable, Callable[[np.ndarray, int], np.ndarray]]) -> "Labels":
        """Return the labels after a function for each of some dimensions has resized it."""
        if self.columns is not None:
            if not axes:
                return self
            resized = axes[self.dims[0]](self.columns.to_flat_index().to_numpy(), 0)
            return replace(self, columns=pd.Index(resized, name=self.columns.name))
        variables = {}
        for name, variable in self.static.variables.items():
            values = variable.to_numpy()
            for dim in set(variable.dims) & set(axes):
                values = axes[dim](values, variable.dims.index(dim))
            variables[name] = xr.Variable(variable.dims, values, variable.attrs)
        static = xr.Dataset(variables, attrs=self.static.attrs).set_coords(self.static.coords)
        return replace(self, static=static)

    def with_axes(self, old: Sequence[Hashable], new: dict[str, np.ndarray]) -> "Labels":
        """Return the labels with some adjacent dimensions replaced by new ones."""
        time = self.time or "time"

        def swapped(order: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
            parts = (
                new if dim == old[0] else () if dim in old else (dim or time,) for dim in order
            )
            return tuple(dim for part in parts for dim in part)

        return Labels(
            xr.Dataset if self.kind is xr.Dataset else xr.DataArray,
            time,
            swapped(self.dims),
            {name: (swapped(order), attrs) for name, (order, attrs) in self.fields.items()},
            self.static.drop_dims(old, errors="ignore").assign_coords(new),
            self.time_attrs,
        )

    def wrap(self, fields: list[np.ndarray], times: pd.Index | None) -> Labelled:
        """Label fields of shape (time, *dims) like the record."""
        if self.kind is pd.DataFrame:
            return pd.DataFrame(fields[0], times, self.columns, copy=False).rename_axis(
                index=self.time
            )
        if self.kind is pd.Series:
            return pd.Series(fields[0], times, name=next(iter(self.fields))).rename_axis(
                index=self.time
            )
        coords = {} if times is None else {self.time: (self.time, times, self.time_attrs)}
        return self._assemble(fields, (self.time,), coords)

    def wrap_rows(self, fields: list[np.ndarray], times: pd.Index | None) -> Labelled:
        """Label fields of shape (rows, steps, *dims), whose times are given row by row."""
        coords: dict[Hashable, Any] = {"lead": np.arange(1, fields[0].shape[1] + 1)}
        if times is not None:
            grid = times.to_numpy().reshape(fields[0].shape[:2])
            coords[self.time or "time"] = (("window", "lead"), grid, self.time_attrs)
        if self.columns is not None:
            coords[self.dims[0]] = self.columns.to_flat_index()
        return self._assemble(fields, ("window", "lead"), coords)

    def _assemble(
        self, fields: list[np.ndarray], leading: tuple[Hashable, ...], coords: dict[Hashable, Any]
    ) -> Labelled:
        arrays = {}
        for values, (name, (order, attrs)) in zip(fields, self.fields.items(), strict=True):
            if len(leading) > 1:
                order = (*leading, *(dim for dim in order if dim != self.time))
            variable = xr.Variable((*leading, *self.dims), values, dict(attrs))
            arrays[name] = variable.transpose(*order)
        static = self.static.copy(deep=True).assign_coords(coords)
        if self.kind is xr.Dataset:
            return static.assign(arrays)
        [(name, variable)] = arrays.items()
        return xr.DataArray(variable, static.coords, name=name, attrs=variable.attrs)


def time_dimension(data: xr.DataArray | xr.Dataset) -> Hashable:
    """Return the name of a labelled record's time dimension."""
    dated = [
        dim
        for dim, index in data.indexes.items()
        if dim in data.dims
        and isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | xr.CFTimeIndex)
    ]
    named = [dim for dim in data.dims if "time" in str(dim).lower()]
    for candidates in (named, dated):
        if len(candidates) == 1:
            return candidates[0]
    raise ValueError(
        f"Expected one time dimension among {tuple(data.dims)}: one whose name contains "
        '"time", or the only one that holds dates. Name it with .rename({old: "time"}).'
    )


def times_of(data: Any) -> pd.Index | None:
    """Return the times of any record that has them."""
    if isinstance(data, xr.DataArray | xr.Dataset):
        return data.indexes.get(time_dimension(data))
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def _fields(data: xr.Dataset, time: Hashable) -> dict[Hashable, xr.Variable]:
    """Return the variables that are fields: not cell bounds, flags or time series."""
    bounds = {(var.attrs | var.encoding).get("bounds") for var in data.variables.values()}
    varying = {
        name: array.variable
        for name, array in data.data_vars.items()
        if time in array.dims and array.dtype.kind in "biufc" and name not in bounds
    }
    fields = {name: var for name, var in varying.items() if var.ndim > 1} or varying
    if len({frozenset(var.dims) for var in fields.values()}) != 1:
        found = {name: var.dims for name, var in fields.items()}
        raise ValueError(
            f"A Dataset needs numeric fields that share their dimensions, got {found}. "
            "Select some with dataset[[name, ...]]."
        )
    return fields


def unwrap(data: Labelled) -> tuple[list[Any], Labels, pd.Index | None]:
    """Return a labelled record's fields with time first, its labels and its times."""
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
    labels = Labels(
        kind,
        time,
        dims,
        {name: (var.dims, dict(var.attrs)) for name, var in fields.items()},
        static.compute(),
        dict(data[time].attrs),
    )
    arrays = [var.transpose(time, *dims) for var in fields.values()]
    return arrays, labels, times_of(data)


def _unwrap_table(data: pd.DataFrame | pd.Series) -> tuple[list[Any], Labels, pd.Index]:
    table = data.to_frame() if isinstance(data, pd.Series) else data
    for name, dtype in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype) or str(name).lower() == "time":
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
    return [values], labels, data.index
