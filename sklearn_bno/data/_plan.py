"""Reading the ``inputs`` of a forecast: what each input will be after the record's end."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._grids import regrid
from ._forcing import InputSpec
from ._run import Input, Run, as_numeric
from ._units import check_units
from ._windows import Windows


def for_run(
    inputs: Any, specs: Sequence[InputSpec], run: Any, number: int, count: int, dim: Hashable
) -> dict[Hashable, Any]:
    """Return the inputs of one of ``count`` runs, which lay along ``dim`` or in a list."""
    if isinstance(inputs, list | tuple) and len(inputs) == count:
        inputs = inputs[number]
    if isinstance(inputs, xr.Dataset):
        # It may be the record itself, so what else it holds is no mistake.
        inputs = _Lenient({name: inputs[name] for name in inputs.variables})
    elif isinstance(inputs, pd.DataFrame):
        inputs = _Lenient(inputs.items())
    elif not isinstance(inputs, Mapping | None):
        raise ValueError(
            "inputs must be a mapping, a Dataset or a DataFrame, or a list with one for each of "
            f"the {count} run(s); got {type(inputs).__name__}."
        )
    own = type(inputs)(inputs) if isinstance(inputs, _Lenient) else dict(inputs or {})
    for name, value in own.items():
        if isinstance(value, xr.DataArray) and dim in value.dims:
            labelled = dim in value.indexes and dim in run.coords
            if not labelled and value.sizes[dim] != count:
                raise ValueError(
                    f"The input {name!r} has {value.sizes[dim]} entries along {dim!r}, and X has "
                    f"{count}. Select the same runs."
                )
            own[name] = value.sel({dim: run[dim].values}) if labelled else value.isel({dim: number})
    for spec in specs if count > 1 else ():
        # Bare numbers with an axis to spare have one entry for each run.
        bare = own.get(spec.name, 0)
        listed = isinstance(bare, list | tuple | np.ndarray) and not spec.is_field
        if listed and np.shape(bare)[:1] == (count,) and np.ndim(bare) == 1 + spec.varies:
            own[spec.name] = own[spec.name][number]
    return own


class _Lenient(dict):
    """Inputs among which there may be other things."""


def _at_times(name: Hashable, given: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Return where each of some times stands among the given ones."""
    try:
        places = given.get_indexer(wanted)
        if (
            (places < 0).any()
            and len(given) > 1
            and not isinstance(given, xr.CFTimeIndex | pd.PeriodIndex)
        ):
            places = given.get_indexer(
                wanted, "nearest", tolerance=(given[1:] - given[:-1]).min() / 10
            )
    except (TypeError, ValueError):
        places = np.full(len(wanted), -1)
    if (places < 0).any():
        raise ValueError(
            f"The input {name!r} is too short, or has other times than the forecast: it runs from "
            f"{given[0]} to {given[-1]}, and lacks {wanted[np.argmin(places)]}. It needs every "
            f"snapshot from {wanted[0]} to {wanted[-1]}."
        )
    return places


def _onto_grid(name: Hashable, value: Any, rows: Windows, in_time: bool) -> np.ndarray:
    """Return a field's (time, *grid) values in the order, and on the grid, of a record."""
    layout = replace(rows.record.layout, n_channels=1, channel_names=None, units=None)
    if isinstance(value, xr.DataArray):
        value = (
            value.reset_coords(drop=True)
            if in_time
            else value.reset_coords(drop=True).expand_dims("time")
        )
    elif not in_time:
        value = np.asarray(value)[None]
    run = Run(value, thin=True)
    values = layout.align(run.layout, ("X", f"the input {name!r}")).apply(
        run.read(np.arange(len(run)))
    )[:, 0]
    for axis, (size, own) in enumerate(zip(values.shape[1:], layout.grid, strict=True), start=1):
        if size != own:
            edges = np.linspace(0, 1, size + 1), np.linspace(0, 1, own + 1)
            values = regrid(np.nan_to_num(values, nan=np.nanmean(values)), *edges, axis)
    return values


def _planned(spec: InputSpec, value: Any, rows: Windows, count: int) -> np.ndarray:
    name, grid = spec.name, rows.record.layout.grid if spec.is_field else ()
    units = value.attrs.get("units") if isinstance(value, xr.DataArray | pd.Series) else None
    check_units(f"The input {name!r}", spec.units, units, ("the model", "inputs"))
    if not np.ndim(value):
        return np.full((1, *grid), as_numeric(value, f"The input {name!r}"), float)
    in_time = np.ndim(value) == len(grid) + 1
    if not in_time and np.ndim(value) != len(grid):
        raise ValueError(
            f"The input {name!r} has shape {np.shape(value)}. Give a number, "
            f"{f'a field of shape {grid}, ' if grid else ''}or one for each of {count} snapshots."
        )
    if in_time:
        index = value.index if isinstance(value, pd.Series) else None
        if isinstance(value, xr.DataArray):
            time = next(
                (dim for dim in value.dims if str(dim) not in (rows.record.layout.dims or ())),
                value.dims[0],
            )
            value, index = (
                value.transpose(time, ...).rename({time: "time"}),
                value.indexes.get(time),
            )
        wanted = (
            rows.record.times_after(rows.ends, np.arange(1, count + 1)) if len(rows) == 1 else None
        )
        numbered = (
            isinstance(index, pd.RangeIndex)
            and index.start == 0
            and (
                not isinstance(rows.record.runs[0].times, pd.RangeIndex)
                or len(index) <= max(count, wanted[0] if wanted is not None else 0)
            )
        )
        if index is None or numbered:
            if len(value) < count:
                raise ValueError(
                    f"The input {name!r} is too short: it has {len(value)} values, and the "
                    f"forecast needs {count}, one for each snapshot after the last of X."
                )
            places = np.arange(count)
        elif wanted is None:
            raise ValueError(
                f"The input {name!r} is labelled by time, and X is not one run with times. Give "
                "its values alone, from the snapshot after the last of X on."
            )
        else:
            places = _at_times(name, index, wanted)
        value = value[places] if isinstance(value, xr.DataArray) else np.asarray(value)[places]
    if grid:
        return _onto_grid(name, value, rows, in_time)
    return np.asarray(as_numeric(np.asarray(value), f"The input {name!r}"), float)


def read_plan(
    inputs: Mapping[Hashable, Any], specs: Sequence[InputSpec], rows: Windows, steps: int
) -> dict[Hashable, np.ndarray]:
    """Return each given input's values for the snapshots of a forecast, or one for them all."""
    names = [spec.name for spec in specs]
    unknown = [name for name in inputs if name not in names]
    if unknown and (not isinstance(inputs, _Lenient) or len(unknown) == len(inputs)):
        raise ValueError(
            f"The model has no input {unknown[0]!r}; it has {names}. Name inputs when you fit, in "
            "WindowTransformer or make_windows."
        )
    count = steps * (rows.stride or 1)
    return {s.name: _planned(s, inputs[s.name], rows, count) for s in specs if s.name in inputs}


def as_transformed(name: Hashable, values: np.ndarray, before: Input, after: Input) -> np.ndarray:
    """Treat an input's planned values as a pipeline's steps treated its recorded ones."""
    count = min(len(before.values), len(after.values))
    given, seen = (one.at(np.arange(len(one.values))[-count:]).ravel() for one in (before, after))
    if given.shape == seen.shape:
        if np.array_equal(given, seen, equal_nan=True):
            return values
        if np.ptp(given) > 0:
            line = np.polynomial.Polynomial.fit(given, seen, 1)
            if np.abs(line(given) - seen).max() <= 1e-5 * np.ptp(seen):
                return line(values)
        elif (values == given[0]).all():
            return np.full_like(values, seen[-1])
    raise ValueError(
        f"A step of the pipeline changes the input {name!r}, in a way that X does not show for "
        "its planned values. Leave the inputs out of that step; the model scales them itself."
    )
