"""Running a fitted net over rows of a record, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from torch import Tensor

from .._memory import chunks
from .._progress import progress
from ..preprocessing._record import Record
from ._task import AS_FITTED, Alignment

_BATCH_BYTES = 2**25
_ACCELERATOR_FACTOR = 32
_MAX_ROWS = 1024


def to_tensor(values: np.ndarray, device: torch.device) -> Tensor:
    """Return a tensor of the values, which shares their memory where torch allows."""
    tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    return tensor.to(device)


def live_cells(
    record: Record, device: torch.device, alignment: Alignment = AS_FITTED
) -> Tensor | None:
    """Return a record's mask as modules take it."""
    if not record.has_mask:
        return None
    return to_tensor(alignment.apply(record.live[None])[0], device)


def _batches(inputs: np.ndarray, row_bytes: int) -> Iterator[np.ndarray]:
    """Yield row numbers, so that windows which share frames come together."""
    ends = inputs[:, -1]
    stride = max(1, inputs[0, -1] - inputs[0, -2]) if inputs.shape[1] > 1 else 1
    for phase in np.unique(ends % stride):
        rows = np.flatnonzero(ends % stride == phase)
        rows = rows[np.argsort(ends[rows], kind="stable")]
        for part in chunks(len(rows), max(row_bytes, _BATCH_BYTES // _MAX_ROWS), _BATCH_BYTES):
            yield rows[part]


def window_batches(
    net: NeuralNet, record: Record, inputs: np.ndarray, steps: int, alignment: Alignment
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Yield row numbers, and the arguments that make the net's module forecast them."""
    device = torch.device(net.device)
    live = live_cells(record, device, alignment)
    length, frame_bytes = inputs.shape[1], record.live.size * record.dtype.itemsize
    overlapping = len(np.unique(inputs)) <= 2 * length + 3 * len(inputs)
    frames_per_row = net.module_.frames_per_row + steps + (0 if overlapping else length)
    row_bytes = frames_per_row * frame_bytes // (1 if device.type == "cpu" else _ACCELERATOR_FACTOR)
    for rows in progress(list(_batches(inputs, row_bytes)), "Forecasting"):
        numbers, index = inputs[rows].ravel(), None
        if overlapping and len(rows) > 1:
            numbers, places = np.unique(numbers, return_inverse=True)
            index = to_tensor(places.reshape(len(rows), length), device)
        frames = to_tensor(alignment.apply(record.filled(numbers)), device)
        if index is None:
            frames = frames.unflatten(0, (len(rows), length))
        yield rows, {"frames": frames, "index": index, "live": live, "steps": steps}


def roll_out(
    net: NeuralNet,
    record: Record,
    inputs: np.ndarray,
    steps: int,
    alignment: Alignment = AS_FITTED,
    **options: bool,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield row numbers and their (rows, steps, channels, *grid) forecasts."""
    for rows, arguments in window_batches(net, record, inputs, steps, alignment):
        future = net.evaluation_step((arguments | options, None)).cpu().numpy()
        future = alignment.undo(future.reshape(-1, *future.shape[2:]))
        yield rows, future.reshape(len(rows), -1, *future.shape[1:])
