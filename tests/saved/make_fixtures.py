"""Save a small model of each kind, with its forecasts, for a new format number.

Run it once when ``FORMAT`` changes. The files of earlier formats are never rewritten.
"""

from pathlib import Path

import joblib
import numpy as np
from sklearn.pipeline import make_pipeline

import sklearn_bno as bno
from sklearn_bno._saved import FORMAT

folder = Path(__file__).parent / f"format_{FORMAT}"
folder.mkdir()
record = 300 + 5 * bno.datasets.make_waves(70, shape=(12, 14), noise=0.3, random_state=0)
record[:, 4:6, 4:6] = np.nan
record = record.astype(np.float32)
quick = {"max_epochs": 2, "random_state": 0, "device": "cpu"}
estimators = {
    "dmd": bno.DMDForecaster(6),
    "global_dmd": bno.DMDForecaster(6, scope="global"),
    "cnn": bno.CNNForecaster(**quick),
    "bno": bno.BNORegressor(6, n_layers=2, share_weights=True, **quick),
    "paper_bno": bno.BNORegressor(4, architecture="paper", **quick),
}
results = {"record": record[-10:]}
for name, estimator in estimators.items():
    model = make_pipeline(bno.PoolingTransformer(2), bno.WindowTransformer(8, horizon=2), estimator)
    model.fit(record)
    # The steps alone, since scikit-learn warns about a Pipeline from another release.
    joblib.dump([step for _, step in model.steps], folder / f"{name}.joblib", compress=9)
    results[name] = np.stack(
        [bno.forecast(model, record[-10:], 3), *bno.forecast_interval(model, record[-10:], 3)]
    )
np.savez_compressed(folder / "expected.npz", **results)
