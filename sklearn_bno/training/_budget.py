"""How far a fit has come, by whichever of its limits is nearest."""

import math
import time
from dataclasses import dataclass


@dataclass
class Budget:
    """The limits of one call to ``fit``, and what has been used of each."""

    max_examples: float = math.inf
    max_steps: float = math.inf
    max_seconds: float = math.inf
    examples: int = 0
    steps: int = 0
    seconds: float = 0.0

    def start_clock(self) -> None:
        """Count time from now on, after any that a checkpoint had used."""
        self._origin = time.perf_counter() - self.seconds

    def read_clock(self) -> None:
        """Bring ``seconds`` up to date."""
        self.seconds = time.perf_counter() - self._origin

    def max_epochs(self, rows: int, batch_size: int) -> int:
        """Return the most passes over some rows that the limits allow."""
        return math.ceil(min(self.max_examples / rows, self.max_steps / -(-rows // batch_size)))

    @property
    def time_share(self) -> float:
        """The share of the time limit that is used."""
        return self.seconds / self.max_seconds

    @property
    def progress(self) -> float:
        """The share of the fit that is done. One step is always taken."""
        if not self.steps:
            return 0.0
        shares = self.examples / self.max_examples, self.steps / self.max_steps, self.time_share
        return min(1.0, max(shares))
