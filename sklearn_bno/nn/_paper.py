"""The network of the paper's Table 1."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ._batch import Batch
from ._convolution import convolution_precision
from ._forecaster import Network, Stack
from ._resample import pool_onto
from .koopman import Koopman

FILTERS = 16


class PaperLayer(nn.Module):
    """One Banach layer, ``P relu(K u + C u)``, convolving over (flat space, time)."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        widths = (channels, FILTERS, 2 * FILTERS, FILTERS, channels)
        *branch, self.projection = (
            nn.Conv2d(before, after, kernel_size, padding=kernel_size // 2)
            for before, after in pairwise(widths)
        )
        self.branch = nn.ModuleList(branch)

    def forward(self, windows: Tensor, koopman: Tensor | None) -> Tensor:
        """Map (batch, length, channels, cells) windows, and their DMD, to new ones."""
        with convolution_precision(self, windows.device):
            hidden = _image(windows)
            for convolution in self.branch:
                hidden = convolution(hidden).relu_()
            if koopman is not None:
                copies = _image(koopman).to(hidden.dtype)
                if copies.shape[1] > 1:
                    copies = copies[:, torch.arange(FILTERS) % copies.shape[1]]
                hidden = (hidden + copies).relu_()
            return self.projection(hidden).float().permute(0, 3, 1, 2)


def _image(windows: Tensor) -> Tensor:
    """Return (batch, channels, cells, length), with channels last in memory."""
    pixels = windows.permute(0, 3, 1, 2).contiguous()
    return pixels.view(-1).view(pixels.shape).permute(0, 3, 1, 2)


class PaperStack(Stack):
    """Banach layers that take a window of z-scores ``shift`` frames ahead.

    The first layer advances the window. Each later one decomposes the output before
    it and evaluates that at the same times.
    """

    def __init__(
        self,
        channels: int,
        shift: int,
        rank: int | None,
        n_layers: int,
        kernel_size: int,
        share_weights: bool,
        max_growth: float,
    ) -> None:
        super().__init__()
        self.shift, self.n_layers = shift, n_layers
        self.koopman = rank and Koopman(rank, delays=1, anchor="first", max_growth=max_growth)
        self.layers = nn.ModuleList(
            PaperLayer(channels, kernel_size) for _ in range(1 if share_weights else n_layers)
        )

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights as TensorFlow does by default, which the paper used."""
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                nn.init.xavier_uniform_(module.weight, generator=generator)
                nn.init.zeros_(module.bias)

    def forward(self, batch: Batch) -> Tensor:
        """Map (batch, length, channels, *grid) windows to their shifted selves."""
        shape, length = batch.frames.shape, batch.frames.shape[1]
        windows = batch.frames.reshape(*shape[:3], -1)
        for depth in range(self.n_layers):
            first_lead = 1 - length + (0 if depth else self.shift)
            koopman = None
            if self.koopman:
                koopman = self.koopman(windows, steps=length, first_lead=first_lead)
            windows = self.layers[depth % len(self.layers)](windows, koopman)
        return windows.reshape(shape)


class PaperNetwork(Network):
    """The paper's BNO, or its CNN if ``rank`` is None. It runs as it is on any grid."""

    stack: PaperStack

    def __init__(
        self,
        traits: dict[str, Any],
        grid: Sequence[int],
        length: int,
        horizon: int,
        rank: int | None,
        n_layers: int,
        kernel_size: int,
        share_weights: bool,
        max_growth: float,
    ) -> None:
        super().__init__(traits)
        self.grid, self.reads = tuple(grid), length
        self.frames_per_row = 16 * FILTERS * length
        shift = min(horizon, length)
        self.stack = PaperStack(
            len(self.mean), shift, rank, n_layers, kernel_size, share_weights, max_growth
        )
        self.stack.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare(self, frames: Tensor, live: Tensor | None) -> Tensor:
        """Return (batch, time, channels, *grid) frames as training takes them."""
        return pool_onto(self.standardise(frames, live).float(), live, self.grid)

    def advance(self, batch: Batch, steps: int) -> Tensor:
        """Continue windows that hold no cycles and no trend."""
        live = batch.live
        window = self.standardise(batch.windows(), live).float()
        shift, future = self.stack.shift, []
        for _ in range(0, steps, shift):
            new = self.stack(Batch(window))[:, -shift:]
            future.append(new if live is None else new * live)
            window = torch.cat([window[:, shift:], future[-1]], 1)
        return self.to_units(torch.cat(future, 1)[:, :steps].to(batch.frames.dtype))
