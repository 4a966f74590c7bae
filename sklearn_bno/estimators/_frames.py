"""Training frames as tensors."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._memory import RESIDENT_BYTES, chunks
from ..nn._resample import resample
from ..preprocessing._record import Record
from ._rollout import live_cells, to_tensor
from ._statistics import sample


def _cache_budget(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else RESIDENT_BYTES


class Frames:
    """Some frames of a record, as a module's ``prepare`` gives them, on its device.

    They are prepared once if they fit in memory, and otherwise whenever they are used.
    """

    def __init__(self, record: Record, used: np.ndarray, module: Any, device: torch.device) -> None:
        self._record, self._prepare, self._device = record, module.prepare, device
        self._live = live_cells(record, device)
        self._values: Tensor | None = None
        self._missing: Tensor | None = None
        self._factor: Tensor | None = None
        first, missing = self._load(used[:1])
        self.shape, self.frame_bytes = first.shape[1:], first.nbytes
        if len(used) * first.nbytes <= _cache_budget(device):
            self._places = np.zeros(len(record), int)
            self._places[used] = np.arange(len(used))
            values = first.new_empty(len(used), *self.shape)
            self._missing = None if missing is None else missing.new_empty(values.shape)
            for part in chunks(len(used), record.layout.frame_bytes):
                values[part], missing = self._load(used[part])
                if self._missing is not None and missing is not None:
                    self._missing[part] = missing
            self._values = values

    def _load(self, numbers: np.ndarray) -> tuple[Tensor, Tensor | None]:
        record = self._record
        raw = to_tensor(record.filled(numbers), self._device)
        values = self._prepare(raw[None], self._live)[0]
        if not (record.has_mask or record.holed.any()):
            return values, None
        absent = to_tensor(np.isnan(record.read(numbers)), self._device).float()
        return values, resample(absent, values.shape[2:]) > 0.5

    def get(self, numbers: np.ndarray, *, as_targets: bool = False) -> Tensor:
        """Return frames by number. Targets are NaN where not observed, or numbered -1."""
        known = np.where(numbers < 0, numbers.max(), numbers).ravel()
        if self._values is None:
            distinct, places = np.unique(known, return_inverse=True)
            values, missing = self._load(distinct)
        else:
            places, values, missing = self._places[known], self._values, self._missing
        index = torch.from_numpy(places).to(self._device, non_blocking=True)
        frames = values.index_select(0, index)
        if self._factor is not None:
            frames *= self._factor
        if as_targets and missing is not None:
            frames.masked_fill_(missing.index_select(0, index), math.nan)
        if as_targets and (numbers < 0).any():
            frames[torch.from_numpy(np.flatnonzero(numbers < 0))] = math.nan
        return frames.unflatten(0, numbers.shape)

    def live(self) -> Tensor:
        """Return which cells of a prepared frame hold values."""
        live = to_tensor(self._record.live, self._device)
        return resample(live.float(), self.shape[1:]) > 1e-6

    def rescaled(self, factor: Tensor) -> "Frames":
        """Return a view whose frames are multiplied by ``factor``."""
        view = copy.copy(self)
        view._factor = factor
        return view

    def some(self, numbers: np.ndarray, count: int) -> Tensor:
        """Return at most ``count`` of the frames, and fewer if they are large."""
        numbers = sample(numbers, min(count, RESIDENT_BYTES // 2 // self.frame_bytes))
        frames = self.get(numbers[:1]).new_empty(len(numbers), *self.shape)
        for part in chunks(len(numbers), self._record.layout.frame_bytes):
            frames[part] = self.get(numbers[part])
        return frames
