"""Checkpoints, from which a killed fit resumes to the same result."""

import hashlib
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch

from .._memory import chunks
from ._examples import Examples

# Writing stays under this share of the time.
_TIME_SHARE = 0.02


class Checkpoint:
    """One file, named after a fit's settings and data so that no other fit finds it."""

    def __init__(self, folder: str | os.PathLike[str], settings: Any, examples: Examples) -> None:
        record, used = examples.record, examples.frames()
        digest = hashlib.sha256(joblib.hash((settings, examples.inputs, examples.targets)).encode())
        for part in chunks(len(used), record.layout.frame_bytes):
            digest.update(np.ascontiguousarray(record.read(used[part])).data)
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.path = Path(folder) / f"{digest.hexdigest()[:32]}.pt"
        self._next_write = 0.0

    def read(self) -> dict[str, Any] | None:
        """Return the saved state, if there is one."""
        if not self.path.exists():
            return None
        return torch.load(self.path, map_location="cpu", weights_only=True)

    def write(self, state: dict[str, Any]) -> None:
        """Replace the file in one step, unless that was done very recently."""
        start = time.perf_counter()
        if start < self._next_write:
            return
        with tempfile.NamedTemporaryFile(
            dir=self.path.parent, prefix=self.path.stem, suffix=".part", delete=False
        ) as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, self.path)
        self._next_write = start + (time.perf_counter() - start) / _TIME_SHARE

    def remove(self) -> None:
        """Delete the file, and any half-written one that a killed process left."""
        for path in self.path.parent.glob(f"{self.path.stem}*"):
            path.unlink(missing_ok=True)
