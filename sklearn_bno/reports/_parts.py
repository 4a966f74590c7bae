"""A BNO forecast taken apart."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._params import check_params, integer
from ..data import Windows
from ..estimators import Request, gather, map_requests
from ..nn import GridBNO
from ..training import own_settings


class ForecastParts(NamedTuple):
    """The two fields that sum to a forecast, and a table of how they were weighed."""

    koopman: Any
    corrector: Any
    trust: pd.DataFrame


def forecast_parts(model: Any, X: Any, n_steps: int, *, inputs: Any = None) -> Any:
    """Split a BNO's forecast into its Koopman part and its corrector part.

    Parameters
    ----------
    model : BNORegressor, Pipeline or search
        Fitted, with ``architecture="grid"``.
    X : snapshots, list of snapshots, Windows or array of shape (rows, length, *frame)
        What to continue, as in :func:`sklearn_bno.forecast`.
    n_steps : int
        The number of frames.
    inputs : mapping, Dataset or DataFrame, default=None
        As in :func:`sklearn_bno.forecast`.

    Returns
    -------
    koopman : ndarray or labelled array
        What the window's own DMD forecasts, shaped like the forecast.
    corrector : ndarray or labelled array
        What the network adds to that; the two sum to the forecast.
    trust : DataFrame
        Indexed by ``window`` and ``lead``. ``window_dmd``, ``global_dmd`` and
        ``network`` are the weights of the three branches, and sum to 1. ``backtest`` is
        DMD's error on the window's last frame over that of persistence.

    Notes
    -----
    The three come as a named tuple, and a list of runs gives a list of them.
    """
    check_params("forecast_parts", {"n_steps": [integer()]}, n_steps=n_steps)

    def split(request: Request, windows: Windows) -> ForecastParts:
        fitted, steps = request.fitted, int(n_steps)
        module = fitted.module
        if not isinstance(module, GridBNO):
            raise ValueError(
                'Only a BNORegressor with architecture="grid" has parts that add up. The paper\'s '
                "network joins its branches before a ReLU."
            )
        feed, backtests, parts = fitted.feed(windows), np.empty(len(windows)), []
        weights = np.empty((len(windows), steps, 3))
        with own_settings(feed.device):
            for rows, batch in feed.batches(windows.frames(), steps):
                future = module.eval()(batch, steps, lambda *given: module.window_dmd(*given)[0])
                parts.append((rows, feed.to_array(future)))
                anomalies = module.traits.anomalies(batch, steps)[0]
                backtest = module.window_dmd(anomalies, 1)[1]
                backtests[rows] = backtest.cpu().numpy()
                weights[rows] = module.weights(anomalies, backtest, steps).cpu().numpy()
        whole = request.finish(windows, fitted.forecast(windows, steps))
        koopman = request.finish(windows, gather(windows, steps, parts))
        levels = [range(len(windows)), range(1, steps + 1)]
        index = pd.MultiIndex.from_product(levels, names=["window", "lead"])
        trust = pd.DataFrame(weights.reshape(-1, 3), index, ["window_dmd", "global_dmd", "network"])
        return ForecastParts(
            koopman, whole - koopman, trust.assign(backtest=backtests.repeat(steps))
        )

    return map_requests(model, X, int(n_steps), inputs, split)
