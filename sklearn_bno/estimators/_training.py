"""One fit of a network, from examples to an assessed net."""

import math
import time
from typing import Any

import numpy as np
import torch

from .._memory import CHUNK_BYTES
from ..nn._grid_network import GridNetwork
from ._assessment import ASSESSED_ROWS, Assessment, assess, rows_reaching
from ._base import CALIBRATED_LEADS
from ._examples import Examples
from ._frames import Frames
from ._koopman_branches import calibrate_fusion, fit_record_koopman
from ._net import ForecastNet
from ._recipes import GridRecipe, PaperRecipe
from ._rollout import roll_out
from ._schedule import Schedule

_STATISTICS_FRAMES = 1024
# The most of a time limit that goes to measuring the trained net, if fewer rows allow it.
_ASSESSMENT_SHARE = 0.06
_FEWEST_ROWS = 8


def split_examples(
    examples: Examples, fraction: float | str, architecture: str
) -> tuple[Examples, Examples, Examples]:
    """Return all examples to learn from, their head and their chronological tail."""
    if architecture == "grid":
        examples = examples.transitions(examples.inputs.shape[1], within_rows=False)
    if isinstance(fraction, str):
        # A short record gives up a larger share, for a tail that can still be measured.
        fraction = 0.3 if architecture == "paper" else float(np.clip(24 / len(examples), 0.1, 0.2))
    return examples, *examples.split(fraction)


def _assessment_budget(
    net: ForecastNet, head: Examples, leads: int, max_time: float
) -> tuple[int, float]:
    """Return how many rows to measure after training, and the seconds to keep for it."""
    probe = head.spread(max(1, min(8, 2**14 // head.record.live.size)))
    seconds = []
    # The first call pays for setting up the convolutions.
    for steps in (1, 1, 2):
        start = time.perf_counter()
        list(roll_out(net, probe.record, probe.inputs, steps))
        seconds.append((time.perf_counter() - start) / len(probe))
    rollouts = 2 if getattr(net.module_, "fusion", None) else 1
    per_row = seconds[2] / 2 * (rollouts * leads + head.horizon + 2)
    rows = int(np.clip(_ASSESSMENT_SHARE * max_time / per_row, _FEWEST_ROWS, ASSESSED_ROWS))
    return rows, rows * per_row


def _adapt(module: GridNetwork, frames: Frames, head: Examples) -> None:
    pairs = head.spread(max(2, min(64, CHUNK_BYTES // head.record.layout.frame_bytes)))
    changes = frames.get(pairs.targets[:, 0]) - frames.get(pairs.inputs[:, -1])
    module.stack.adapt(frames.some(head.frames(), _STATISTICS_FRAMES), changes, frames.live())


def train(
    net: ForecastNet,
    parts: tuple[Examples, Examples, Examples],
    *,
    fresh: bool,
    max_epochs: int | str,
    deadline: float,
    batch_size: int | str,
    learning_rate: float | str,
    seed: int,
    **following: Any,
) -> Assessment:
    """Train a net on the head of the examples, then calibrate and measure it on the tail."""
    (examples, head, tail), module = parts, net.module_
    max_time, leads = deadline - time.perf_counter(), max(CALIBRATED_LEADS, examples.horizon)
    on_grid = isinstance(module, GridNetwork)
    frames = Frames(examples.record, examples.frames(), module, torch.device(net.device))
    if fresh:
        module.stack.cpu().reset(torch.Generator().manual_seed(seed))
        module.to(net.device)
        if on_grid:
            _adapt(module, frames, head)
    fused = on_grid and module.fusion is not None and len(tail) > 0
    if fused:
        final_koopman = fit_record_koopman(net, frames, head, tail, examples)

    recipe = (GridRecipe if on_grid else PaperRecipe)(
        module, frames, head, tail, batch_size, learning_rate
    )
    recipe.optimizer()  # The first one imports much of torch, which is no part of training.
    timed, rows = math.isfinite(deadline), ASSESSED_ROWS
    if isinstance(max_epochs, str):
        schedule = recipe.automatic_schedule(timed)
    else:
        schedule = Schedule(max_examples=int(max_epochs) * len(recipe.train))
    if timed:
        rows, reserve = _assessment_budget(net, head, leads, max_time)
        left = deadline - time.perf_counter()
        schedule.max_seconds = max(left - reserve, left / 2, 1e-3)
    net.follow(recipe, schedule, seed=seed, **following)

    if fused:
        calibrate_fusion(net, frames, rows_reaching(tail, leads, rows), leads)
    assessment = assess(net, head, tail, leads, rows)
    if fused:
        module.record_koopman = final_koopman
    if not on_grid:
        assessment.losses.update(
            train_window_loss=recipe.mean_loss(head.spread(rows)),
            validation_window_loss=recipe.mean_loss(tail.spread(rows)),
        )
    return assessment
