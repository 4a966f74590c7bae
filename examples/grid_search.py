"""Tune rank, layers and kernel; report each candidate's gap; save and load the best."""

import joblib
import numpy as np
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_bno import BNORegressor, PoolingTransformer, forecast, make_windows, reports
from sklearn_bno.datasets import load_airfoil

# A coarse copy and one epoch keep 17 fits short. Raise both for a real study.
flow = PoolingTransformer(4).fit_transform(load_airfoil()[:300])
X, y = make_windows(flow, length=20, stride=2, horizon=1)

search = GridSearchCV(
    BNORegressor(max_epochs=1, random_state=0),
    {"rank": [6, 12], "n_layers": [1, 2], "kernel_size": [3, 5]},
    cv=TimeSeriesSplit(2),
    scoring="neg_mean_squared_error",
    return_train_score=True,
    error_score="raise",
    n_jobs=2,
).fit(X, y)
print(reports.gap_report(search).sort_values("validation_loss").round(3).to_string())
print("Best:", search.best_params_)

joblib.dump(search.best_estimator_, "best_bno.joblib")
loaded = joblib.load("best_bno.joblib")
np.testing.assert_array_equal(forecast(loaded, flow, 9), forecast(search, flow, 9))
print("The model in best_bno.joblib forecasts the same as the one that was saved.")
