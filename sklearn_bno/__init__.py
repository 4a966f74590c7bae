"""Forecast flow fields from their snapshots, with the Banach neural operator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, reports
    from .data import Windows, make_windows
    from .estimators import (
        BNORegressor,
        CNNForecaster,
        DMDForecaster,
        forecast,
        forecast_interval,
        hindcast,
    )
    from .preprocessing import GridInterpolator, PoolingTransformer, WindowTransformer

__all__ = [
    "BNORegressor",
    "CNNForecaster",
    "DMDForecaster",
    "GridInterpolator",
    "PoolingTransformer",
    "WindowTransformer",
    "Windows",
    "datasets",
    "forecast",
    "forecast_interval",
    "hindcast",
    "make_windows",
    "reports",
]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that nobody waits for torch in vain."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in ("datasets", "nn", "reports"):
        return import_module(f".{name}", __name__)
    # Each of these packages imports the ones before it.
    for package in ("data", "preprocessing", "estimators") if name in __all__ else ():
        if hasattr(module := import_module(f".{package}", __name__), name):
            globals()[name] = getattr(module, name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
