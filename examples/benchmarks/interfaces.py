"""Seconds for each call that users make: by size of record, and by kind of record."""

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import h5py
import joblib
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback

from sklearn_bno import (
    BNORegressor,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    forecast_interval,
    make_windows,
)
from sklearn_bno.datasets import load_cylinder


def bno(**options):
    return BNORegressor(**{"max_epochs": 1, "random_state": 0, "verbose": 0} | options)


def calls(frames, shape):
    record = common.noisy_waves(frames, shape)
    X, y = make_windows(record)
    model, file = bno(), io.BytesIO()
    slow = {
        "fit, 1 epoch": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "score": lambda: model.score(X),
    }
    quick = {
        "forecast, 100 steps": lambda: forecast(model, record, 100),
        "8 members, 100 steps": lambda: forecast(model, record, 100, n_members=8),
        "band, 9 steps": lambda: forecast_interval(model, record, 9),
        "make_windows": lambda: make_windows(record),
        "WindowTransformer": lambda: WindowTransformer().fit_transform(record),
        "PoolingTransformer": lambda: PoolingTransformer().fit_transform(record),
        "save": lambda: (file.seek(0), joblib.dump(model, file)),
        "load": lambda: (file.seek(0), joblib.load(file)),
    }
    seconds = [
        *common.best_seconds(*slow.values(), repeats=1),
        *common.best_seconds(*quick.values(), repeats=3),
    ]
    return pd.Series(seconds, [*slow, *quick])


class Stopwatch(Callback):
    """Splits training steps into the network's passes and the optimiser's update."""

    network = optimiser = 0.0

    def on_batch_begin(self, net, **_):
        self.start = time.perf_counter()

    def on_grad_computed(self, net, **_):
        self.middle = time.perf_counter()
        self.network += self.middle - self.start

    def on_batch_end(self, net, training, **_):
        if training:
            self.optimiser += time.perf_counter() - self.middle
        else:
            self.network += time.perf_counter() - self.start


def overhead():
    X, y = make_windows(common.split(common.load("airfoil"))[0], stride=2, horizon=9)
    watch = Stopwatch()
    [whole] = common.best_seconds(
        lambda: bno(max_epochs="auto", callbacks=[watch]).fit(X, y), repeats=1
    )
    shares = {"forward and backward": watch.network / whole, "optimiser": watch.optimiser / whole}
    return [{"seconds": whole, **shares, "all else": 1 - sum(shares.values())}]


def kinds(folder):
    record = common.noisy_waves(400, (32, 64))
    labelled = xr.DataArray(record, {"time": np.arange(400.0)}, ("time", "y", "x"), "u")
    body, holed = record.copy(), record.copy()
    body[:, 10:20, 10:30] = np.nan
    holed[np.random.default_rng(0).random(record.shape) < 0.02] = np.nan
    np.save(folder / "u.npy", record)
    labelled.to_netcdf(folder / "u.nc", engine="h5netcdf")
    with h5py.File(folder / "u.nc") as file:
        records = {
            "bare array": record,
            "DataArray, time last": labelled.transpose("y", "x", "time"),
            "Dataset": labelled.to_dataset(),
            "Dask-backed": labelled.chunk(time=50),
            "memmap": np.load(folder / "u.npy", mmap_mode="r"),
            "h5py": file["u"],
            "big-endian, Fortran order": np.asfortranarray(record, ">f4"),
            "two runs": [record[:200], record[200:]],
            "a body": body,
            "2% drop-outs": holed,
        }
        model = make_pipeline(WindowTransformer(), bno())
        work = [lambda data=data: forecast(model.fit(data), data, 9) for data in records.values()]
        seconds = common.best_seconds(*work, repeats=2)
    return pd.DataFrame({"seconds": seconds, "over bare": seconds / seconds[0]}, list(records))


def with_inputs():
    sweep = load_cylinder().isel(run=[2, 6])
    work = [
        lambda names=names: bno(max_epochs=4).fit(
            make_windows(sweep[["u", "v", *names]], inputs=names)[0]
        )
        for names in ([], ["Re", "omega"])
    ]
    plain, given = common.best_seconds(*work, repeats=2)
    return [{"without s": plain, "with s": given, "ratio": given / plain}]


def searches():
    X, y = make_windows(common.noisy_waves(300, (32, 64)))
    grid = {"rank": [4, 8], "kernel_size": [3], "random_state": [0, 1]}
    runs = [
        GridSearchCV(bno(), grid, cv=TimeSeriesSplit(2), n_jobs=jobs, refit=False)
        for jobs in (1, 2)
    ]
    serial, first = common.best_seconds(*(lambda s=s: s.fit(X, y) for s in runs), repeats=1)
    [again] = common.best_seconds(lambda: runs[1].fit(X, y), repeats=1)
    return [
        {
            "one job s": serial,
            "speed-up, new workers": serial / first,
            "speed-up, warm workers": serial / again,
        }
    ]


def files(folder):
    """Time a pass over a NetCDF file that is too large to be loaded, and some windows of it."""
    record = xr.DataArray(common.noisy_waves(2600, (128, 256)), dims=("time", "y", "x"), name="u")
    record.to_netcdf(folder / "time first")
    record.transpose("y", "x", "time").to_netcdf(folder / "time last")

    def read(name):
        with xr.open_dataarray(folder / name) as lazy:
            np.asarray(WindowTransformer().fit_transform(lazy)[::20])

    names = ["time first", "time last"]
    return [
        dict(
            zip(
                names,
                common.best_seconds(*(lambda n=n: read(n) for n in names), repeats=2),
                strict=True,
            )
        )
    ]


def imports():
    lines = [
        "import sklearn_bno",
        "from sklearn_bno import make_windows",
        "from sklearn_bno import BNORegressor",
        "import torch, skorch, xarray",
    ]
    work = [
        lambda line=line: subprocess.run([sys.executable, "-c", line], check=True) for line in lines
    ]
    return [dict(zip(lines, common.best_seconds(*work, repeats=2), strict=True))]


if __name__ == "__main__":
    parser = common.parser(__doc__, record=False)
    parts = ["calls", "overhead", "kinds", "inputs", "search", "files", "import"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    args = parser.parse_args()
    common.use_threads(args.threads)
    if "calls" in args.parts:
        sizes = [(200, (32, 64)), (2000, (32, 64)), (200, (100, 205))]
        common.show(
            "Seconds", {f"{frames} x {shape}": calls(frames, shape) for frames, shape in sizes}
        )
    if "overhead" in args.parts:
        common.show("Shares of a default fit on the airfoil", overhead())
    if "kinds" in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            common.show("One epoch and a forecast", kinds(Path(folder)))
    if "inputs" in args.parts:
        common.show("A fit with a parameter and a control", with_inputs())
    if "search" in args.parts:
        common.show("A search of 8 fits", searches())
    if "files" in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            common.show("Seconds to read 340 MB", files(Path(folder)))
    if "import" in args.parts:
        common.show("Seconds in a new process", imports())
