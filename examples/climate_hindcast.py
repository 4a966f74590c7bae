"""Hindcast the last ten years of a monthly record, and compare with the climatology.

Usage: climate_hindcast.py [FILE.nc VARIABLE]. Without a file it makes up a sea temperature with
seasons, an irregular oscillation and a trend.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline

from sklearn_bno import BNORegressor, WindowTransformer, hindcast, reports


def made_up_sea(months=480):
    rng, lat, lon = np.random.default_rng(0), np.arange(-55.0, 60, 10), np.arange(120.0, 280, 10)
    t, y = np.arange(months)[:, None, None], lat[:, None]
    swing = lfilter(
        [0.2], [1, -0.95 * np.exp(2j * np.pi / 45)], rng.normal(size=(months, 2)) @ [1, 1j]
    )
    oscillation = (swing[:, None, None] * np.exp(1j * lon / 50)).real * np.exp(-((y / 25) ** 2))
    weather = gaussian_filter(rng.normal(size=oscillation.shape), 1)
    climate = 28 - y**2 / 150 - y / 15 * np.cos(2 * np.pi * t / 12) + 0.002 * t
    coords = {"time": pd.date_range("1985", periods=months, freq="MS"), "lat": lat, "lon": lon}
    return xr.DataArray(climate + 2 * oscillation + weather, coords, name="sst")


record = xr.load_dataset(sys.argv[1])[sys.argv[2]] if sys.argv[1:] else made_up_sea()
train = record.isel(time=slice(-120))
model = make_pipeline(WindowTransformer(20), BNORegressor(random_state=0)).fit(train)

report = reports.error_report(
    {"BNO": model}, record.isel(time=slice(-140, None)), n_steps=12, train=train, n_windows=None
)
print(report.xs(0, level="channel").unstack("model").round(2).to_string())

past = hindcast(model, record, 12, start=-121, step=12).isel(init=slice(-1))
cell = {dim: record.sizes[dim] // 2 for dim in record.dims if dim != "time"}
figure, (series, skill) = plt.subplots(
    1, 2, figsize=(11, 3.2), width_ratios=[2, 1], layout="constrained"
)
series.plot(record.time[-132:], record.isel(cell)[-132:], "k", label="truth")
lines = series.plot(past.valid_time.T, past.isel(cell).T, "C1")
lines[0].set_label("a hindcast from each year's end")
series.set(ylabel=record.name, title="At the middle cell")
series.legend()
reports.plot_errors(report, metric="correlation", ax=skill).set(ylabel="anomaly correlation")
figure.savefig("climate_hindcast.png", dpi=90)
print("Saved climate_hindcast.png")
