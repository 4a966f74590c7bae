"""How much of a fit goes to measuring its model, and fitting that into a time limit."""

import time
from typing import NamedTuple, Self

from ..data import Examples
from ..nn import Network
from ._environment import own_settings
from ._feed import Feed

#: Held-out rollouts reach at least this lead, whatever the horizon.
CALIBRATED_LEADS = 9
#: A band is calibrated on many rollouts to the first of these leads, and a few to the second.
BAND_LEADS = (3, 24)
# The share of a time limit that measuring takes, and the most that it may take to be sound.
_USUAL_SHARE, _MOST_SHARE = 0.08, 0.2
_VALIDATION_SHARE = 0.02


class Effort(NamedTuple):
    """The rows that weigh the branches, give members their errors, and measure the losses.

    The last two are the short and the long rollouts that calibrate the band.
    """

    blend: int
    errors: int
    losses: int
    short: int
    long: int

    def with_band(self, rows: int) -> Self:
        """Return the effort with another number of short rollouts, and long ones to match."""
        return self._replace(short=rows, long=round(0.375 * rows) * (rows > 3))


FULL = Effort(64, 64, 64, 16, 6)
_AMPLE = (FULL, Effort(48, 64, 32, 8, 2), Effort(24, 32, 12, 4, 2), Effort(16, 16, 8, 2, 0))
_SPARING = (
    Effort(8, 8, 4, 1, 0),
    Effort(4, 8, 2, 0, 0),
    Effort(2, 4, 1, 0, 0),
    Effort(0, 4, 1, 0, 0),
)
_LEAST = Effort(0, 2, 1, 0, 0)


class Costs(NamedTuple):
    """The seconds, for one row, of a forecast of one step and of a further step."""

    first: float
    further: float
    horizon: int

    @classmethod
    def measure(cls, feed: Feed, head: Examples, seconds: float) -> Self:
        """Time a few rows, taking little of a limit of some seconds."""
        module, rows = (
            feed.module.eval(),
            head.spaced(max(1, min(8, 2**14 // head.record.live.size))),
        )
        assert isinstance(module, Network)
        batch = feed.training_batch(rows.windows[:, -module.reads :])
        # The first call pays for setting up the convolutions, which matters on a small grid.
        for _ in range(2):
            start = time.perf_counter()
            with own_settings(feed.device):
                module.stack(batch).cpu()
            middle = time.perf_counter()
            list(feed.forecasts(rows.windows, 1))
            end = time.perf_counter()
            if end - start > 0.02 * seconds:
                break
        return cls((end - middle) / len(rows), (middle - start) / len(rows), head.horizon)

    def _rollout(self, leads: int, effort: Effort, members: int = 1) -> float:
        steps = leads * members - 1
        if not effort.blend:
            return self.first + 1.2 * self.further * steps
        # A blend tries its branches on the window first, and for longer before a long forecast.
        return 2 * self.first + 1.2 * self.further * (steps + 6 * (leads > 3))

    def of_assessment(self, effort: Effort, networks: int = 1) -> float:
        """Return the seconds that the losses and the band take, with several networks averaged."""
        single = self._replace(further=networks * self.further)._rollout
        leads = max(CALIBRATED_LEADS * (effort.losses > 1), self.horizon)
        return effort.losses * (single(leads, effort) + single(self.horizon, effort)) + sum(
            rows * (single(leads, effort) + 2 * self._rollout(leads, effort, 9))
            for rows, leads in zip((effort.short, effort.long), BAND_LEADS, strict=True)
        )

    def of(self, effort: Effort) -> float:
        """Return the seconds of all that follows training."""
        blend = effort.blend * 1.3 * self._rollout(max(CALIBRATED_LEADS, self.horizon), effort)
        errors = effort.errors * (2 * self._rollout(2, effort) if effort.blend else self.first)
        return blend + errors + self.of_assessment(effort)

    def affordable(self, seconds: float) -> Effort:
        """Return the most thorough effort that suits a time limit."""
        shares = {_USUAL_SHARE: _AMPLE, _MOST_SHARE: _SPARING}
        fitting = (
            e for share, some in shares.items() for e in some if self.of(e) <= share * seconds
        )
        return next(fitting, _LEAST)

    def within(self, seconds: float, planned: Effort, networks: int) -> Effort:
        """Return the planned effort, or a lesser one whose assessment ends in time."""
        lesser = (
            e
            for e in (planned, *_AMPLE, *_SPARING)
            if e <= planned and e.short >= min(1, planned.short)
        )
        efforts = [planned, *lesser]
        return next((e for e in efforts if self.of_assessment(e, networks) <= seconds), efforts[-1])

    def validation_rows(self, seconds: float) -> int:
        """Return how many rows can be validated after an epoch."""
        return max(1, min(FULL.losses, int(_VALIDATION_SHARE * seconds / self.further)))
