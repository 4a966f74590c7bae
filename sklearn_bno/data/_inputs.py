"""Inputs: what a record gives a model, and does not ask it to forecast."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ._run import Input, Run, as_numeric
from ._unwrap import time_dimension


def names_of(inputs: Any) -> list[Hashable]:
    """Read the ``inputs`` option."""
    return [inputs] if isinstance(inputs, str) else list(dict.fromkeys(inputs or ()))


def _variables(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data.columns
    return data.variables if isinstance(data, xr.Dataset) else getattr(data, "coords", ())


def require_inputs(data: Any, names: Sequence[Hashable]) -> None:
    """Raise for the first name that a record lacks."""
    for name in names:
        if name not in _variables(data):
            raise ValueError(
                f"The input {name!r} is not in the record, which has {list(_variables(data))}. "
                "Inputs are variables or coordinates of an xarray object, or a table's columns."
            )


def _read_input(name: Hashable, variable: xr.Variable, time: Hashable, run: Run) -> Input:
    units, in_time = variable.attrs.get("units"), time in variable.dims
    if set(variable.dims) <= {time}:
        return Input(
            np.ravel(as_numeric(variable.values, f"The input {name!r}")).astype(float),
            in_time,
            units,
        )
    sizes = dict(zip(run.grid_dims, run.layout.grid, strict=True))
    if not set(variable.dims) <= {time, *sizes}:
        raise ValueError(
            f"The input {name!r} has the dimensions {variable.dims}, and the flow has "
            f"{(time, *sizes)}. Give each of its components as an input of its own."
        )
    sizes = {time: len(run) if in_time else 1} | sizes
    # Broadcasting would read a field from its file.
    field = variable.transpose(*sizes) if variable.ndim == len(sizes) else variable.set_dims(sizes)
    return Input(Run(field, thin=True), in_time, units)


def read_run(
    data: Any, channel_axis: int | str | None, names: Sequence[Hashable], *, thin: bool
) -> Run:
    """Return a run, with those of the named inputs that it has set apart."""
    names = [name for name in names if name in _variables(data)]
    if not names:
        return Run(data, channel_axis, thin=thin)
    time: Hashable = "time"
    if isinstance(data, pd.DataFrame):
        variables = {
            name: xr.Variable(time, data[name].to_numpy(na_value=np.nan)) for name in names
        }
        data = data.drop(columns=names)
    else:
        time, variables = time_dimension(data), {name: data[name].variable for name in names}
        # A coordinate that does not change still labels the result.
        labels = [name for name in data.coords if time not in data[name].dims or name == time]
        data = data.drop_vars([name for name in names if name not in labels])
    run = Run(data, channel_axis, thin=thin)
    run.inputs = {name: _read_input(name, var, time, run) for name, var in variables.items()}
    return run
