import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import settings
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from sklearn_bno import BNORegressor, CNNForecaster, DMDForecaster, WindowTransformer
from sklearn_bno.datasets import load_airfoil, make_waves
from sklearn_bno.training import _train
from sklearn_bno.training._effort import Effort

matplotlib.use("Agg")
torch.set_num_threads(1)
threadpool_limits(1)
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

QUICK = {"max_epochs": 1, "random_state": 0, "verbose": 0, "device": "cpu"}
ESTIMATORS = {
    "dmd": DMDForecaster,
    "global": lambda: DMDForecaster(scope="global"),
    "cnn": lambda: CNNForecaster(**QUICK),
    "bno": lambda: BNORegressor(**QUICK),
    "paper": lambda: BNORegressor(architecture="paper", **QUICK),
}


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def noisy_waves(n_snapshots=50, shape=(6, 8), noise=0.05):
    return make_waves(n_snapshots, shape=shape, noise=noise, random_state=0)


def red_noise(n_snapshots, shape=(4, 6), memory=0.8):
    """Smooth fields of unit variance that keep ``memory`` of themselves in each step."""
    kicks = np.random.default_rng(0).normal(size=(n_snapshots + 50, *shape))
    kicks = gaussian_filter(kicks, (0, *[0.7] * len(shape)), mode="wrap")
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], kicks / kicks.std(), axis=0)[50:]


def nrmse(future, truth, record):
    return rms(np.asarray(future) - np.asarray(truth)) / rms(np.nanstd(np.asarray(record), 0))


def fitted(estimator, record, length=12, *steps, **options):
    windows = WindowTransformer(length, **options)
    return make_pipeline(*steps, windows, clone(estimator)).fit(record)


def measure_roughly(assign=setattr):
    """Blend and calibrate on a few rows, for tests of plumbing. That is most of a short fit."""
    assign(_train, "FULL", Effort(blend=4, errors=8, losses=4, short=1, long=0))
    assign(_train, "_BAND_VALUES", 0)


@pytest.fixture
def rough_measures(monkeypatch):
    measure_roughly(monkeypatch.setattr)


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return ESTIMATORS[request.param]()


@pytest.fixture(scope="session")
def airfoil():
    return load_airfoil()
