"""Forecast flow fields from their snapshots, with the Banach neural operator."""

from importlib.metadata import version

from . import datasets, reports
from .estimators._dmd import DMDForecaster
from .estimators._forecast import forecast, forecast_interval
from .estimators._neural import BNORegressor, CNNForecaster
from .preprocessing._interpolator import GridInterpolator
from .preprocessing._pooling import PoolingTransformer
from .preprocessing._window_transformer import WindowTransformer
from .preprocessing._windows import Windows, make_windows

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
    "make_windows",
    "reports",
]

# A pickle names a class by its module, and must outlive any private path.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
