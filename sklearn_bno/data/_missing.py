"""Values that are not there: fill values, lost frames and drop-outs."""

import re

import numpy as np

# A value is taken for a marker of missing data if it lies this many ranges beyond all others.
_APART = 3
_MARKERS = (9.969209968386869e36, 32767, 32768, 65535, 2147483647, 2147483648, 3.4028235e38)
#: The share of frames that a cell may be missing from, and still be relied on.
UNRELIABLE = 0.05


def _is_marker(value: float) -> bool:
    """Return whether a number is one that programs write for a missing value."""
    nines = re.fullmatch(r"9\.9{2,}0*e\+(0[2-9]|[1-3]\d)|1\.0*e\+(09|[1-3]\d)", f"{abs(value):.5e}")
    return bool(nines) or bool(np.isclose(abs(value), _MARKERS, rtol=1e-7, atol=0).any())


def check_values(values: np.ndarray, first_frame: int = 0) -> bool:
    """Refuse infinities and undecoded fill values; return whether anything is NaN.

    ``values`` are (frames, channels, *grid).
    """
    holed = False
    for channel in np.moveaxis(values, 1, 0):
        ends = channel.min(), channel.max()
        if np.isnan(ends[0]):
            holed, ends = True, (np.fmin.reduce(channel, None), np.fmax.reduce(channel, None))
        for end in ends:
            if np.isinf(end):
                raise ValueError(
                    f"Frame {first_frame + np.argwhere(channel == end)[0, 0]} contains infinity. "
                    "Cut the record before it diverges, or mark bad values as NaN."
                )
            if not (abs(end) > 900 and _is_marker(end)):
                continue
            rest = channel[(channel != end) & ~np.isnan(channel)].astype(np.float64)
            if (
                np.abs(rest - end).min() > _APART * np.ptp(rest) > 0
                if rest.size
                else abs(end) > 1e19
            ):
                raise ValueError(
                    f"Frame {first_frame + np.argwhere(channel == end)[0, 0]} holds {end:g}, which "
                    "is far from the other values and looks like a fill value that was not "
                    f"decoded. Mark it as NaN, for example with np.where(u == {end!s}, np.nan, u)."
                )
    return holed
