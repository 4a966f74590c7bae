"""How far a fit has come, by whichever of its limits is nearest."""

import math
import time
from dataclasses import dataclass


@dataclass
class Schedule:
    """The progress of one call to ``fit``.

    Attributes
    ----------
    max_examples, max_steps, max_seconds : float
        The limits; infinite where there is none.
    examples, steps, epochs, seconds : int or float
        What has been used of each.
    """

    max_examples: float = math.inf
    max_steps: float = math.inf
    max_seconds: float = math.inf
    examples: int = 0
    steps: int = 0
    epochs: int = 0
    seconds: float = 0.0

    def start_clock(self) -> None:
        """Count time from now on, after any that a checkpoint had used."""
        self._origin = time.perf_counter() - self.seconds

    def read_clock(self) -> None:
        """Bring ``seconds`` up to date."""
        self.seconds = time.perf_counter() - self._origin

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
