"""One Koopman operator for a whole record: DMD with delays on its leading POD modes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ._gram import inner_products, precise
from ._growth import GrowthBound, backtest_ratio, iterate, shrinkage

RIDGES = (0.0, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3)
_ROUNDING = 1e-13


def principal_modes(frames: Tensor, rank: int) -> Tensor:
    """Return up to ``rank`` orthonormal POD modes of (frames, cells), strongest first."""
    tall = len(frames) > frames.shape[1]
    products, _ = inner_products((frames.T if tall else frames)[None], centre=False)
    values, vectors = torch.linalg.eigh(products[0])
    kept = min(rank, max(1, int((values > _ROUNDING * values[-1]).sum())))
    vectors = vectors[:, -kept:].flip(1).to(frames)
    return (vectors if tall else torch.linalg.qr(frames.T @ vectors).Q).T.contiguous()


def regressions(before: Tensor, after: Tensor, ridges: Sequence[float], affine: bool) -> Tensor:
    """Fit ``after = before @ matrix + drift`` for each ridge; the drift is the last row."""
    mean_before, mean_after = before.mean(0) * affine, after.mean(0) * affine
    before, after = before - mean_before, after - mean_after
    values, vectors = torch.linalg.eigh(before.T @ before)
    damped = values + values.new_tensor(ridges)[:, None] * values.mean()
    inverse = torch.where(values > _ROUNDING * values[-1], 1 / damped, 0.0)
    matrices = vectors @ (inverse[:, :, None] * (vectors.T @ (before.T @ after)))
    return torch.cat([matrices, (mean_after - mean_before @ matrices)[:, None]], 1)


def advance(states: Tensor, operator: Tensor, steps: int) -> Tensor:
    """Continue (batch, delays, rank) coordinates by (batch, steps, rank)."""
    rank, size = operator.shape[1], operator.shape[0] - 1
    shift = torch.eye(size).to(operator)[rank:]
    companion = torch.cat([shift, operator[:-1].T])
    drift = pad(operator[-1], (size - rank, 0))[:, None]
    path = iterate(companion, drift, states.flatten(1).T, steps)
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
        self.bound = GrowthBound.of(bound)
        # ``extent`` holds the record's radius and the operator's backtest.
        for name in ("origin", "modes", "operator", "extent"):
            self.register_buffer(name, torch.zeros(0))

    @property
    def delays(self) -> int:
        """The number of frames in a state."""
        return (len(self.operator) - 1) // len(self.modes)

    def set_basis(self, frames: Tensor, rank: int) -> None:
        """Find the modes of a sample of (frames, cells)."""
        self.origin = frames.mean(0) * self.affine
        self.modes = principal_modes(frames - self.origin, rank)

    def encode(self, frames: Tensor) -> Tensor:
        """Return the float64 coordinates of (..., cells) frames."""
        return precise((frames.to(self.modes.dtype) - self.origin) @ self.modes.T)

    def set_operator(self, runs: Tensor, ridge: float) -> None:
        """Learn the step from (count, delays + 1, rank) consecutive coordinates."""
        before, after = runs[:, :-1], runs[:, -1]
        operator = regressions(before.flatten(1), after, [ridge], self.affine)[0]
        miss = advance(before, operator, 1)[:, 0] - after
        backtest = backtest_ratio(miss.square().sum(), (after - before[:, -1]).square().sum())
        self.modes = self.modes[: runs.shape[2]].clone()
        self.operator = operator.to(self.modes)
        self.extent = torch.stack([runs.norm(dim=2).max(), backtest]).to(self.modes)

    def forward(self, windows: Tensor, steps: int) -> Tensor:
        """Continue (batch, length, ...) windows by (batch, steps, ...)."""
        flat, delays = windows.flatten(2), self.delays
        states = self.encode(flat[:, -delays:] if self.affine else flat[:, :delays])
        known = 0 if self.affine else flat.shape[1] - delays
        future = advance(states, precise(self.operator), known + steps)[:, known:]
        if self.bound is not None:
            radius, backtest = precise(self.extent)
            radius = states.norm(dim=2).amax(1, keepdim=True).clamp(min=radius)
            limit = radius * self.bound.radii(backtest)
            future = future * shrinkage(future.square().sum(2), limit)[..., None]
        frames = future.to(self.modes) @ self.modes + self.origin
        return frames.view(len(windows), steps, *windows.shape[2:])
