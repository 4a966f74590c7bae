"""The study's data and models. Whatever is finished is saved, so that a stop loses little."""

import time
from pathlib import Path
from typing import NamedTuple

import joblib

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    PoolingTransformer,
    make_windows,
    reports,
)

LENGTH, STRIDE, WINDOWS, LEADS = 20, 2, 500, 9
VALIDATION_SHARE = 0.3
GRIDS = range(3)
COARSE, FINE = GRIDS[0], GRIDS[-1]


class Plan(NamedTuple):
    """How much to compute. Each tuple has an entry for the coarse, middle and fine grid."""

    pools: tuple[int, int, int]
    paper_epochs: tuple[int, int, int]  # of 35 steps each
    deep_epochs: int  # for the paper architecture with more than two layers
    grid_epochs: int | str
    test_windows: tuple[int, int, int]


class Model(NamedTuple):
    """One of the study's models. "BNO to CNN" is a CNN with a trained BNO's weights."""

    architecture: str
    kind: str
    grid: int
    layers: int = 1

    @property
    def label(self):
        return self.kind if self.layers == 1 else f"{self.kind}, {self.layers} layers"


def frames_of(n_windows):
    """Return how many snapshots that many windows and their targets span."""
    return STRIDE * (n_windows - 1 + LENGTH) + 1


class Study:
    """A record on three grids, cut as in the paper, and the models fitted to it."""

    def __init__(self, record, plan, folder):
        needed = frames_of(WINDOWS) + frames_of(LEADS)
        if record.sizes["time"] < needed:
            raise ValueError(f"The study needs {needed} snapshots, got {record.sizes['time']}.")
        self.records = [PoolingTransformer(pool).fit_transform(record) for pool in plan.pools]
        self.plan, self.folder = plan, Path(folder)
        # Another record, or other grids, must not find these results.
        self.saved = self.folder / "saved" / joblib.hash((record.values, plan.pools))[:12]
        self.saved.mkdir(parents=True, exist_ok=True)

    def grid_name(self, grid):
        return "{2}x{1}".format(*self.records[grid].shape)

    def part(self, name, grid):
        """Return the snapshots that are "training", "fitted" (with validation) or "unseen"."""
        trained, fitted = frames_of(round((1 - VALIDATION_SHARE) * WINDOWS)), frames_of(WINDOWS)
        cuts = {"training": slice(trained), "fitted": slice(fitted), "unseen": slice(fitted, None)}
        return self.records[grid][cuts[name]]

    def windows(self, grid):
        return make_windows(self.part("fitted", grid), length=LENGTH, stride=STRIDE, step=STRIDE)[0]

    def epochs(self, model):
        if model.architecture == "grid":
            return self.plan.grid_epochs
        return self.plan.paper_epochs[model.grid] if model.layers <= 2 else self.plan.deep_epochs

    def _name(self, model):
        words = [model.architecture, model.kind, self.grid_name(model.grid)]
        return "-".join([*words, f"{model.layers}-layers", f"{self.epochs(model)}-epochs"])

    def remembered(self, name, compute):
        """Return what was saved under a name, or compute and save it."""
        path = self.saved / f"{name.replace(' ', '-')}.joblib"
        if not path.exists():
            joblib.dump(compute(), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return joblib.load(path)

    def _estimator(self, model):
        if model.kind == "DMD":
            paper = {"delays": 1, "anchor": "first", "max_growth": None}
            return DMDForecaster(12, **(paper if model.architecture == "paper" else {}))
        return {"BNO": BNORegressor, "CNN": CNNForecaster}[model.kind](
            architecture=model.architecture,
            n_layers=model.layers,
            max_epochs=self.epochs(model),
            validation_fraction=VALIDATION_SHARE,
            checkpoint_dir=self.saved,
            random_state=0,
        )

    def fit(self, model):
        """Return a fitted estimator, and the seconds that its fit took."""

        def train():
            print("Fitting", self._name(model), flush=True)
            start = time.perf_counter()
            estimator = self._estimator(model).fit(self.windows(model.grid))
            # A fit that resumed has spent some of its time in an earlier process.
            in_epochs = 0 if model.kind == "DMD" else estimator.history_["dur"].sum()
            return estimator, max(time.perf_counter() - start, in_epochs)

        return self.remembered(self._name(model), train)

    def estimator(self, model):
        source, _, target = model.kind.partition(" to ")
        fitted, _ = self.fit(model._replace(kind=source))
        if not target:
            return fitted
        return fitted.to_cnn() if target == "CNN" else fitted.to_bno()

    def errors(self, model, part, grid):
        """Return a model's NRMSE by lead, and persistence's, on a part of one grid's record."""
        count = self.plan.test_windows[grid]

        def measure():
            report = reports.error_report(
                {"model": self.estimator(model)},
                self.part(part, grid),
                n_steps=LEADS,
                train=self.part("training", grid),
                n_windows=count,
            )
            return report["nrmse"].droplevel("channel").unstack("lead")

        name = f"{self._name(model)}-on-{count}-{part}-{self.grid_name(grid)}"
        return self.remembered(name, measure)
