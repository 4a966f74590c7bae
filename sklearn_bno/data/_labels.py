"""A labelled record's labels, and putting them on a result."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

Labelled: TypeAlias = xr.DataArray | xr.Dataset | pd.DataFrame | pd.Series

#: Resizes a variable that does not depend on time along one of its axes, given its name.
Resizer: TypeAlias = Callable[[Hashable, xr.Variable, int], np.ndarray]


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
    stamps : hashable
        The coordinate that holds the times, if that is not the dimension's own.
    clocks : dict
        For other dates that keep pace with the times, such as ``valid_time``: how far
        ahead each is, and its attributes.
    series : Dataset
        The numbers that depend on time alone, and may be named as inputs by a later step.
    """

    kind: type
    time: Hashable
    dims: tuple[Hashable, ...]
    fields: dict[Hashable, tuple[tuple[Hashable, ...], dict[Hashable, Any]]]
    static: xr.Dataset
    time_attrs: dict[Hashable, Any]
    columns: pd.Index | None = None
    stamps: Hashable = None
    clocks: dict[Hashable, tuple[Any, dict[Hashable, Any]]] = field(default_factory=dict)
    series: xr.Dataset = field(default_factory=xr.Dataset)

    def names_along(self, dim: Hashable) -> np.ndarray | None:
        """Return the labels along a dimension of the frame, if it has any."""
        if self.columns is not None:
            return self.columns.to_flat_index().to_numpy()
        return self.static[dim].to_numpy() if dim in self.static.coords else None

    def regridded(self, axes: dict[Hashable, Resizer]) -> "Labels":
        """Return the labels after a function for each of some dimensions has resized it."""
        if self.columns is not None:
            if not axes:
                return self
            resized = axes[self.dims[0]](None, xr.Variable(self.dims, self.names_along(None)), 0)
            return replace(self, columns=pd.Index(resized, name=self.columns.name))
        variables = {}
        for name, variable in self.static.variables.items():
            for dim in set(variable.dims) & set(axes):
                values = axes[dim](name, variable, variable.dims.index(dim))
                variable = xr.Variable(variable.dims, values, variable.attrs)
            variables[name] = variable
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

        return replace(
            self,
            kind=xr.Dataset if self.kind is xr.Dataset else xr.DataArray,
            time=time,
            dims=swapped(self.dims),
            fields={name: (swapped(order), attrs) for name, (order, attrs) in self.fields.items()},
            static=self.static.drop_dims(old, errors="ignore").assign_coords(new),
            columns=None,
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
        coords: dict[Hashable, Any] = {}
        if times is not None:
            coords[self.stamps or self.time] = (self.time, times, self.time_attrs)
            for name, (ahead, attrs) in self.clocks.items():
                coords[name] = (self.time, times + ahead, attrs)
        return self._assemble(fields, (self.time,), coords)

    def with_series(self, record: Labelled) -> Labelled:
        """Return the whole record with its series."""
        if isinstance(record, pd.DataFrame | pd.Series) or not self.series.variables:
            return record
        record = record.assign_coords(
            {name: self.series[name].variable for name in self.series.coords}
        )
        return record.assign(self.series.data_vars) if isinstance(record, xr.Dataset) else record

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
