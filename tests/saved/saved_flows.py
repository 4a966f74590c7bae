"""The flows that the saved models were fitted on. Changing one invalidates every fixture."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.pipeline import make_pipeline

import sklearn_bno as bno

STEPS = 30


class Case(NamedTuple):
    fineness: float = 1
    calm: bool = False
    strength: float = 1


# A calm flow is left partly to the window's DMD, and a strong one meets the rollout's bounds.
CASES = {
    "fitted": Case(),
    "finer": Case(2),
    "coarser": Case(0.5),
    "calm": Case(2, calm=True),
    "strong": Case(strength=3),
}


def wavering(y, x, case):
    """Return waves whose speeds wander, so that each of the BNO's branches has some use."""
    t, field = np.arange(90.0).reshape(-1, *[1] * np.ndim(x)), 0.0
    for k in (1, 4, 13) if case.calm else range(1, 8):
        wander = 0.04 * np.cumsum(np.sin(k * t**2), 0) + np.sin(k * t**2 / 3e3) * (not case.calm)
        phase = (0.2 + 0.1 * k) * t + wander * (0.3 if case.calm else 1)
        field += np.cos(2 * np.pi * ((k % 3) * y + k * x) - phase) / k
    return case.strength * field


def centres(shape, fineness):
    return [(np.arange(size * fineness) + 0.5) / (size * fineness) for size in shape]


def as_array(future):
    return np.asarray(future.to_dataarray() if isinstance(future, xr.Dataset) else future, "f4")


class Gridded:
    def __init__(self, shape, share):
        self.shape, self.share = shape, share

    def steps(self):
        return [bno.WindowTransformer(12)]

    def record(self, case=CASES["fitted"]):
        y, x = centres(self.shape, case.fineness)
        return wavering(*np.meshgrid(self.share * y, self.share * x, indexing="ij"), case)

    def forecast(self, model, case):
        return as_array(bno.forecast(model, self.record(case), STEPS))

    def members(self, model):
        return as_array(bno.forecast(model, self.record(), 12, n_members=2, random_state=0))


class Labelled(Gridded):
    def record(self, case=CASES["fitted"]):
        u, (y, x) = super().record(case), centres(self.shape, case.fineness)
        dims = ("time", "y", "x")
        fields = {"u": (dims, u, {"units": "m/s"}), "p": (dims, 10 + 2 * u[..., ::-1])}
        return xr.Dataset(fields, {"time": 0.5 * np.arange(len(u)), "y": y, "x": x})


class Meshed(Gridded):
    points = np.arange(1, 201)[:, None] * [0.7548776662, 0.5698402910] % 1

    def steps(self, fineness=1):
        shape = [int(size * fineness) for size in self.shape]
        return [bno.GridInterpolator(self.points, shape=shape), *super().steps()]

    def record(self, case=CASES["fitted"]):
        return wavering(*(self.share * self.points.T), case)

    def on_grid_of(self, model, case):
        if case.fineness == 1:
            return model
        return make_pipeline(self.steps(case.fineness)[0].fit(), model[1:])

    def forecast(self, model, case):
        return super().forecast(self.on_grid_of(model, case), case)


FLOWS = {
    "four_levels": Gridded((6, 68), 0.7),
    "periodic": Gridded((12, 32), 1),
    "labelled": Labelled((6, 8), 0.3),
    "mesh": Meshed((8, 10), 0.3),
}


class Conditioned(NamedTuple):
    """A record whose model uses more than its weights: inputs, cycles, a trend or spares."""

    record: xr.Dataset
    inputs: list[str]
    estimator: object

    @property
    def train(self):
        return self.record.isel(time=slice(-STEPS))

    def steps(self):
        return [bno.WindowTransformer(9, inputs=self.inputs), self.estimator]

    def forecast(self, model):
        given = self.record[self.inputs] if self.inputs else None
        bands = bno.forecast_interval(model, self.train, 3, inputs=given)
        parts = bno.forecast(model, self.train, STEPS, inputs=given), *bands
        return np.concatenate([part.u for part in parts])


def monthly(trend):
    t = np.arange(260.0)[:, None, None]
    shape, push = np.cos(np.arange(24.0)).reshape(4, 6), np.sin(0.7 * t**2)
    u = np.sin(t**2 * (1 + shape)) + (2 * np.cos(np.pi * t / 6) + trend * t + push) * shape
    dims = ("time", "y", "x")
    fields = {
        "u": (dims, u.clip(-3)),
        "push": ("time", push.ravel()),
        "heat": (dims, push**2 * shape),
    }
    return xr.Dataset(fields, {"time": pd.date_range("2000", periods=260, freq="MS")})


OPTIONS = {"random_state": 0, "device": "cpu", "verbose": 0}
CONDITIONS = {
    "driven": Conditioned(monthly(0), ["push", "heat"], bno.BNORegressor(max_epochs=4, **OPTIONS)),
    "seasons": Conditioned(monthly(0.02)[["u"]], [], bno.BNORegressor(**OPTIONS)),
}
