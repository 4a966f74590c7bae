"""Bringing a saved model up to today's format, with one function for each step.

Every value here is the one that its format had. None may follow a later default.
"""

from typing import Any

import numpy as np

State = dict[str, Any]


def _task_of_1(old: State) -> State:
    count = len(old["grid"])
    dims, extents = old["grid_dims"] or [None] * count, old["extents"] or [None] * count
    axes = [
        {"size": size, "dim": dim, "names": old["sensors"], "extent": extent}
        for size, dim, extent in zip(old["grid"], dims, extents, strict=True)
    ]
    channels = ("n_channels", "channel_position", "channel_dim", "channel_names")
    layout = {name: old[name] for name in channels} | {"is_table": old["sensors"] is not None}
    kept = {name: old[name] for name in ("length", "stride", "horizon", "time_step", "time_unit")}
    return kept | {"y_form": old["y_layout"], "layout": layout | {"axes": axes}}


def _grid_of_1(settings: State, arrays: State) -> None:
    strides = settings.pop("strides")
    levels = len(strides)
    settings["unet"] = {
        "strides": strides,
        "widths": [32, 48, 64, 64][:levels],
        "blocks": [3, 3, 2, 1][:levels],
        "overview": False,
        "shifts": False,
    }
    settings |= {"local": True, "induction": False, "drivers": 0, "spares": 0}
    settings["memory"], settings["corrector"] = settings.pop("history"), None
    settings["tuning"] = {
        "delays": 2,
        "bound": (2.0, 0.01),
        "layer_growth": 2.0,
        "visible_mean": 3.0,
        "headroom": 1.5,
        "detail_backtest": 0.2,
        "detail_ridge": 0.5,
        # These act only on statistics and alarms that are finite.
        "span": 100.0,
        "usual_scatter": 0.3,
        "most_gain": 1.2,
        "deepest": 6,
        "full_doubt": 1.5,
        "sharpness": 6.0,
    }
    for name in ("mean_flow", "activity", "reach", "seen", "fluctuation", "pace"):
        arrays[f"stack.statistics.{name}"] = arrays.pop(f"stack.{name}")
    for name in ("drift", "energy", "peak"):
        arrays[f"stack.statistics.{name}"] = np.full_like(arrays["stack.statistics.pace"], np.inf)
    arrays["stack.statistics.induction"] = np.ones_like(arrays["stack.statistics.pace"])
    arrays["stack.statistics.conserved"] = np.zeros_like(arrays["stack.statistics.pace"], bool)
    if settings["rank"]:
        settings["window_rank"] = settings["rank"]
        arrays["fusion.error_growth"] = np.full(1, 1.5, np.float32)
        arrays["fusion.handover"] = np.array([np.inf, 0], np.float32)
        arrays["fusion.alarms"] = np.full((2, 2), np.inf, np.float32)


def _from_1(state: State) -> State:
    settings, arrays, bands = dict(state["settings"]), dict(state["arrays"]), state["bands"]
    shape = (-1, *[1] * len(state["task"]["grid"]))
    settings["traits"] = {name: np.reshape(settings.pop(name), shape) for name in ("mean", "scale")}
    if state["module"] == "grid":
        _grid_of_1(settings, arrays)
    elif state["module"] == "paper":
        settings["max_growth"] = 100.0
    else:
        growth = settings.pop("max_growth")
        settings["bound"] = (2.0, 0.01) if growth == "auto" else growth and (growth, 0.0)
    if "record_koopman.modes" in arrays:
        arrays |= {
            f"record_koopman.{name}": np.zeros(0, np.float32) for name in ("gains", "field_modes")
        }
    return state | {
        "module": "grid bno" if "fusion.shares" in arrays else state["module"],
        "task": _task_of_1(state["task"]),
        "settings": settings,
        "arrays": arrays,
        "bands": bands and {"rms": bands["spread"], "quantiles": bands["quantiles"]},
    }


def upgrade(state: State, number: int) -> State:
    """Return the fitted state of format ``number`` in today's format."""
    for step in [_from_1][number - 1 :]:
        state = step(state)
    return state
