"""One process of the shared fits that test_distributed.py starts: ``shared_fit.py CASE``."""

import os
import sys

import joblib
import numpy as np
from conftest import measure_roughly
from skorch.callbacks import Callback, EarlyStopping, EpochScoring

from sklearn_bno import BNORegressor, CNNForecaster, _memory, forecast, make_windows
from sklearn_bno.datasets import make_waves
from sklearn_bno.training import _checkpoint, _grid

RANK = int(os.environ.get("RANK", 0))
RECORD = make_waves(600, shape=(6, 8), noise=0.3, random_state=0).astype(np.float32)
# A body, so that the network trains without random noise and a lone fit can match it.
RECORD[:, 2, 3] = np.nan
OPTIONS = {"random_state": 0, "device": "cpu", "verbose": 0, "distributed": True}


class Counted:
    """A record on disk that notes which frames are read."""

    shape, dtype = RECORD.shape, RECORD.dtype

    def __init__(self):
        self.frames = 0

    def __getitem__(self, frames):
        self.frames += len(RECORD[frames])
        return RECORD[frames]


class Dies(Callback):
    """Notes each epoch, and ends the second process in the third if a file asks for that."""

    def on_epoch_begin(self, net, **_):
        with open(f"epochs{RANK}", "a") as file:
            file.write(f"{len(net.history)} ")
        if RANK and len(net.history) == 3 and os.path.exists("die"):
            os.remove("die")
            os.kill(os.getpid(), 9)


def windows(record=RECORD):
    return make_windows(record, length=6)[0]


def results(model):
    members = forecast(model, RECORD, 2, n_members=2, random_state=0)
    return forecast(model, RECORD, 3), members, model.history_.drop(columns="dur")


def several():
    found = {"epochs": results(BNORegressor(max_epochs=2, batch_size=15, **OPTIONS).fit(windows()))}
    # The second process believes that it has no time at all, and neither has a seed.
    clock = _grid.Budget.read_clock
    _grid.Budget.read_clock = (lambda budget: setattr(budget, "seconds", 1e9)) if RANK else clock
    found["timed"] = results(
        BNORegressor(**OPTIONS | {"max_time": 2, "random_state": None}).fit(windows())
    )
    _grid.Budget.read_clock = clock
    stop = [EpochScoring("r2", False, name="r2"), EarlyStopping("r2", 1, 10, "abs", False)]
    found["stopped"] = results(
        CNNForecaster(max_epochs=9, callbacks=stop, **OPTIONS).fit(windows())
    )
    for name, model, record in (
        ("records", CNNForecaster(**OPTIONS), RECORD[RANK::2]),
        ("parameters", CNNForecaster(n_layers=1 + RANK, **OPTIONS), RECORD),
        ("leader", CNNForecaster(periodic=[True] * 3, **OPTIONS), RECORD),
    ):
        try:
            model.fit(windows(record))
        except ValueError as error:
            found[name] = str(error)
    _memory.RESIDENT_BYTES, counted = 1000, Counted()
    X = windows(counted)
    counted.frames = 0
    CNNForecaster(max_epochs=1, batch_size=4, **OPTIONS | {"verbose": 1}).fit(X)
    return found | {"frames": counted.frames}


def resumable():
    _checkpoint._TIME_SHARE = 1
    options = OPTIONS | {"max_epochs": 4, "batch_size": 32}
    fragile = BNORegressor(checkpoint_dir="saved", callbacks=[Dies()], **options)
    # With any callback both processes validate on all rows, so that the losses round alike.
    unbroken = BNORegressor(callbacks=[Callback()], **options)
    return [results(model.fit(windows())) for model in (fragile, unbroken)]


if __name__ == "__main__":
    measure_roughly()
    joblib.dump(globals()[sys.argv[1]](), f"result{RANK}")
