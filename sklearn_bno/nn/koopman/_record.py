"""One Koopman operator for a whole record: DMD with delays on its leading POD modes."""

from collections.abc import Sequence
from itertools import takewhile

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .._batch import Drive
from ._gram import algebra_device, inner_products, narrow, precise
from ._growth import GrowthBound, backtest_ratio, shrinkage
from ._linear import RIDGES, ROUNDING, advance, companion, fit_operators
from ._stability import runaway

_GAPPY_RIDGE = 1e-4
# Stability may cost this factor of the squared error. Failing that, the bound is drawn in.
_STABLE_COST, _UNSTABLE_RADIUS = 2.0, 0.6


def _orthonormal(columns: Tensor) -> Tensor:
    return torch.linalg.qr(columns.to(algebra_device(columns))).Q.to(columns.device)


def principal_modes(frames: Tensor, rank: int) -> Tensor:
    """Return up to ``rank`` orthonormal POD modes of (frames, cells), strongest first."""
    tall = len(frames) > frames.shape[1]
    products, _ = inner_products((frames.T if tall else frames)[None], centre=False)
    values, vectors = torch.linalg.eigh(products[0])
    kept = min(rank, max(1, int((values > ROUNDING * values[-1]).sum())))
    vectors = narrow(vectors[:, -kept:].flip(1), frames)
    return (vectors if tall else _orthonormal(frames.T @ vectors)).T.contiguous()


class GlobalKoopman(nn.Module):
    """A learned linear step from the last few frames' mode coordinates to the next.

    Parameters
    ----------
    anchor : {"last", "first"}
        The end of the window from which it steps.
    bound : tuple or None
        How far a forecast may stray from the record's mean: a :class:`GrowthBound`.
    """

    origin: Tensor
    modes: Tensor
    operator: Tensor
    extent: Tensor
    gains: Tensor
    field_modes: Tensor

    def __init__(self, anchor: str, bound: tuple[float, ...] | None) -> None:
        super().__init__()
        self.affine = anchor == "last"
        #: The rate at which the operator that was last fitted outgrows its record, if it does.
        self.runaway = 0.0
        self.bound = GrowthBound.of(bound)
        # ``extent`` holds the record's radius and the operator's backtest. With inputs, this is
        # DMD with control: ``gains`` act on their numbers, and on fields in ``field_modes``.
        for name in ("origin", "modes", "operator", "extent", "gains", "field_modes"):
            self.register_buffer(name, torch.zeros(0))

    @property
    def delays(self) -> int:
        """The number of frames in a state."""
        return (len(self.operator) - 1) // len(self.modes) if len(self.modes) else 1

    def set_basis(self, frames: Tensor, rank: int) -> None:
        """Find the modes of a sample of (frames, cells)."""
        self.origin = frames.mean(0) * self.affine
        self.modes = principal_modes(frames - self.origin, rank)

    def encode(self, frames: Tensor, live: Tensor | None = None) -> Tensor:
        """Return the float64 coordinates of (..., cells) frames, from their live cells alone."""
        departures = frames.to(self.modes.dtype) - self.origin
        if live is None or not (lacking := self.modes[:, ~live]).any():
            return precise(departures @ self.modes.T)
        lacking = precise(lacking)
        overlaps = (1 + _GAPPY_RIDGE) * torch.eye(len(lacking)).to(lacking) - lacking @ lacking.T
        return precise((departures * live) @ self.modes.T) @ torch.linalg.inv(overlaps)

    def controls(self, drive: Drive | None, steps: range, grid: Sequence[int]) -> Tensor | None:
        """Return the (batch, steps, count) controls of some steps after the windows."""
        if drive is None:
            return None
        numbers = precise(drive.numbers[:, drive.start + steps.start : drive.start + steps.stop])
        if not len(self.field_modes):
            return numbers
        fields = (drive.fields(step, grid).flatten(1).to(self.field_modes) for step in steps)
        return torch.cat(
            [numbers, precise(torch.stack([f @ self.field_modes.T for f in fields], 1))], 2
        )

    def set_field_modes(self, fields: Tensor, rank: int) -> None:
        """Find the modes of a sample of (steps, values) input fields, scaled to give z-scores."""
        self.field_modes = principal_modes(fields, rank) / fields.shape[1] ** 0.5

    def set_operator(
        self, runs: Tensor, controls: Tensor | None, ridge: float, growth: float
    ) -> None:
        """Learn the step from (count, delays + 1, rank) consecutive coordinates."""
        before, after = runs[:, :-1], runs[:, -1]
        ridges = [ridge, *(other for other in RIDGES if other > ridge)]
        operators, size = fit_operators(runs, controls, ridges, self.affine), before[0].numel()
        states = (
            before.flatten(1) if controls is None else torch.cat([before.flatten(1), controls], 1)
        )
        states = pad(states, (0, 1), value=1.0)
        operator, miss = operators[0], (states @ operators[0] - after).square().sum()
        if self.bound is not None and self.affine:
            # A larger ridge damps the weak modes, which are the ones that run away.
            close = takewhile(
                lambda o: (states @ o - after).square().sum() <= _STABLE_COST * miss, operators
            )
            rates = []
            for candidate in close:
                rates.append(runaway(companion(candidate, size), runs, growth))
                if not rates[-1]:
                    operator, rates = candidate, []
                    break
            self.runaway = rates[0] if rates else 0.0
        backtest = backtest_ratio(miss, (after - before[:, -1]).square().sum())
        radius = runs.norm(dim=2).max()
        if self.runaway:
            radius, backtest = _UNSTABLE_RADIUS * radius, torch.ones_like(backtest)
        self.modes = self.modes[: runs.shape[2]].clone()
        self.operator = narrow(torch.cat([operator[:size], operator[-1:]]), self.modes)
        self.gains = narrow(operator[size:-1], self.modes)
        self.extent = narrow(torch.stack([radius, backtest]), self.modes)

    def forward(
        self, windows: Tensor, steps: int, live: Tensor | None, room: Tensor, drive: Drive | None
    ) -> Tensor:
        """Continue (batch, length, ...) windows by some steps; ``room`` eases the bound."""
        live = None if live is None else live.flatten()
        flat, delays = windows.flatten(2), self.delays
        states = self.encode(flat[:, -delays:] if self.affine else flat[:, :delays], live)
        known = 0 if self.affine else flat.shape[1] - delays
        controls, operator = (
            self.controls(drive, range(-known, steps), windows.shape[3:]),
            self.operator,
        )
        if controls is not None:
            operator = torch.cat([operator[:-1], self.gains, operator[-1:]])
        future = advance(states, precise(operator), known + steps, controls)[:, known:]
        if self.bound is not None:
            radius, backtest = precise(self.extent)
            radius = states.norm(dim=2).amax(1, keepdim=True).clamp(min=radius)
            limit = radius * self.bound.radii(backtest) * precise(room)
            future = future * shrinkage(future.square().sum(2), limit)[..., None]
        frames = narrow(future, self.modes) @ self.modes + self.origin
        return frames.view(len(windows), steps, *windows.shape[2:])
