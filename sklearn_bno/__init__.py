"""Forecast flow fields from their snapshots, with the Banach neural operator."""

from importlib.metadata import version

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

__version__ = version("sklearn_bno")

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

# A pickle names a class by its module, and must outlive any private path.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
