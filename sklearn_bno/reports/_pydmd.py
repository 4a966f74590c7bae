"""The cross-check of the in-graph DMD against PyDMD."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._params import check_params, integer
from .._progress import progress
from ..data import as_windows
from ..nn import Koopman

# The Gram matrix resolves singular values down to about this share of the largest.
_RESOLVED = 1e-7


def compare_with_pydmd(X: Any, *, rank: int = 12) -> pd.DataFrame:
    """Forecast the next frame of each window by the in-graph DMD and by PyDMD.

    Both run the paper's DMD in float64: exact modes, one delay, amplitudes from the
    first frame and no bound on growth.

    Parameters
    ----------
    X : Windows or array-like of shape (rows, length, *grid)
        The windows.
    rank : int, default=12
        The most modes. Both sides get fewer where a window's singular values fall below
        1e-7 of the largest, since PyDMD would fit the rounding error.

    Returns
    -------
    DataFrame
        A row for each window, with the ``rank`` used and the ``relative_difference``:
        the norm of the difference over that of PyDMD's forecast.

    Examples
    --------
    >>> from sklearn_bno import make_windows, reports
    >>> from sklearn_bno.datasets import load_airfoil
    >>> X, _ = make_windows(load_airfoil(), stride=2, step=400)
    >>> bool(reports.compare_with_pydmd(X, rank=12)["relative_difference"].max() < 1e-8)
    True
    """
    from pydmd import DMD  # It imports matplotlib, which nothing else needs at start-up.

    check_params("compare_with_pydmd", {"rank": [integer()]}, rank=rank)
    windows = as_windows(X)
    if windows.length < 2:
        raise ValueError("DMD needs windows of 2 or more frames. Give a longer length.")
    rows = []
    for numbers in progress(list(windows.frames()), "Comparing"):
        frames = windows.record.filled(numbers).reshape(len(numbers), -1).astype(np.float64)
        # A built-in int, since PyDMD ignores an svd_rank that is a NumPy integer.
        kept = int(min(rank, np.linalg.matrix_rank(frames[:-1], rtol=_RESOLVED)))
        difference = 0.0
        if kept:
            koopman = Koopman(kept, delays=1, anchor="first", max_growth=None)
            ours = koopman(torch.from_numpy(frames)[None])[0, 0].numpy()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Input data condition number")
                dmd = DMD(svd_rank=kept, exact=True).fit(frames.T)
            theirs = (dmd.modes @ (dmd.eigs ** len(frames) * dmd.amplitudes)).real
            difference = float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1.0))
        rows.append({"rank": kept, "relative_difference": difference})
    return pd.DataFrame(rows).rename_axis("window")
