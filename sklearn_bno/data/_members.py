"""Holding the members of an ensemble along a first axis, and taking them apart again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ._runs import is_list_of_runs
from ._unwrap import time_dimension

MEMBER = "member"


def require_no_members(data: Any) -> None:
    """Refuse a record whose own dimension would clash with that of the members."""
    for run in data if is_list_of_runs(data) else [data]:
        if MEMBER in getattr(run, "dims", ()):
            raise ValueError(
                f"X has a dimension named {MEMBER!r}, which n_members would add too. Rename it "
                f'first, with .rename({MEMBER}="run").'
            )


def stack_members(members: Sequence[Any]) -> Any:
    """Join results of one kind. A table gets a first level in its index."""
    first, numbers = members[0], pd.RangeIndex(len(members), name=MEMBER)
    if isinstance(first, list):
        return [stack_members(run) for run in zip(*members, strict=True)]
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat(members, keys=numbers)
    if isinstance(first, np.ndarray):
        return np.stack(members)
    options: dict[str, Any] = {"coords": "minimal", "compat": "override", "join": "override"}
    if isinstance(first, xr.Dataset):
        time = "lead" if "lead" in first.dims else time_dimension(first)
        options["data_vars"] = [name for name in first if time in first[name].dims]
    return xr.concat(
        [one.drop_vars(MEMBER, errors="ignore") for one in members], numbers, **options
    )


def split_members(data: Any, ndim: int) -> list[Any]:
    """Return the members of a result, or a list of results, that has ``ndim`` axes without them."""
    if is_list_of_runs(data):
        return [member for run in data for member in split_members(run, ndim)]
    if isinstance(data, pd.DataFrame | pd.Series):
        if MEMBER not in data.index.names:
            return [data]
        return [one.droplevel(MEMBER) for _, one in data.groupby(level=MEMBER)]
    if isinstance(data, xr.DataArray | xr.Dataset):
        return (
            [data.isel({MEMBER: at}) for at in range(data.sizes[MEMBER])]
            if MEMBER in data.dims
            else [data]
        )
    return list(data) if np.ndim(data) == ndim + 1 else [data]
