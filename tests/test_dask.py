"""Stock searches on a two-worker Dask cluster, on loopback."""

import os
from itertools import chain

import joblib
import numpy as np
import pytest
from conftest import QUICK, noisy_waves
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_bno import BNORegressor, make_windows

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
X, _ = make_windows(noisy_waves(420, (4, 8)), length=8)
SPLITS = list(TimeSeriesSplit(2).split(X))


def scores(scoring=None, **options):
    model, grid = BNORegressor(batch_size=64, **QUICK), {"rank": [2, 4, 6], "random_state": [0, 1]}
    search = GridSearchCV(
        model, grid, cv=SPLITS, scoring=scoring, refit=False, error_score="raise", **options
    )
    return search.fit(X).cv_results_["mean_test_score"]


@pytest.fixture(scope="module")
def expected():
    return scores()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        # Otherwise Dask soon drops all but one copy of what was scattered.
        client.amm.stop()
        yield client


def test_same_scores_and_one_copy_of_the_record_for_each_worker(client, expected, tmp_path):
    def noting_copies(model, windows, y=None):
        # The mark stays on a record for as long as a worker keeps that copy.
        mark = vars(windows.record).setdefault("mark", os.urandom(8).hex())
        (tmp_path / f"{os.getpid()}-{mark}").touch()
        return model.score(windows)

    with joblib.parallel_config("dask"):
        np.testing.assert_allclose(scores(noting_copies, n_jobs=-1), expected, atol=1e-5)
    workers = [path.name.split("-")[0] for path in tmp_path.iterdir()]
    assert len(workers) == len(set(workers))


def test_a_search_outlives_a_killed_worker(client, expected, tmp_path):
    def dying_once(model, windows, y=None):
        if model.rank == 4 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return model.score(windows)

    with joblib.parallel_config("dask", scatter=[X, *chain(*SPLITS)]):
        np.testing.assert_allclose(scores(dying_once, n_jobs=-1), expected, atol=1e-5)
    assert (tmp_path / "died").exists()
