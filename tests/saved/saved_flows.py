"""The flows that the saved models were fitted on. Changing one invalidates every fixture."""

from typing import NamedTuple

import numpy as np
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
