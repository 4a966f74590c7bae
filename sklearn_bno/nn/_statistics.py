"""What a network knows of its flow without training."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

_STATIONARY_DRIFT = 0.35
_ENERGY_ROOM = 1.05
_CONSERVED = 1e-3
_SPREADING = 1.05


class FlowStatistics(nn.Module):
    """Every buffer that comes from the data, in z-scores on the trained grid.

    Attributes
    ----------
    mean_flow, activity, reach : Tensor of shape (channels, *grid)
        Each cell's mean, and its RMS and largest departure from that.
    seen : Tensor of shape (channels, *grid)
        The cells that held values.
    fluctuation, pace : Tensor of shape (channels, 1, ...)
        Each channel's RMS departure from the mean flow, and its RMS change in one step.
    induction : Tensor of shape (channels, 1, ...)
        The RMS of its inverse gradient, if the corrector reads that.
    conserved : Tensor of shape (channels, 1, ...)
        Whether its mean over the grid never changed.
    drift, energy, peak : Tensor of shape (channels, 1, ...)
        How much the record wandered, in units of ``fluctuation``. ``drift`` is the usual distance
        of a running mean from the mean flow. ``energy`` is the highest running mean of the
        squared departure, and ``peak`` the highest in one frame. They are infinite unless the
        record is long and stationary.
    """

    mean_flow: Tensor
    activity: Tensor
    reach: Tensor
    seen: Tensor
    fluctuation: Tensor
    pace: Tensor
    induction: Tensor
    conserved: Tensor
    drift: Tensor
    energy: Tensor
    peak: Tensor

    def __init__(self, channels: int, grid: Sequence[int]) -> None:
        super().__init__()
        for name in ("mean_flow", "activity", "reach"):
            self.register_buffer(name, torch.zeros(channels, *grid))
        self.register_buffer("seen", torch.ones(channels, *grid, dtype=torch.bool))
        for name in ("fluctuation", "pace", "induction"):
            self.register_buffer(name, torch.ones(channels, *[1] * len(grid)))
        self.register_buffer("conserved", torch.zeros_like(self.pace, dtype=torch.bool))
        for name in ("drift", "energy", "peak"):
            self.register_buffer(name, torch.full_like(self.pace, torch.inf))

    def live(self, present: Tensor | None) -> Tensor:
        """Return the cells that were seen and are not in the body of the run at hand."""
        return self.seen if present is None else self.seen & present

    def cell_mean(self, fields: Tensor) -> Tensor:
        """Average (..., channels, *grid) fields over the seen cells; the others hold 0."""
        axes = self.seen.ndim - 1
        total = fields.reshape(*fields.shape[: fields.ndim - axes], -1).sum(-1)
        return (total / self.seen.reshape(len(self.seen), -1).sum(1).clamp(min=1))[
            (..., *[None] * axes)
        ]

    def departure(self, frames: Tensor) -> Tensor:
        """Return frames less the mean flow, in fluctuations."""
        return (frames - self.mean_flow) * self.seen / self.fluctuation

    def _wandering(self, frames: Tensor, span: float) -> Tensor:
        drift, energy = torch.zeros_like(frames[0]), torch.ones_like(self.pace)
        departures, seen = self.departure(frames), []
        for departure, power in zip(departures, self.cell_mean(departures.square()), strict=True):
            drift, energy = drift.lerp(departure, 1 / span), energy.lerp(power, 1 / span)
            seen.append(torch.stack([self.cell_mean(drift.square()).sqrt(), energy, power]))
        drifts, energies, powers = torch.stack(seen, 1)
        return torch.stack([drifts.mean(0), energies.amax(0), powers.amax(0)])

    def measure_wandering(self, runs: Iterable[Tensor], span: float) -> None:
        """Take the last three statistics from runs of frames, in running means of some span."""
        drift, energy, peak = torch.stack([self._wandering(run, span) for run in runs]).amax(0)
        if drift.max() < _STATIONARY_DRIFT:
            self.drift, self.peak = drift, peak.clamp(min=1)
            self.energy = _ENERGY_ROOM * energy.clamp(min=1)

    def measure(self, frames: Tensor, changes: Tensor, seen: Tensor) -> None:
        """Take the statistics from (count, channels, *grid) frames and one-step changes."""

        def size(squares: Tensor) -> Tensor:
            sizes = self.cell_mean(squares).sqrt()
            return torch.where(sizes > 0, sizes, 1.0)

        low, high = frames.aminmax(dim=0)
        self.seen = seen
        self.mean_flow = frames.mean(0)
        self.activity = (frames - self.mean_flow).square_().mean(0).sqrt() * (high > low)
        # A rollout leaves still cells alone, unless the flow has been spreading into such cells.
        still = (frames[: (len(frames) + 1) // 2] == frames[0]).all(0) & seen
        if still.sum() > _SPREADING * ((high == low) & seen).sum():
            self.activity += torch.finfo(frames.dtype).eps * seen
        self.reach = torch.maximum(high - self.mean_flow, self.mean_flow - low)
        self.fluctuation, self.pace = size(self.activity**2), size(changes.square().mean(0))
        gained = self.cell_mean(changes * seen).square().mean(0).sqrt()
        self.conserved = (gained < _CONSERVED * self.pace) & (seen[0].numel() > 1)
