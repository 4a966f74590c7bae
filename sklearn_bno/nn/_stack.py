"""The trained part of the grid architecture: Banach layers, and their rollout."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ._convolution import convolution_precision
from ._koopman import Koopman
from ._unet import UNet

# How far a rollout may go beyond what the record and the window have shown.
_HEADROOM = 1.5


class GridStack(nn.Module):
    """Layers that forecast ``leads`` frames of z-scores at once, each refining the last.

    The first layer corrects the last frame. Each later one also sees the estimate so far
    and, unless ``rank`` is None, the DMD of the window that ends on that estimate.

    Parameters
    ----------
    channels : int
    grid : sequence of int
        With no more than three axes.
    strides : sequence of sequence of int
        The U-Net's plan.
    history : int
        The most recent frames, which the convolutions see.
    leads : int
    rank : int or None
    n_layers, kernel_size : int
    share_weights : bool
    periodic : sequence of bool
    """

    mean_flow: Tensor
    activity: Tensor
    reach: Tensor
    fluctuation: Tensor
    pace: Tensor
    seen: Tensor

    def __init__(
        self,
        channels: int,
        grid: Sequence[int],
        strides: Sequence[Sequence[int]],
        history: int,
        leads: int,
        rank: int | None,
        n_layers: int,
        kernel_size: int,
        share_weights: bool,
        periodic: Sequence[bool],
    ) -> None:
        super().__init__()
        self.history, self.leads, self.n_layers = history, leads, n_layers
        self.grid, self.periodic = as_plane(grid, 1), as_plane(periodic, False)
        self.koopman = Koopman(rank, max_growth=2.0) if rank and n_layers > 1 else None
        later = history + leads * (2 if rank else 1)
        inputs = [history] + [later] * (n_layers - 1)
        statics = 2 * channels + len(self.grid)
        self.layers: Any = nn.ModuleList(
            UNet(
                channels * count,
                statics,
                channels * leads,
                self.grid,
                strides,
                kernel_size,
                self.periodic,
            )
            for count in (inputs[-1:] if share_weights else inputs)
        )
        for name in ("mean_flow", "activity", "reach"):
            self.register_buffer(name, torch.zeros(channels, *grid))
        self.register_buffer("seen", torch.ones(channels, *grid, dtype=torch.bool))
        for name in ("fluctuation", "pace"):
            self.register_buffer(name, torch.ones(channels, *[1] * len(grid)))

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights."""
        for layer in self.layers:
            layer.reset(generator)

    def adapt(self, frames: Tensor, changes: Tensor, seen: Tensor) -> None:
        """Take statistics from (count, channels, *grid) frames and one-step changes."""

        def size(squares: Tensor) -> Tensor:
            cells = seen.reshape(len(seen), -1).sum(1).clamp(min=1)
            sizes = (squares.reshape(len(seen), -1).sum(1) / cells).sqrt()
            return torch.where(sizes > 0, sizes, 1.0).view_as(self.pace)

        low, high = frames.aminmax(dim=0)
        self.seen = seen
        self.mean_flow = frames.mean(0)
        self.activity = (frames - self.mean_flow).square_().mean(0).sqrt() * (high > low)
        self.reach = torch.maximum(high - self.mean_flow, self.mean_flow - low)
        self.fluctuation, self.pace = size(self.activity**2), size(changes.square().mean(0))

    def _settings(self) -> list[Tensor]:
        """Return each layer's features of the mean flow, its activity and the position."""
        axes = [
            torch.linspace(-1, 1, size, device=self.reach.device) * (not wraps)
            for size, wraps in zip(self.grid, self.periodic, strict=True)
        ]
        fixed = torch.cat([self.mean_flow, self.activity / self.fluctuation]).view(-1, *self.grid)
        statics = torch.cat([fixed, torch.stack(torch.meshgrid(*axes, indexing="ij"))])[None]
        return [layer.setting(statics) for layer in self.layers]

    def _refine(self, windows: Tensor, settings: list[Tensor]) -> Tensor:
        """Return (batch, leads, channels, *grid) from windows that are 0 in unseen cells."""
        recent, size = windows[:, -self.history :], self.pace
        # A mean flow that dwarfs the fluctuation would hide it from the convolutions.
        level = self.mean_flow * (1 - (3 * self.fluctuation).clamp(max=1))
        # Changes get their own scale, for flows that move little from frame to frame.
        inputs = torch.cat(
            [recent.diff(dim=1) / size, (recent[:, -1:] - level) / self.fluctuation], 1
        )
        estimate = windows[:, -1:].expand(-1, self.leads, *windows.shape[2:])
        features = None
        for depth in range(self.n_layers):
            own = depth % len(self.layers)
            guesses = []
            if depth or len(self.layers) < self.n_layers:
                guesses.append(estimate - windows[:, -1:])
                if self.koopman is not None:
                    known = torch.cat([windows[:, 1:], estimate[:, :1]], 1) if depth else windows
                    first_lead = 0 if depth else 1
                    guesses.append(
                        self.koopman(known, steps=self.leads, first_lead=first_lead) - estimate
                    )
            fields = (
                torch.cat([inputs, *(guess / size for guess in guesses)], 1) if guesses else inputs
            )
            with convolution_precision(self, windows.device, len(self.grid)):
                features = settings[own] if features is None else features + settings[own]
                change, features = self.layers[own](
                    fields.reshape(len(fields), -1, *self.grid), features
                )
            estimate = estimate + change.reshape(estimate.shape) * size
        return estimate

    def forward(self, windows: Tensor) -> Tensor:
        """Forecast (batch, leads, channels, *grid) from (batch, length, channels, *grid)."""
        with convolution_precision(self, windows.device, len(self.grid)):
            settings = self._settings()
        return self._refine(windows, settings)

    def roll_out(self, windows: Tensor, steps: int) -> Tensor:
        """Forecast any number of frames.

        Each frame is the mean of the forecasts that up to ``leads`` earlier steps made
        of it, which cancels much of their error at no cost.
        """
        settings, last = self._settings(), windows[:, -1]
        recent = windows[:, -self.history :]
        frozen = ~self.seen | ((self.activity == 0) & (recent == last[:, None]).all(1))
        # Any cell may come to hold what the most active one has, but no more.
        limit = _HEADROOM * self.reach.reshape(len(self.reach), -1).amax(1).view_as(
            self.fluctuation
        )
        windows = windows * self.seen
        pending: list[Tensor] = []
        future = windows.new_empty(len(windows), steps, *windows.shape[2:])
        for step in range(steps):
            pending = [self._refine(windows, settings), *pending[: self.leads - 1]]
            frame = torch.stack([guess[:, age] for age, guess in enumerate(pending)]).mean(0)
            bound = (windows[:, -1] - self.mean_flow).abs().maximum(limit)
            frame = frame.clamp(self.mean_flow - bound, self.mean_flow + bound)
            future[:, step] = frame = torch.where(frozen, last, frame)
            windows = torch.cat([windows[:, 1:], (frame * self.seen)[:, None]], 1)
        return future


def as_plane(values: Sequence, filler: object) -> tuple:
    """Give a scalar or a line the two axes that the convolutions need."""
    return (filler,) * (2 - len(values)) + tuple(values)
