"""Repeating a stack's step."""

import torch
from torch import Tensor

from ._stack import GridStack


def roll_out(stack: GridStack, windows: Tensor, steps: int) -> Tensor:
    """Forecast any number of frames from prepared windows.

    Each frame is the mean of the forecasts that up to ``leads`` earlier steps made
    of it, which cancels much of their error at no cost.
    """
    flow, fixed, last = stack.statistics, stack.encode_fixed(), windows[:, -1]
    recent = windows[:, -stack.memory :]
    frozen = ~flow.seen | ((flow.activity == 0) & (recent == last[:, None]).all(1))
    # Any cell may come to hold what the most active one has, but no more.
    reach = flow.reach.reshape(len(flow.reach), -1).amax(1).view_as(flow.fluctuation)
    limit, windows = stack.tuning.headroom * reach, windows * flow.seen
    pending: list[Tensor] = []
    future = windows.new_empty(len(windows), steps, *windows.shape[2:])
    for step in range(steps):
        pending = [stack.step(windows, fixed), *pending[: stack.leads - 1]]
        frame = torch.stack([guess[:, age] for age, guess in enumerate(pending)]).mean(0)
        bound = (windows[:, -1] - flow.mean_flow).abs().maximum(limit)
        frame = frame.clamp(flow.mean_flow - bound, flow.mean_flow + bound)
        future[:, step] = frame = torch.where(frozen, last, frame)
        windows = torch.cat([windows[:, 1:], (frame * flow.seen)[:, None]], 1)
    return future
