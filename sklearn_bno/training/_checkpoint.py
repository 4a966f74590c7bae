"""Checkpoints, from which a killed fit resumes to the same result."""

import hashlib
import itertools
import os
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from skorch.callbacks import Callback

from .._memory import chunks
from ..data import Examples, Forcing
from ..nn import set_tensors, tensors_of
from ..survey import describe_inputs
from ._net import ForecastNet
from ._team import Team

# Writing stays under this share of the time.
_TIME_SHARE = 0.02


def _plain(state: Any) -> Any:
    """Return a state without NumPy's types, which a safe load refuses."""
    if type(state) is dict:
        return {key: _plain(value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map(_plain, state))
    return state.tolist() if isinstance(state, np.generic | np.ndarray) else state


def _state_of(callback: Callback) -> dict[str, Any]:
    """Return the numbers, weights and scheduler that a callback has built up."""
    state = {}
    for name, value in vars(callback).items():
        weights = isinstance(value, dict) and all(map(torch.is_tensor, value.values()))
        if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
            state[name] = value.state_dict()
        elif name.endswith("_") and (weights or np.isscalar(value)):
            state[name] = value
    return state


def _digest(identity: Any, examples: Examples) -> str:
    record, used = examples.record, examples.frames()
    digest = hashlib.sha256(joblib.hash((identity, examples.windows, examples.targets)).encode())
    for part in chunks(len(used), record.frame_bytes):
        digest.update(np.ascontiguousarray(record.read(used[part])).data)
    specs = describe_inputs(examples)
    for part in chunks(len(used) if specs else 0, record.frame_bytes):
        digest.update(joblib.hash(Forcing(record, specs, 1).steps(used[part], 0, 1)).encode())
    return digest.hexdigest()[:32]


class Resume(Callback):
    """Keeps the state of a fit, and of the callbacks before this one, in one file.

    The file is named after the fit's options and data, so that no other fit finds it. Only the
    leader touches it.
    """

    def __init__(
        self, folder: str | os.PathLike[str], identity: Any, examples: Examples, team: Team
    ) -> None:
        team.from_leader(lambda: Path(folder).mkdir(parents=True, exist_ok=True))
        self._stem = Path(folder) / team.from_leader(lambda: _digest(identity, examples))
        self._next_write, self._stage = 0.0, 0

    @property
    def path(self) -> Path:
        """The file of the present stage. Those of finished stages let a resumed fit skip them."""
        return self._stem.with_suffix(f".{self._stage}.pt")

    def _earlier(self, net: ForecastNet) -> dict[str, Callback]:
        return dict(itertools.takewhile(lambda pair: pair[1] is not self, net.callbacks_))

    def on_train_begin(self, net: ForecastNet, **_: Any) -> None:
        """Take up the saved state, if there is one."""
        if not net.team_.from_leader(self.path.exists):
            return
        state = net.team_.from_leader(lambda: torch.load(self.path, "cpu", weights_only=True))
        set_tensors(net.module_.get_submodule("stack"), state["weights"])
        net.optimizer_.load_state_dict(state["optimizer"])
        net.set_epoch_rows(state["history"])
        net.seed_ = state["seed"]
        vars(net.budget_).update(state["budget"])
        net.budget_.start_clock()
        for name, callback in self._earlier(net).items():
            for key, value in state["callbacks"].get(name, {}).items():
                now = getattr(callback, key, None)
                if isinstance(now, torch.optim.lr_scheduler.LRScheduler):
                    arrays = [k for k, v in now.state_dict().items() if isinstance(v, np.ndarray)]
                    now.load_state_dict(value | {k: np.array(value[k]) for k in arrays})
                else:
                    setattr(callback, key, value)

    def on_epoch_end(self, net: ForecastNet, **_: Any) -> None:
        """Write the state, unless that was done very recently and the stage goes on."""
        start = time.perf_counter()
        if not net.team_.leads or (start < self._next_write and net.budget_.progress < 1):
            return
        state = {
            "weights": tensors_of(net.module_.get_submodule("stack")),
            "optimizer": net.optimizer_.state_dict(),
            "history": net.epoch_rows(),
            "seed": net.seed_,
            "budget": asdict(net.budget_),
            "callbacks": {name: _state_of(other) for name, other in self._earlier(net).items()},
        }
        with tempfile.NamedTemporaryFile(
            dir=self.path.parent, prefix=self.path.stem, suffix=".part", delete=False
        ) as file:
            torch.save(_plain(state), file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, self.path)
        self._next_write = start + (time.perf_counter() - start) / _TIME_SHARE

    def on_train_end(self, net: ForecastNet, **_: Any) -> None:
        """Go on to the next stage's file."""
        self._stage += 1

    def remove(self) -> None:
        """Delete the files, and any half-written one that a killed process left."""
        for path in self.path.parent.glob(f"{self._stem.name}*"):
            path.unlink(missing_ok=True)
