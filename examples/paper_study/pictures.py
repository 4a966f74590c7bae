"""The study's pictures."""

import matplotlib.pyplot as plt
from fits import FINE, GRIDS, LEADS, LENGTH, STRIDE, Model
from tables import KINDS, deep_models, zero_shot_models

from sklearn_bno import forecast, reports

STATIONS, SHOWN_LEADS = (1.6, 2.0), (1, 3, 6, 9)


def save(figure, path):
    figure.savefig(path.with_suffix(".png"), dpi=110)
    plt.close(figure)


def losses(study, architecture):
    """Figures 3, 10, 13 and 16."""
    panels = {
        study.grid_name(grid): [Model(architecture, kind, grid) for kind in ("BNO", "CNN")]
        for grid in GRIDS
    } | {"more layers": deep_models(architecture)}
    figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
    for ax, (title, models) in zip(axes.flat, panels.items(), strict=True):
        reports.plot_losses({model.label: study.estimator(model) for model in models}, ax=ax)
        ax.set_title(title)
    save(figure, study.folder / f"{architecture}_losses")


def rollouts(study, name, models, part, grid):
    """Draw fields over time, and profiles across the wake, from a part's first window."""
    record = study.part(part, grid)
    past, truth = record[: STRIDE * (LENGTH - 1) + 1], record[STRIDE * LENGTH :: STRIDE][:LEADS]
    futures = {model.label: forecast(study.estimator(model), past, LEADS) for model in models}
    axes = reports.plot_forecasts(truth, futures, leads=SHOWN_LEADS)
    save(axes[0, 0].figure, study.folder / f"{name}_fields")

    figure, axes = plt.subplots(2, 4, figsize=(17, 7), sharey=True, layout="constrained")
    for row, station in zip(axes, STATIONS, strict=True):
        for ax, lead in zip(row, SHOWN_LEADS, strict=True):
            reports.plot_profiles(truth, futures, station=station, lead=lead, ax=ax)
    # A forecast that diverges must not flatten the others.
    reach = 1.2 * float(abs(truth.sel(x=list(STATIONS), method="nearest")).max())
    axes[0, 0].set_ylim(-reach, reach)
    save(figure, study.folder / f"{name}_profiles")


def draw_all(study, architecture):
    losses(study, architecture)
    for part, grid in [("training", FINE), *(("unseen", grid) for grid in GRIDS)]:
        models = [Model(architecture, kind, grid) for kind in KINDS]
        rollouts(study, f"{architecture}_{part}_{study.grid_name(grid)}", models, part, grid)
    coarse = zero_shot_models(architecture)
    for name, models in {
        "zero_shot": [model for model in coarse if model.layers == 1],
        "zero_shot_layers": deep_models(architecture),
    }.items():
        rollouts(study, f"{architecture}_{name}", models, "unseen", FINE)
