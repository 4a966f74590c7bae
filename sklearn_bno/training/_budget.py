"""How far a fit has come, by whichever of its limits is nearest."""

import math
import time
from dataclasses import dataclass

# After a stall, the rate falls to zero within this share of the training so far.
_WIND_DOWN = 0.6


@dataclass
class Budget:
    """The limits of one call to ``fit``, and what has been used of each."""

    max_examples: float = math.inf
    max_steps: float = math.inf
    max_seconds: float = math.inf
    examples: int = 0
    steps: int = 0
    seconds: float = 0.0
    #: The share of the limits at which the fit began to wind down, if it did so early.
    stalled_at: float | None = None

    def start_clock(self) -> None:
        """Count time from now on, after any that a checkpoint had used."""
        self._origin = time.perf_counter() - self.seconds

    def read_clock(self) -> None:
        """Bring ``seconds`` up to date."""
        self.seconds = time.perf_counter() - self._origin

    def share(self, part: float) -> "Budget":
        """Return a new budget with a part of these limits."""
        return Budget(part * self.max_examples, part * self.max_steps, part * self.max_seconds)

    def used_of(self, whole: "Budget") -> float:
        """Return the share of another budget's limits that this one has used."""
        return max(
            self.examples / whole.max_examples,
            self.steps / whole.max_steps,
            self.seconds / whole.max_seconds,
        )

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
        done, stalled = self.used_of(self), self.stalled_at
        if stalled is not None:
            done = stalled + (1 - stalled) * (done / stalled - 1) / _WIND_DOWN
        return min(1.0, done)
