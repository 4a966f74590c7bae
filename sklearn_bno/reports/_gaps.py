"""Training against validation loss."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..estimators import unpack


def named(models: Any) -> dict[Any, Any]:
    """Return a dict of models as it is, or one model under its estimator's name."""
    if isinstance(models, Mapping):
        return dict(models)
    return {type(unpack(models)[1]).__name__: models}


def _grid(model: Any) -> str:
    return " x ".join(map(str, unpack(model)[1].grid_))


def search_losses(search: Any, part: str) -> pd.Series:
    """Return a search's mean ``"train"`` or ``"test"`` scores as losses."""
    check_is_fitted(search)
    metric, scoring = "score", search.scoring
    if search.multimetric_:
        metric = search.refit if isinstance(search.refit, str) else next(iter(search.scorer_))
        scoring = scoring[metric] if isinstance(scoring, Mapping) else metric
    column = f"mean_{part}_{metric}"
    if column not in search.cv_results_:
        raise ValueError(
            "This search recorded no training scores. Run it with return_train_score=True, or "
            'report its best model alone: gap_report({"best": search}).'
        )
    best = 1 if scoring in (None, "r2", "explained_variance") else 0
    return best - pd.Series(search.cv_results_[column])


def gap_report(models: Any) -> pd.DataFrame:
    """Tabulate training loss, validation loss and their gap, as the paper's Table 2 does.

    Parameters
    ----------
    models : dict of fitted models, or a fitted search
        A model may be an estimator, a pipeline or a search. A search given alone needs
        ``return_train_score=True``.

    Returns
    -------
    DataFrame
        With ``grid``, ``train_loss``, ``validation_loss`` and ``gap``, their difference.
        For models: a row each, with the mean squared error of z-scores over the horizon,
        measured on the kept weights. Models with ``architecture="paper"`` add the paper's
        own measure, over the whole shifted window, as ``train_window_loss``,
        ``validation_window_loss`` and ``window_gap``. For a search: a row for each
        candidate, with its parameters, and with the negated mean score of its folds (or
        1 - R²) as the loss.

    Examples
    --------
    >>> from sklearn_bno import DMDForecaster, make_windows, reports
    >>> from sklearn_bno.datasets import make_waves
    >>> X, y = make_windows(make_waves(60, shape=(8, 16)))
    >>> list(reports.gap_report({"DMD": DMDForecaster().fit(X, y)}))
    ['grid', 'train_loss', 'validation_loss', 'gap']
    """
    if hasattr(models, "cv_results_"):
        table = pd.DataFrame(models.cv_results_["params"]).rename_axis("candidate")
        table["grid"] = _grid(models) if hasattr(models, "best_estimator_") else None
        table["train_loss"] = search_losses(models, "train")
        table["validation_loss"] = search_losses(models, "test")
    else:
        models = named(models)
        rows = [
            {"grid": _grid(model)} | unpack(model)[1].fitted_.losses for model in models.values()
        ]
        table = pd.DataFrame(rows, pd.Index(list(models), name="model", tupleize_cols=False))
    for kind in ("", "window_"):
        if f"train_{kind}loss" in table:
            gap = table[f"validation_{kind}loss"] - table[f"train_{kind}loss"]
            table.insert(list(table).index(f"validation_{kind}loss") + 1, f"{kind}gap", gap)
    return table
