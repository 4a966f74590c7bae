"""One Koopman operator for a whole record: DMD with delays on its leading POD modes."""

from collections.abc import Sequence
from itertools import takewhile

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ._gram import algebra_device, inner_products, narrow, precise
from ._growth import GrowthBound, backtest_ratio, iterate, shrinkage
from ._stability import runaway

RIDGES = (0.0, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3)
_ROUNDING = 1e-13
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
    kept = min(rank, max(1, int((values > _ROUNDING * values[-1]).sum())))
    vectors = narrow(vectors[:, -kept:].flip(1), frames)
    return (vectors if tall else _orthonormal(frames.T @ vectors)).T.contiguous()


def regressions(before: Tensor, after: Tensor, ridges: Sequence[float], affine: bool) -> Tensor:
    """Fit ``after = before @ matrix + drift`` for each ridge; the drift is the last row."""
    mean_before, mean_after = before.mean(0) * affine, after.mean(0) * affine
    before, after = before - mean_before, after - mean_after
    values, vectors = torch.linalg.eigh(before.T @ before)
    damped = values + values.new_tensor(ridges)[:, None] * values.mean()
    inverse = torch.where(values > _ROUNDING * values[-1], 1 / damped, 0.0)
    matrices = vectors @ (inverse[:, :, None] * (vectors.T @ (before.T @ after)))
    return torch.cat([matrices, (mean_after - mean_before @ matrices)[:, None]], 1)


def _companion(operator: Tensor) -> Tensor:
    """Return the matrix that takes a state of several frames one step on."""
    shift = torch.eye(len(operator) - 1).to(operator)[operator.shape[1] :]
    return torch.cat([shift, operator[:-1].T])


def advance(states: Tensor, operator: Tensor, steps: int) -> Tensor:
    """Continue (batch, delays, rank) coordinates by (batch, steps, rank)."""
    rank, size = operator.shape[1], operator.shape[0] - 1
    drift = pad(operator[-1], (size - rank, 0))[:, None]
    path = iterate(_companion(operator), drift, states.flatten(1).T, steps)
    return path[-rank:].view(rank, steps + 1, -1)[:, 1:].permute(2, 1, 0)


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

    def __init__(self, anchor: str, bound: tuple[float, ...] | None) -> None:
        super().__init__()
        self.affine = anchor == "last"
        #: The rate at which the operator that was last fitted outgrows its record, if it does.
        self.runaway = 0.0
        self.bound = GrowthBound.of(bound)
        # ``extent`` holds the record's radius and the operator's backtest.
        for name in ("origin", "modes", "operator", "extent"):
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

    def set_operator(self, runs: Tensor, ridge: float, growth: float) -> None:
        """Learn the step from (count, delays + 1, rank) consecutive coordinates."""
        before, after = runs[:, :-1], runs[:, -1]
        ridges = [ridge, *(other for other in RIDGES if other > ridge)]
        operators = regressions(before.flatten(1), after, ridges, self.affine)
        states = pad(before.flatten(1), (0, 1), value=1.0)
        operator, miss = operators[0], (states @ operators[0] - after).square().sum()
        if self.bound is not None and self.affine:
            # A larger ridge damps the weak modes, which are the ones that run away.
            close = takewhile(
                lambda o: (states @ o - after).square().sum() <= _STABLE_COST * miss, operators
            )
            rates = []
            for candidate in close:
                rates.append(runaway(_companion(candidate), runs, growth))
                if not rates[-1]:
                    operator, rates = candidate, []
                    break
            self.runaway = rates[0] if rates else 0.0
        backtest = backtest_ratio(miss, (after - before[:, -1]).square().sum())
        radius = runs.norm(dim=2).max()
        if self.runaway:
            radius, backtest = _UNSTABLE_RADIUS * radius, torch.ones_like(backtest)
        self.modes = self.modes[: runs.shape[2]].clone()
        self.operator = narrow(operator, self.modes)
        self.extent = narrow(torch.stack([radius, backtest]), self.modes)

    def forward(self, windows: Tensor, steps: int, live: Tensor | None, room: Tensor) -> Tensor:
        """Continue (batch, length, ...) windows by some steps; ``room`` eases the bound."""
        live = None if live is None else live.flatten()
        flat, delays = windows.flatten(2), self.delays
        states = self.encode(flat[:, -delays:] if self.affine else flat[:, :delays], live)
        known = 0 if self.affine else flat.shape[1] - delays
        future = advance(states, precise(self.operator), known + steps)[:, known:]
        if self.bound is not None:
            radius, backtest = precise(self.extent)
            radius = states.norm(dim=2).amax(1, keepdim=True).clamp(min=radius)
            limit = radius * self.bound.radii(backtest) * precise(room)
            future = future * shrinkage(future.square().sum(2), limit)[..., None]
        frames = narrow(future, self.modes) @ self.modes + self.origin
        return frames.view(len(windows), steps, *windows.shape[2:])
