"""The saved form."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
import xarray as xr
from conftest import QUICK, noisy_waves
from saved_flows import CASES, CONDITIONS, FLOWS
from sklearn.pipeline import make_pipeline
from skorch.callbacks import EarlyStopping

import sklearn_bno
from sklearn_bno import (
    BNORegressor,
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    forecast_interval,
    make_windows,
    reports,
)
from sklearn_bno._saved import FORMAT

SAVED = Path(__file__).parent / "saved"
FORMATS = range(1, FORMAT + 1)


@pytest.mark.parametrize("name", ["dmd", "global_dmd", "cnn", "bno", "paper_bno"])
@pytest.mark.parametrize("number", FORMATS)
def test_models_of_every_format_open_whole(number, name):
    model = make_pipeline(*joblib.load(SAVED / f"format_{number}" / f"{name}.joblib"))
    with np.load(SAVED / f"format_{number}" / "expected.npz") as expected:
        record = expected["record"]
        results = [forecast(model, record, 3), *forecast_interval(model, record, 3)]
        np.testing.assert_allclose(results, expected[name], atol=2e-3)
    assert reports.gap_report({name: model})["gap"].notna().all()


@pytest.mark.parametrize("name", FLOWS)
@pytest.mark.parametrize("number", FORMATS)
def test_long_forecasts_on_every_grid_are_as_they_were_saved(number, name):
    model = make_pipeline(*joblib.load(SAVED / f"format_{number}" / f"{name}.joblib"))
    with np.load(SAVED / f"format_{number}" / "rollouts.npz") as expected:
        for label, case in CASES.items():
            future = FLOWS[name].forecast(model, case)
            if (number, name) == (1, "mesh"):
                # Format 1 forecasts lacked the detail that the grid drops from the last frame.
                grid, last = FLOWS[name].on_grid_of(model, case)[0], FLOWS[name].record(case)[-1:]
                future -= last - grid.inverse_transform(grid.transform(last))
            np.testing.assert_allclose(future, expected[f"{name} {label}"], atol=3e-4)


@pytest.mark.parametrize("name", CONDITIONS)
@pytest.mark.parametrize("number", FORMATS[1:])
def test_inputs_cycles_trends_and_spares_are_as_they_were_saved(number, name):
    model = make_pipeline(*joblib.load(SAVED / f"format_{number}" / f"{name}.joblib"))
    with np.load(SAVED / f"format_{number}" / "conditions.npz") as expected:
        np.testing.assert_allclose(CONDITIONS[name].forecast(model), expected[name], atol=1e-3)


def test_a_pickle_holds_only_public_names_and_plain_values(estimator, airfoil):
    if "device" in estimator.get_params():
        estimator.set_params(device=torch.device("cpu"), callbacks=[EarlyStopping()])
    steps = [PoolingTransformer(8), WindowTransformer(6), estimator]
    make_pipeline(*steps).fit(airfoil[:50])
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(steps))).load()
    ours = {(module, name) for module, name in names if not module.startswith("numpy")}
    assert ours == {("sklearn_bno", type(step).__name__) for step in steps}
    assert {name for _, name in ours} <= set(sklearn_bno.__all__)


def test_a_pickle_does_not_grow_with_the_record():
    models = (DMDForecaster().fit(*make_windows(noisy_waves(n))) for n in (500, 5000))
    short, long = (len(pickle.dumps(model)) for model in models)
    assert long < 1.01 * short


def test_a_pipeline_loads_in_a_new_process(airfoil, tmp_path):
    record = 1e5 + 40 * airfoil[:80]
    model = make_pipeline(
        PoolingTransformer(4), WindowTransformer(8, stride=2), BNORegressor(**QUICK)
    )
    joblib.dump((model.fit(record), record), tmp_path / "model")
    code = "import joblib as j, sklearn_bno as b; j.dump(b.forecast(*j.load('model'), 3), 'out')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    xr.testing.assert_allclose(
        joblib.load(tmp_path / "out"), forecast(model, record, 3), atol=0.05, rtol=0
    )


def test_a_loaded_model_keeps_its_history_and_trains_on():
    X, y = make_windows(noisy_waves(), length=6)
    model = BNORegressor(warm_start=True, **QUICK).fit(X, y)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.history_.equals(model.history_)
    np.testing.assert_array_equal(loaded.fit(X, y).predict(X), model.fit(X, y).predict(X))


def test_a_warm_start_goes_on_from_the_saved_settings():
    model = make_pipeline(*joblib.load(SAVED / "format_1" / "four_levels.joblib"))
    settings = model[-1].fitted_.plain()["settings"]
    model[-1].set_params(warm_start=True, max_epochs=1)
    model.fit(FLOWS["four_levels"].record())
    assert model[-1].fitted_.plain()["settings"] == settings
    assert len(model[-1].history_) == 16


def test_a_later_format_is_refused():
    state = DMDForecaster().__getstate__() | {"format": FORMAT + 1}
    with pytest.raises(ValueError, match="Upgrade sklearn_bno"):
        DMDForecaster().__setstate__(state)


def test_a_model_of_format_1_says_that_members_need_a_new_fit():
    model = make_pipeline(*joblib.load(SAVED / "format_1" / "four_levels.joblib"))
    model, record = pickle.loads(pickle.dumps(model)), FLOWS["four_levels"].record()
    assert np.ptp(forecast_interval(model, record, 2), 0).min() > 0
    with pytest.raises(ValueError, match="Members need a new fit"):
        forecast(model, record, 2, n_members=2)
    with pytest.raises(ValueError, match="need a new fit"):
        forecast_interval(model, record, 30)


@pytest.mark.parametrize("name", FLOWS)
@pytest.mark.parametrize("number", FORMATS[1:])
def test_members_are_as_they_were_saved(number, name):
    model = make_pipeline(*joblib.load(SAVED / f"format_{number}" / f"{name}.joblib"))
    with np.load(SAVED / f"format_{number}" / "rollouts.npz") as expected:
        np.testing.assert_allclose(
            FLOWS[name].members(model), expected[f"{name} members"], atol=2e-3
        )
