"""Moving cell averages between grids, and filling cells from their neighbours."""

import numpy as np
from scipy.interpolate import make_interp_spline


def regrid(
    values: np.ndarray, source: np.ndarray, target: np.ndarray, axis: int, *, periodic: bool = False
) -> np.ndarray:
    """Carry cell averages along one axis from cells with edges ``source`` to ``target``.

    The running integral is interpolated and then differenced, so whole source cells
    keep their averages. Towards fewer cells the interpolation is linear, which is
    average pooling; towards more it is a spline, which is smooth.
    """
    values = np.moveaxis(values, axis, 0).astype(np.float64)
    column = (-1,) + (1,) * (values.ndim - 1)
    widths = np.diff(source).reshape(column)
    mean = (values * widths).sum(0) / widths.sum()
    integral = np.zeros((len(source), *values.shape[1:]))
    integral[1:-1] = np.cumsum((values - mean) * widths, 0)[:-1]
    if len(target) <= len(source) or len(source) < 3:
        spline = make_interp_spline(source, integral, k=1)
    else:
        # The field's odd derivatives vanish at the ends, which keeps it from overshooting.
        flat = [(order, np.zeros(values.shape[1:])) for order in (2, 4)]
        ends = "periodic" if periodic else (flat, flat)
        spline = make_interp_spline(source, integral, k=5, bc_type=ends)
    averages = np.diff(spline(target), axis=0) / np.diff(target).reshape(column)
    return np.moveaxis(averages + mean, 0, axis)


def fill_from_neighbours(fields: np.ndarray, holes: np.ndarray) -> None:
    """Fill the NaN ``holes`` of (count, *grid) fields in place, working inwards.

    Each field is filled from itself alone, so no other time leaks into it. A hole
    that other NaN cells cut off takes the field's mean.
    """
    places = np.array(np.nonzero(holes))
    while places.size:
        total, count = np.zeros((2, places.shape[1]))
        for axis in range(1, fields.ndim):
            for shift in (-1, 1):
                beside = places.copy()
                beside[axis] = np.clip(beside[axis] + shift, 0, fields.shape[axis] - 1)
                neighbours = fields[tuple(beside)]
                total += np.nan_to_num(neighbours)
                count += ~np.isnan(neighbours)
        reached = count > 0
        if not reached.any():
            flat = fields.reshape(len(fields), -1)
            means = np.nansum(flat, 1) / np.maximum((~np.isnan(flat)).sum(1), 1)
            fields[tuple(places)] = means[places[0]]
            return
        fields[tuple(places[:, reached])] = total[reached] / count[reached]
        places = places[:, ~reached]
