"""The study's tables."""

import time

import numpy as np
import pandas as pd
from fits import COARSE, FINE, GRIDS, LEADS, LENGTH, STRIDE, Model

from sklearn_bno import forecast, make_windows, reports

ARCHITECTURES = ("paper", "grid")
DEPTHS = (1, 2, 4)
KINDS = ("DMD", "CNN", "BNO")


def deep_models(architecture):
    return [Model(architecture, "BNO", COARSE, layers) for layers in DEPTHS]


def networks(architecture):
    """Return the rows of the paper's Table 2, and the deeper BNO."""
    shallow = [Model(architecture, kind, grid) for grid in GRIDS[::-1] for kind in ("BNO", "CNN")]
    return shallow + deep_models(architecture)[1:]


def zero_shot_models(architecture):
    kinds = ("CNN", "BNO to CNN", "CNN to BNO")
    return deep_models(architecture) + [Model(architecture, kind, COARSE) for kind in kinds]


def gaps(study, architecture):
    """Table 2: the loss on the unseen frame, and the paper's loss on the whole window."""
    models = networks(architecture)
    estimators, seconds = zip(*map(study.fit, models), strict=True)
    table = reports.gap_report(dict(zip(models, estimators, strict=True)))
    if architecture == "grid":
        # It copies the frames that it was given, and so errs in the last one alone.
        for name in ("train_{}loss", "validation_{}loss", "{}gap"):
            table[name.format("window_")] = table[name.format("")] / LENGTH
    return table.reset_index().assign(
        model=[model.label for model in models],
        grid=[study.grid_name(model.grid) for model in models],
        steps=[estimator.history_["train_batch_count"].sum() for estimator in estimators],
        seconds=list(seconds),
    )


def _error_table(study, models, part, grid):
    errors = {model.label: study.errors(model, part, grid) for model in models}
    rows = {"persistence": errors[models[0].label].loc["persistence"]}
    table = pd.DataFrame(rows | {name: by_lead.loc["model"] for name, by_lead in errors.items()}).T
    table = table.add_prefix("lead ").assign(mean=table.mean(axis=1)).rename_axis("model")
    return table.reset_index().assign(grid=study.grid_name(grid), data=part)


def forecasts(study, architecture):
    """Sections 3.3 and 3.4: NRMSE by lead, on each grid, on training and unseen data."""
    return pd.concat(
        _error_table(study, [Model(architecture, kind, grid) for kind in KINDS], part, grid)
        for grid in GRIDS[::-1]
        for part in ("training", "unseen")
    )


def zero_shot(study, architecture):
    """Sections 3.5 and 3.6.2: trained on the coarse grid, and run on the fine one."""
    return _error_table(study, zero_shot_models(architecture), "unseen", FINE)


def depth(study, architecture):
    """Section 3.6: more layers, with their best loss in the epochs that all of them had."""
    models = deep_models(architecture)
    losses = {model.label: study.estimator(model).history_["valid_loss"] for model in models}
    shared = pd.DataFrame(losses).dropna()
    table = _error_table(study, models, "unseen", COARSE)
    return table.assign(shared_epochs=len(shared), shared_loss=table["model"].map(shared.min()))


def divergence(study, architecture):
    """Section 3.3.4: DMD fed its own forecasts; its largest speed over the record's largest."""
    record = study.part("training", FINE)
    windows, _ = make_windows(record, length=LENGTH, stride=STRIDE)
    rows = np.linspace(0, len(windows) - 1, study.plan.test_windows[COARSE]).astype(int)
    dmd, frames = study.estimator(Model(architecture, "DMD", FINE)), np.asarray(windows[rows])
    for _ in range(LEADS):
        frames = np.concatenate([frames[:, 1:], forecast(dmd, frames, 1)], axis=1)
    peaks = np.nanmax(np.abs(frames[:, -LEADS:]), axis=(1, 2, 3)) / float(abs(record).max())
    counts = {"rollouts": len(peaks), "beyond twice": (peaks > 2).sum()}
    return pd.DataFrame([counts | {"median": np.median(peaks), "worst": peaks.max()}])


def cost(study, architecture):
    """Section 2.4: seconds for one forecast from each of the paper's batch of ten windows."""
    rows = []
    for grid in GRIDS:
        # Separate windows, so that DMD gains nothing from their overlap.
        batch, row = np.asarray(study.windows(grid)[::50]), {"grid": study.grid_name(grid)}
        for kind in KINDS:
            estimator, seconds = study.estimator(Model(architecture, kind, grid)), []
            for _ in range(2):
                start = time.perf_counter()
                estimator.predict(batch)
                seconds.append(time.perf_counter() - start)
            row[kind] = min(seconds)
        rows.append(row | {"DMD over CNN": row["DMD"] / row["CNN"]})
    return pd.DataFrame(rows)


ALL = (gaps, forecasts, zero_shot, depth, divergence, cost)
