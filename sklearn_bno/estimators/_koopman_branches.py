"""Fitting the Koopman side of a grid BNO: its global operator and its fusion."""

import copy

import torch
from skorch import NeuralNet

from ..nn._global import GlobalKoopman
from ..nn._gram import precise
from ._examples import Examples
from ._frames import Frames
from ._global_fit import GlobalFit
from ._rollout import window_batches
from ._task import AS_FITTED

_RANKS = (8, 16, 32, 64, 128)
_DELAYS = (2, 3)
_BASIS_FRAMES = 512
# The operator's cost must not grow with the record, nor its modes outgrow memory.
_MAX_ROWS = 4096
_MODE_VALUES = 2**23


def fit_record_koopman(
    net: NeuralNet, frames: Frames, head: Examples, tail: Examples, whole: Examples
) -> GlobalKoopman:
    """Give the module an operator fitted on the head; return one fitted on the whole."""
    module = net.module_
    frames = frames.rescaled(1 / module.stack.fluctuation)
    rank = max(_RANKS[0], min(_RANKS[-1], _MODE_VALUES // frames.shape.numel()))
    within_rows = head.continuous
    on_head = GlobalFit(
        module.record_koopman,
        frames,
        head[-_MAX_ROWS:],
        rank,
        _BASIS_FRAMES,
        within_rows=within_rows,
    )
    setting = on_head.choose(tail, _RANKS, _DELAYS)
    on_head.finish(setting)
    final = copy.deepcopy(module.record_koopman)
    GlobalFit(
        final, frames, whole[-_MAX_ROWS:], setting.rank, _BASIS_FRAMES, within_rows=within_rows
    ).finish(setting)
    return final


@torch.no_grad()
def calibrate_fusion(net: NeuralNet, frames: Frames, tail: Examples, leads: int) -> None:
    """Weigh the branches by how they forecast some held-out rows."""
    module, products, backtests, known = net.module_.eval(), [], [], []
    leads = min(leads, int((tail.targets >= 0).any(0).sum()))
    for rows, arguments in window_batches(net, tail.record, tail.inputs, 4 * leads, AS_FITTED):
        forecasts, backtest = module.branches(**arguments | {"steps": leads})
        truth = frames.get(tail.targets[rows, :leads], as_targets=True)
        errors = ((forecasts - truth[:, :, None]) / module.stack.fluctuation).nan_to_num(0)
        errors = precise(errors.flatten(3))
        products.append(errors @ errors.mT / errors.shape[3])
        backtests.append(backtest)
        known.append(torch.from_numpy(tail.targets[rows, :leads] >= 0).to(backtest.device))
    module.fusion.calibrate(*map(torch.cat, (products, backtests, known)))
