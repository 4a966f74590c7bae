"""Repeating a stack's step, within what the record has shown."""

from collections.abc import Callable

import torch
from torch import Tensor

from ._batch import Drive
from ._stack import Encodings, GridStack
from ._statistics import FlowStatistics
from ._tuning import Tuning

#: Takes a step's number, its windows and the stack's next frame, and returns a member's.
Stir = Callable[[int, Tensor, Tensor], Tensor]


class _Governor:
    """Holds a rollout's running mean and energy to those of a stationary record."""

    def __init__(self, flow: FlowStatistics, windows: Tensor, tuning: Tuning) -> None:
        self.flow, self.tuning, self.share = flow, tuning, 1 / tuning.span
        strength = flow.cell_mean(flow.departure(windows).square()).mean(1)
        # A run that is stronger than the record keeps its strength.
        self.most_energy = torch.where(strength > flow.peak, flow.energy * strength, flow.energy)
        self.ordinary = (strength <= flow.peak) & (strength * flow.peak**2 >= 1)
        self.drift, self.energy = torch.zeros_like(windows[:, 0]), torch.ones_like(strength)
        self.lasting_energy = self.energy

    def __call__(self, frame: Tensor, spans: float | None) -> tuple[Tensor, Tensor]:
        """Return the frame to go on from, and the one to report.

        Only the second has the drift taken out: a network that is pushed off its own mean
        flow stops oscillating. A member's means are over all its ``spans`` so far.
        """
        flow, given = self.flow, self.flow.departure(frame)
        power = flow.cell_mean(given.square())
        spent = self.energy.lerp(power, self.share) > self.most_energy
        departure = given * torch.where(spent, self.most_energy / power, 1.0).clamp(max=1).sqrt()
        self.energy = self.energy.lerp(power, self.share).minimum(self.most_energy)
        self.drift = self.drift.lerp(departure, self.share / (spans or 1))
        wandered = ((spans or 1) * flow.cell_mean(self.drift.square())).sqrt()
        excess = (1 - flow.drift / wandered).nan_to_num(0).clamp(min=0)
        reported = departure - excess * self.drift
        if spans is not None:
            reported = reported * self._gain(reported, spans)
        going_on, shown = (
            frame + (one - given) * flow.fluctuation for one in (departure, reported)
        )
        return going_on, shown

    def _gain(self, departure: Tensor, spans: float) -> Tensor:
        """Return what brings a member's energy to within the record's own scatter."""
        power = self.flow.cell_mean(departure.square())
        self.lasting_energy = energy = self.lasting_energy.lerp(power, self.share / spans)
        allowed = self.flow.energy ** (self.tuning.usual_scatter / spans**0.5)
        gain, most = (energy.clamp(1 / allowed, allowed) / energy).sqrt(), self.tuning.most_gain
        return torch.where(self.ordinary, gain.clamp(1 / most, most), 1.0)


def roll_out(
    stack: GridStack,
    windows: Tensor,
    room: Tensor,
    drive: Drive | None,
    present: Tensor | None,
    stir: Stir | None = None,
) -> Tensor:
    """Forecast a frame for each column of ``room``, which widens the bounds, from prepared windows.

    Each frame is the mean of the forecasts that up to ``leads`` earlier steps made
    of it, which cancels much of their error at no cost. Members, which have a ``stir``, take
    single steps, as that mean would damp them. Cells that are not ``present`` are in this run's
    body.
    """
    flow, last = stack.statistics, windows[:, -1]
    encodings: Encodings = {}
    live = flow.live(present)
    recent = windows[:, -stack.memory :]
    frozen = ~live | ((flow.activity == 0) & (recent == last[:, None]).all(1))
    # Any cell may come to hold what the most active one has, but no more.
    reach = flow.reach.reshape(len(flow.reach), -1).amax(1).view_as(flow.fluctuation)
    limit, windows = stack.tuning.headroom * reach, windows * live
    governor = _Governor(flow, recent, stack.tuning) if flow.energy.isfinite().all() else None
    pending: list[Tensor] = []
    future = windows.new_empty(len(windows), room.shape[1], *windows.shape[2:])
    for step, factor in enumerate(room.T[(..., *[None] * flow.seen.ndim)]):
        drivers = None if drive is None else drive.channels(step, flow.seen.shape[1:])
        if stir is None:
            guesses = stack.step(windows, drivers, step, encodings)
            pending = [guesses, *pending[: stack.leads - 1]]
            frame = torch.stack([guess[:, age] for age, guess in enumerate(pending)]).mean(0)
        else:
            guesses = stack.step(windows, drivers, step, encodings, in_turn=True)
            frame = stir(step, windows, guesses[:, 0])
        bound = (windows[:, -1] - flow.mean_flow).abs().maximum(factor * limit)
        frame = frame.clamp(flow.mean_flow - bound, flow.mean_flow + bound)
        reported = frame
        if governor is not None and step >= stack.tuning.span / 10:
            frame, reported = governor(frame, max(1, step / stack.tuning.span) if stir else None)
        frame, future[:, step] = (torch.where(frozen, last, one) for one in (frame, reported))
        windows = torch.cat([windows[:, 1:], (frame * live)[:, None]], 1)
    return future
