"""Save small models of each kind, with their forecasts, for a new format number.

Run it once when ``FORMAT`` changes. The files of earlier formats are never rewritten.
"""

from pathlib import Path

import joblib
import numpy as np
from saved_flows import CASES, CONDITIONS, FLOWS
from sklearn.pipeline import make_pipeline

import sklearn_bno as bno
from sklearn_bno._saved import FORMAT

QUICK = {"max_epochs": 2, "random_state": 0, "device": "cpu", "verbose": 0}


def save(model, path):
    # The steps alone, since scikit-learn warns about a Pipeline from another release.
    joblib.dump([step for _, step in model.steps], path, compress=9)


def save_each_kind(folder):
    record = 300 + 5 * bno.datasets.make_waves(70, shape=(12, 14), noise=0.3, random_state=0)
    record[:, 4:6, 4:6] = np.nan
    record = record.astype(np.float32)
    estimators = {
        "dmd": bno.DMDForecaster(6),
        "global_dmd": bno.DMDForecaster(6, scope="global"),
        "cnn": bno.CNNForecaster(**QUICK),
        "bno": bno.BNORegressor(6, n_layers=2, share_weights=True, **QUICK),
        "paper_bno": bno.BNORegressor(4, architecture="paper", **QUICK),
    }
    results = {"record": record[-10:]}
    for name, estimator in estimators.items():
        steps = bno.PoolingTransformer(2), bno.WindowTransformer(8, horizon=2), estimator
        model = make_pipeline(*steps).fit(record)
        save(model, folder / f"{name}.joblib")
        results[name] = np.stack(
            [bno.forecast(model, record[-10:], 3), *bno.forecast_interval(model, record[-10:], 3)]
        )
    np.savez_compressed(folder / "expected.npz", **results)


def save_rollouts(folder):
    results = {}
    for name, flow in FLOWS.items():
        model = make_pipeline(*flow.steps(), bno.BNORegressor(6, **QUICK | {"max_epochs": 15}))
        model.fit(flow.record())
        save(model, folder / f"{name}.joblib")
        results[f"{name} members"] = flow.members(model)
        for label, case in CASES.items():
            results[f"{name} {label}"] = flow.forecast(model, case)
    np.savez_compressed(folder / "rollouts.npz", **results)


def save_conditions(folder):
    results = {}
    for name, flow in CONDITIONS.items():
        model = make_pipeline(*flow.steps()).fit(flow.train)
        save(model, folder / f"{name}.joblib")
        results[name] = flow.forecast(model)
    np.savez_compressed(folder / "conditions.npz", **results)


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format_{FORMAT}"
    folder.mkdir()
    save_each_kind(folder)
    save_rollouts(folder)
    save_conditions(folder)
