"""Tune rank, layers and kernel; show what each is worth beside the seed; save and load the best."""

import joblib
import numpy as np
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_bno import BNORegressor, PoolingTransformer, forecast, make_windows, reports
from sklearn_bno.datasets import load_airfoil

# A coarse copy and two epochs keep 33 fits short. Raise both for a real study.
flow = PoolingTransformer(4).fit_transform(load_airfoil()[:600])
X, y = make_windows(flow, length=20, stride=2, horizon=2)

grid = {"rank": [4, 64], "n_layers": [1, 3], "kernel_size": [1, 3], "random_state": [0, 1]}
search = GridSearchCV(
    BNORegressor(max_epochs=2, verbose=0),
    grid,
    cv=TimeSeriesSplit(2, test_size=100),
    scoring="neg_mean_squared_error",
    return_train_score=True,
    error_score="raise",
    n_jobs=2,
).fit(X, y)
table = reports.gap_report(search)
print(table.sort_values("validation_loss").round(3).to_string())
print("\nMean validation loss for each value:")
for name in grid:
    print(f"{name:>14}", table.groupby(name)["validation_loss"].mean().round(3).to_dict())

reports.plot_search(search, "rank", "kernel_size").figure.savefig("grid_search.png", dpi=70)

joblib.dump(search.best_estimator_, "best_bno.joblib")
loaded = joblib.load("best_bno.joblib")
np.testing.assert_array_equal(forecast(loaded, flow, 9), forecast(search, flow, 9))
print("The model in best_bno.joblib forecasts the same as the one that was saved.")
