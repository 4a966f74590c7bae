"""The estimators, their saved form and their rollouts."""

from ._dmd import DMDForecaster
from ._fitted import Fitted, gather
from ._forecast import forecast, forecast_interval
from ._hindcast import hindcast
from ._members import Ensemble
from ._neural import BNORegressor, CNNForecaster
from ._request import Request, map_requests
from ._steps import unpack
