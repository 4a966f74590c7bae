"""Forecasts from many past starts, each of which knows nothing later."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._memory import require_memory
from .._params import check_params, integer
from ..data import Windows, map_runs, stack_members
from ._fitted import gather
from ._members import Ensemble
from ._request import Request
from ._steps import unpack

# The units that climpred knows for a lead, in days.
_LEAD_UNITS = {
    "years": 365.2425,
    "seasons": 91.31,
    "months": 30.437,
    "weeks": 7,
    "pentads": 5,
    "days": 1,
}
_LEAD_UNITS |= {"hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400}


def _first_start(request: Request, start: Any) -> int:
    """Return the position of the first start in the record that the estimator sees."""
    windows, total = request.windows, len(request.reference)
    used_up, times = total - len(windows.record), request.reference.runs[0].times
    if start is None:
        return min((windows.length - 1) * (windows.stride or 1), len(windows.record) - 1)
    if isinstance(start, Integral):
        position = int(start) + total * (int(start) < 0)
    elif times is None:
        raise ValueError(f"X has no times, so start must be a position; got {start!r}.")
    else:
        position = int(times.slice_indexer(start).start)
    earliest = used_up + (request.fitted.fewest_frames - 1) * (windows.stride or 1)
    if not earliest <= position < total:
        raise ValueError(
            f"start={start!r} is snapshot {position} of {total}, and this model can start from "
            f"snapshot {earliest} to the last. Choose a start among those."
        )
    return position - used_up


def _label(request: Request, rows: Windows, result: Any) -> Any:
    """Name the dimensions of a forecast by row as climpred does."""
    if not isinstance(result, xr.DataArray | xr.Dataset):
        return result
    run, timeline = request.reference.runs[0], rows.record.runs[0].timeline
    positions = rows.ends + len(run) - len(rows.record)
    time = run.labels and (run.labels.time or "time")
    result = result.rename(
        {"window": "init"} | ({time: "valid_time"} if time in result.coords else {})
    )
    result = result.assign_coords(
        init=pd.Index(positions if run.times is None else run.times[positions], name="init")
    )
    if timeline and timeline.step and timeline.unit == "s":
        days = timeline.step * (rows.stride or 1) / 86400
        for unit, length in _LEAD_UNITS.items():
            if abs(days / length - 1) < 0.015:
                result.lead.attrs["units"] = unit
    return result


def hindcast(
    model: Any,
    X: Any,
    n_steps: int,
    *,
    start: Any = None,
    step: int = 1,
    n_members: int | None = None,
    random_state: Any = None,
) -> Any:
    """Forecast from many snapshots of a record, as if each were its last.

    A forecast uses no snapshot after its start. It does use the later values of any inputs.

    Parameters
    ----------
    model : estimator, Pipeline or search
        As in :func:`forecast`. For an honest test, fit it on what comes before ``start``.
    X : snapshots or list of snapshots
        The record, with any inputs.
    n_steps : int
        The last lead.
    start : time or int, default=None
        The first snapshot to forecast from. An integer is a position. None is the end of the
        first whole window.
    step : int, default=1
        Snapshots from one start to the next.
    n_members : int, default=None
        The number of equally likely futures to return, along a new first axis named ``member``.
        None gives the best single estimate.
    random_state : int, RandomState or None, default=None
        Seeds the members.

    Returns
    -------
    ndarray, labelled array or list
        Of shape (init, lead, *frame); labelled results have a ``valid_time(init, lead)``
        coordinate. It is NaN for a start too soon after a gap, and for a lead whose inputs
        lie beyond the end of ``X``.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_bno import DMDForecaster, WindowTransformer, hindcast
    >>> from sklearn_bno.datasets import load_airfoil
    >>> flow = load_airfoil()[:100]
    >>> model = make_pipeline(WindowTransformer(), DMDForecaster()).fit(flow[:60])
    >>> dict(hindcast(model, flow, 3, start=60, step=10).sizes)
    {'init': 4, 'lead': 3, 'y': 32, 'x': 64}
    """
    check_params(
        "hindcast", {"n_steps": [integer()], "step": [integer()]}, n_steps=n_steps, step=step
    )
    ensemble, steps = Ensemble.asked("hindcast", X, n_members, random_state), int(n_steps)
    count = ensemble.count if ensemble else 1

    def from_each_start(run: Any) -> Any:
        request = Request(model, run, None)
        if request.by_row:
            raise ValueError("hindcast takes snapshots. From windows, forecast does the same.")
        fitted, record = request.fitted, request.windows.record
        rows = replace(
            request.windows, ends=np.arange(_first_start(request, start), len(record), step)
        )
        require_memory(
            2 * len(rows) * count * steps * record.frame_bytes,
            f"A hindcast of {steps:,} steps from {len(rows):,} starts",
            "Ask for fewer steps or members, a later start or a larger step.",
        )
        rows = request.mended(rows)
        lengths = rows.intact_lengths()
        futures = np.full((len(rows), count, steps, *record.layout.shape), np.nan, record.dtype)
        drawn = ensemble and ensemble.of_next_run()
        for length in np.unique(lengths[lengths >= fitted.fewest_frames]):
            some = replace(rows, length=int(length))[lengths == length]
            if drawn is None:
                parts = fitted.feed(some).forecasts(some.frames(), steps)
                futures[lengths == length, 0] = gather(some, steps, parts)
            else:
                futures[lengths == length] = drawn.futures(fitted, some, steps, some.ends)
        members = futures.swapaxes(0, 1)
        for known in fitted.feed(rows).forcing.known_steps(rows.ends).values():
            members[:, np.arange(steps) >= known[:, None]] = np.nan
        return tuple(
            _label(request, rows, request.finish(rows, one, by_row=True)) for one in members
        )

    members = map_runs(X, from_each_start, unpack(model)[1].fitted_.input_names)
    return members[0] if ensemble is None else stack_members(members)
