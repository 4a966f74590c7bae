"""The steps of a fitted pipeline or search, and whether they can be undone."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from ._base import BaseForecaster


def unpack(model: Any) -> tuple[list[Any], BaseForecaster]:
    """Return the transformers and the estimator of a fitted model, however it is nested."""

    def flatten(step: Any) -> list[Any]:
        if hasattr(step, "param_grid") or hasattr(step, "param_distributions"):
            check_is_fitted(step)
            if not hasattr(step, "best_estimator_"):
                raise ValueError("This search kept no model. Run it with refit=True.")
            return flatten(step.best_estimator_)
        if isinstance(step, Pipeline):
            return [part for _, inner in step.steps for part in flatten(inner)]
        return [] if step in (None, "passthrough") else [step]

    *transformers, estimator = flatten(model)
    if not isinstance(estimator, BaseForecaster):
        raise TypeError(
            "Expected a DMDForecaster, CNNForecaster or BNORegressor, or a pipeline or search "
            f"that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return transformers, estimator


def guarded(step: Any, function: Callable[[Any], Any], values: Any) -> Any:
    """Call a function on the way back through a step, and blame that if it fails."""
    try:
        return function(values)
    except ValueError as error:
        raise ValueError(
            f"{type(step).__name__} could not be inverted on the forecast. Put it after any "
            "pooling and before the WindowTransformer, and forecast from snapshots."
        ) from error


def require_inverse(step: Any) -> None:
    """Raise unless a step can be inverted."""
    # A FunctionTransformer's default inverse is the identity, whatever its function.
    pretends = isinstance(step, FunctionTransformer) and step.func and not step.inverse_func
    if pretends or not hasattr(step, "inverse_transform"):
        raise ValueError(
            f"The pipeline step {type(step).__name__} has no inverse_transform, so a forecast "
            "cannot be put in the units of X. Give it one, or apply it before the pipeline."
        )
