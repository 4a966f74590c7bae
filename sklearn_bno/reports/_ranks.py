"""Where the truth falls among the members."""

from typing import Any

import numpy as np
import pandas as pd

from .._params import NONE, RANDOM_STATE, check_params, integer
from ..estimators import Ensemble
from ._comparison import Comparison, product_index

_RULES = {
    "n_steps": [integer()],
    "n_windows": [integer(), NONE],
    "n_members": [integer(2)],
    "random_state": RANDOM_STATE,
}


def rank_histogram(
    models: Any,
    X: Any,
    *,
    n_steps: int = 9,
    n_windows: int | None = 32,
    n_members: int = 8,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Tabulate how often the truth has each rank among the members.

    Honest members give every rank the same share. Heavy ends mean that the members spread too
    little, a hump that they spread too much, and a slope that they are biased.

    Parameters
    ----------
    models : dict of fitted models, or one
        As in :func:`error_report`.
    X : snapshots or Windows
        The record to forecast within; use a part that no model was fitted on.
    n_steps : int, default=9
        The last lead.
    n_windows : int or None, default=32
        The number of evenly spaced windows to forecast from. None takes all.
    n_members : int, default=8
        The members of each forecast.
    random_state : int, RandomState or None, default=0
        Seeds the members.

    Returns
    -------
    DataFrame
        Indexed by ``model``, ``channel`` and ``lead``. Column ``k`` is the share of true values
        that have ``k`` members below them. A value that equals some members is shared among
        their ranks. Cells count by their size.
    """
    sizes = {"n_steps": n_steps, "n_windows": n_windows, "n_members": n_members}
    check_params("rank_histogram", _RULES, random_state=random_state, **sizes)
    comparison = Comparison(models, X, n_steps, None, n_windows)
    counts = np.zeros((len(comparison.models), n_members + 1, n_steps, len(comparison.channels)))
    for truth, ensembles in comparison.members(Ensemble(n_members, random_state)):
        for total, members in zip(counts, ensembles, strict=True):
            below, level = ((compare(members, truth)).sum(0) for compare in (np.less, np.equal))
            known = ~np.isnan(truth + members[0])
            for rank in range(n_members + 1):
                shares = ((below <= rank) & (rank <= below + level)) / (level + 1)
                total[rank] += comparison.total(shares, known)
    with np.errstate(invalid="ignore"):
        shares = (counts / counts.sum(1, keepdims=True)).transpose(0, 3, 2, 1)
    index = product_index(
        model=comparison.models, channel=comparison.channels, lead=range(1, n_steps + 1)
    )
    return pd.DataFrame(shares.reshape(len(index), -1), index).rename_axis(columns="rank")
