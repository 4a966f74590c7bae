"""The trained part of the grid architecture: one step of its Banach layers."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from ._batch import Batch
from ._corrector import Corrector, CorrectorFactory, Plugged
from ._forecaster import Stack
from ._statistics import FlowStatistics
from ._tuning import Tuning
from ._unet import UNet
from .koopman import Koopman


class GridStack(Stack):
    """Layers that forecast ``leads`` frames of z-scores at once, each refining the last.

    The first layer corrects the last frame. Each later one also sees the estimate so far
    and, unless ``rank`` is None, the DMD of the window that ends on that estimate.

    Parameters
    ----------
    channels : int
    grid : sequence of int
        With no more than three axes.
    periodic : sequence of bool
    rank : int or None
    tuning : Tuning
    memory : int
        The most recent frames, which the correctors see.
    leads, n_layers, kernel_size : int
    share_weights : bool
    corrector : callable or None
        What builds the user's module.
    unet : dict
        Otherwise, the plan of the U-Net.
    """

    def __init__(
        self,
        channels: int,
        grid: Sequence[int],
        periodic: Sequence[bool],
        rank: int | None,
        tuning: Tuning,
        memory: int,
        leads: int,
        n_layers: int,
        kernel_size: int,
        share_weights: bool,
        corrector: CorrectorFactory | None,
        unet: dict[str, Any],
    ) -> None:
        super().__init__()
        self.memory, self.leads, self.n_layers, self.tuning = memory, leads, n_layers, tuning
        self.grid, self.periodic = as_plane(grid, 1), as_plane(periodic, False)
        self.statistics = FlowStatistics(channels, grid)
        self.koopman = None
        if rank and n_layers > 1:
            self.koopman = Koopman(rank, delays=tuning.delays, max_growth=tuning.layer_growth)
        fixed, outputs = 2 * channels + len(self.grid), channels * leads

        def build(inputs: int) -> Corrector:
            if corrector is not None:
                return Plugged(corrector, inputs + fixed, outputs, grid)
            return UNet(inputs, fixed, outputs, self.grid, kernel_size, self.periodic, **unet)

        frames = [memory] + [memory + leads * (2 if rank else 1)] * (n_layers - 1)
        layers = (build(channels * count) for count in (frames[-1:] if share_weights else frames))
        self.layers = cast(Sequence[Corrector], nn.ModuleList(layers))

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights."""
        for layer in self.layers:
            layer.reset(generator)

    def encode_fixed(self) -> list[Tensor]:
        """Return each layer's encoding of the mean flow, its activity and the position."""
        flow = self.statistics
        axes = [
            torch.linspace(-1, 1, size, device=flow.reach.device) * (not wraps)
            for size, wraps in zip(self.grid, self.periodic, strict=True)
        ]
        fixed = torch.cat([flow.mean_flow, flow.activity / flow.fluctuation]).view(-1, *self.grid)
        fixed = torch.cat([fixed, torch.stack(torch.meshgrid(*axes, indexing="ij"))])[None]
        return [layer.encode(fixed) for layer in self.layers]

    def step(self, windows: Tensor, fixed: list[Tensor]) -> Tensor:
        """Return (rows, leads, channels, *grid) from windows that are 0 in unseen cells."""
        flow = self.statistics
        recent, size = windows[:, -self.memory :], flow.pace
        # A mean flow that dwarfs the fluctuation would hide it from the convolutions.
        level = flow.mean_flow * (1 - (self.tuning.visible_mean * flow.fluctuation).clamp(max=1))
        # Changes get their own scale, for flows that move little from frame to frame.
        state = torch.cat(
            [recent.diff(dim=1) / size, (recent[:, -1:] - level) / flow.fluctuation], 1
        )
        estimate = windows[:, -1:].expand(-1, self.leads, *windows.shape[2:])
        features = None
        for depth in range(self.n_layers):
            own, guesses = depth % len(self.layers), []
            if depth or len(self.layers) < self.n_layers:
                guesses.append(estimate - windows[:, -1:])
                if self.koopman is not None:
                    known = torch.cat([windows[:, 1:], estimate[:, :1]], 1) if depth else windows
                    dmd = self.koopman(known, steps=self.leads, first_lead=0 if depth else 1)
                    guesses.append(dmd - estimate)
            fields = (
                torch.cat([state, *(guess / size for guess in guesses)], 1) if guesses else state
            )
            fields = fields.reshape(len(fields), -1, *self.grid)
            change, features = self.layers[own](fields, fixed[own], features)
            estimate = estimate + change.reshape(estimate.shape) * size
        return estimate

    def forward(self, batch: Batch) -> Tensor:
        """Forecast (rows, leads, channels, *grid) from prepared windows."""
        return self.step(batch.frames, self.encode_fixed())


def as_plane(values: Sequence, filler: object) -> tuple:
    """Give a scalar or a line the two axes that the convolutions need."""
    return (filler,) * (2 - len(values)) + tuple(values)
