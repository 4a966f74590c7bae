"""The processes that share a fit. One of them leads: it decides, keeps the time and writes."""

import atexit
import contextlib
import datetime
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import joblib
import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ..nn import set_tensors, tensors_of

Value = TypeVar("Value")

# The others wait this long while the first surveys the record or measures the model.
_PATIENCE = datetime.timedelta(minutes=30)


class Team:
    """One process alone."""

    rank, size = 0, 1

    @property
    def leads(self) -> bool:
        """Whether this is the first process."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """Let the leader do some work, and give every process its result or its error."""
        return work()

    def leaders_time(self, seconds: float) -> float:
        """Return what the leader's clock reads."""
        return seconds

    def anyone(self, wants: bool) -> bool:
        """Return whether any process wants something."""
        return wants

    def part(self, rows: np.ndarray) -> np.ndarray:
        """Return this process's rows of a batch. Too few for all are taken again."""
        return np.resize(rows, max(len(rows), self.size))[self.rank :: self.size]

    def average(self, tensors: Sequence[Tensor], rows: int) -> int:
        """Replace means over this process's rows by those over all; return how many those are."""
        return rows

    def copy_leaders(self, module: torch.nn.Module) -> None:
        """Give a module the leader's weights and buffers."""

    def require_alike(self, **parts: Any) -> None:
        """Raise unless every process was given the same things."""


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


class Processes(Team):
    """The processes that ``torchrun`` started, or those of a group that the user set up."""

    def __init__(self, device: torch.device) -> None:
        if not dist.is_initialized():
            if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
                raise ValueError(
                    "distributed=True needs the processes that torchrun starts. Run the script "
                    "with `torchrun --standalone --nproc-per-node=2 script.py`, or set "
                    "distributed=False."
                )
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
            atexit.register(_leave)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._device = device if "nccl" in dist.get_backend() else torch.device("cpu")

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        on_card = self._device.type == "cuda"
        try:
            with torch.cuda.device(self._device) if on_card else contextlib.nullcontext():
                yield
        except RuntimeError as error:
            raise ConnectionError(
                f"Process {self.rank} of {self.size} lost contact with another process of this "
                "fit, which has ended or cannot be reached. Start the job again: with "
                "checkpoint_dir it resumes from the last epoch that was saved."
            ) from error

    def from_leader(self, work: Callable[[], Value]) -> Value:
        outcome: list[Any] = [None, None]
        try:
            outcome[0] = work() if self.leads else None
        except Exception as error:
            outcome[1] = error
        with self._talking():
            dist.broadcast_object_list(list(outcome) if self.leads else outcome, 0)
        if outcome[1] is not None:
            raise outcome[1]
        return cast(Value, outcome[0])

    def _total(self, values: Tensor) -> Tensor:
        values = values.to(self._device)
        with self._talking():
            dist.all_reduce(values)
        return values

    def leaders_time(self, seconds: float) -> float:
        return float(self._total(torch.tensor([seconds * self.leads], dtype=torch.float64)))

    def anyone(self, wants: bool) -> bool:
        return bool(self._total(torch.tensor([float(wants)])))

    def average(self, tensors: Sequence[Tensor], rows: int) -> int:
        reals = [torch.view_as_real(one) if one.is_complex() else one for one in tensors]
        # In the order of memory, a kernel that is stored channels last flattens without a copy.
        reals = [one.movedim(1, -1) if not one.is_contiguous() else one for one in reals]
        flat = torch.cat([*(one.reshape(-1) for one in reals), reals[0].new_ones(1)])
        totals = self._total(flat.mul_(rows))
        means = (totals[:-1] / totals[-1]).to(flat.device).split([one.numel() for one in reals])
        torch._foreach_copy_(
            reals, [mean.view_as(one) for one, mean in zip(reals, means, strict=True)]
        )
        return round(float(totals[-1]))

    def copy_leaders(self, module: torch.nn.Module) -> None:
        values = self.from_leader(lambda: {k: v.cpu() for k, v in tensors_of(module).items()})
        if not self.leads:
            set_tensors(module, values)

    def require_alike(self, **parts: Any) -> None:
        for name, part in parts.items():
            own = joblib.hash(part)
            if self.anyone(self.from_leader(own.__str__) != own):
                raise ValueError(
                    f"The processes of this fit were given different {name}. Give each the whole "
                    "record and the same estimator; the fit shares out the batches."
                )
