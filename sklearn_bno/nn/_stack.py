"""The trained part of the grid architecture: one step of its Banach layers."""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from ._batch import Batch, Region
from ._corrector import Corrector, CorrectorFactory, Plugged
from ._forecaster import Stack
from ._induction import inverse_gradient
from ._statistics import FlowStatistics
from ._tuning import Tuning
from ._unet import UNet
from .koopman import Koopman

# More rows than hold this many values in a frame each would only fill memory.
_VALUES_AT_ONCE = 2**18

#: What the fixed fields give each corrector at each offset, while the weights stay as they are.
Encodings = dict[tuple[Corrector, tuple[int, ...]], Tensor]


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
    local : bool
        Whether the correctors see the mean flow and its activity.
    induction : bool
        Whether they see the inverse gradient of the last frame.
    drivers : int
        The number of further fields that a step's inputs make.
    spares : int
        Further sets of layers, trained apart, whose forecasts are averaged with the first's.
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
        local: bool,
        induction: bool,
        drivers: int,
        spares: int,
    ) -> None:
        super().__init__()
        self.memory, self.leads, self.n_layers, self.tuning = memory, leads, n_layers, tuning
        self.grid, self.periodic = as_plane(grid, 1), as_plane(periodic, False)
        self.local, self.induction, self.strides = local, induction, unet["strides"]
        self.statistics = FlowStatistics(channels, grid)
        self.koopman = None
        if rank and n_layers > 1:
            self.koopman = Koopman(rank, delays=tuning.delays, max_growth=tuning.layer_growth)
        fixed, outputs = 2 * channels + len(self.grid), channels * leads

        def build(frames: int) -> Corrector:
            inputs = channels * (frames + induction * len(grid)) + drivers
            if corrector is not None:
                return Plugged(corrector, inputs + fixed, outputs, grid)
            return UNet(inputs, fixed, outputs, self.grid, kernel_size, self.periodic, **unet)

        frames = [memory] + [memory + leads * (2 if rank else 1)] * (n_layers - 1)
        layers = nn.ModuleList(map(build, frames[-1:] if share_weights else frames))
        self.layers = cast(Sequence[Corrector], layers)
        self.spares = nn.ModuleList(copy.deepcopy(layers) for _ in range(spares))

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights."""
        for layer in self.layers:
            layer.reset(generator)

    def _fixed(self, region: Region | None) -> Tensor:
        """Return the mean flow, its activity and the position."""
        flow = self.statistics
        axes = [
            torch.linspace(-1, 1, size, device=flow.reach.device) * (not wraps)
            for size, wraps in zip(self.grid, self.periodic, strict=True)
        ]
        if region is not None:
            axes = [
                axis[cells]
                for axis, cells in zip(axes, as_plane(region, np.zeros(1, int)), strict=True)
            ]
        position = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        if not self.local:
            return torch.cat(
                [position.new_zeros(2 * len(flow.seen), *position.shape[1:]), position]
            )[None]
        fixed = torch.cat([flow.mean_flow, flow.activity / flow.fluctuation]).view(-1, *self.grid)
        return torch.cat([fixed, position])[None]

    def strength(self, frames: Tensor) -> Tensor:
        """Return frames in fluctuations, less any mean flow that would dwarf those."""
        flow = self.statistics
        if not self.local:
            return frames / flow.fluctuation
        hidden = 1 - (self.tuning.visible_mean * flow.fluctuation).clamp(max=1)
        return (frames - flow.mean_flow * hidden) / flow.fluctuation

    def _state(self, windows: Tensor) -> Tensor:
        """Return what every layer reads of some windows, as (rows, frames, channels, *grid)."""
        flow, last = self.statistics, self.strength(windows[:, -1:])
        # Changes get their own scale, for flows that move little from frame to frame.
        parts = [windows[:, -self.memory :].diff(dim=1) / flow.pace, last]
        if self.induction:
            parts.append(inverse_gradient(last[:, 0], self.periodic) / flow.induction)
        return torch.cat(parts, 1)

    def _refine(
        self,
        layers: Sequence[Corrector],
        windows: Tensor,
        state: Tensor,
        drivers: Tensor | None,
        turn: int,
        encodings: Encodings,
        region: Region | None = None,
    ) -> Tensor:
        flow, offset, features = self.statistics, layers[0].offset(turn), None
        estimate = windows[:, -1:].expand(-1, self.leads, *windows.shape[2:])
        for depth in range(self.n_layers):
            layer, guesses = layers[depth % len(layers)], []
            if depth or len(layers) < self.n_layers:
                guesses.append(estimate - windows[:, -1:])
                if self.koopman is not None:
                    known = torch.cat([windows[:, 1:], estimate[:, :1]], 1) if depth else windows
                    dmd = self.koopman(known, steps=self.leads, first_lead=0 if depth else 1)
                    guesses.append(dmd - estimate)
            parts = [
                state,
                *(guess / flow.pace for guess in guesses),
                *([] if drivers is None else [drivers]),
            ]
            parts = [part.reshape(len(part), -1, *as_plane(windows.shape[3:], 1)) for part in parts]
            if (layer, offset) not in encodings:
                encodings[layer, offset] = layer.encode(self._fixed(region), offset)
            fields = torch.cat(parts, 1) if parts[1:] else parts[0]
            change, features = layer(fields, encodings[layer, offset], features, offset)
            change = change.reshape(estimate.shape)
            if region is None:
                change = change - flow.conserved * flow.cell_mean(change * flow.seen)
            estimate = estimate + change * flow.pace
        return estimate

    def step(
        self,
        windows: Tensor,
        drivers: Tensor | None,
        turn: int,
        encodings: Encodings,
        *,
        in_turn: bool = False,
    ) -> Tensor:
        """Return (rows, leads, channels, *grid) from windows that are 0 in unseen cells.

        It is the mean over the sets of layers, unless those are to take the steps ``in_turn``.
        """
        at_once = max(1, _VALUES_AT_ONCE // windows[0, 0].numel())
        if len(windows) > at_once and windows.device.type == "cpu":
            parts = (slice(at, at + at_once) for at in range(0, len(windows), at_once))
            return torch.cat(
                [
                    self.step(
                        windows[part],
                        None if drivers is None else drivers[part],
                        turn,
                        encodings,
                        in_turn=in_turn,
                    )
                    for part in parts
                ]
            )
        sets = [self.layers, *cast(Sequence[Sequence[Corrector]], self.spares)]
        if in_turn:
            turn, sets = turn // len(sets), [sets[turn % len(sets)]]
        state = self._state(windows)
        guesses = [
            self._refine(layers, windows, state, drivers, turn + at, encodings)
            for at, layers in enumerate(sets)
        ]
        return torch.stack(guesses).mean(0) if guesses[1:] else guesses[0]

    def forward(self, batch: Batch) -> Tensor:
        """Forecast (rows, leads, channels, *grid) from prepared windows, without the spares."""
        drivers = None if batch.drive is None else batch.drive.channels(0, batch.frames.shape[3:])
        turn = int(torch.randint(2**16, ())) if self.training else 0
        return self._refine(
            self.layers, batch.frames, self._state(batch.frames), drivers, turn, {}, batch.region
        )


def as_plane(values: Sequence, filler: object) -> tuple:
    """Give a scalar or a line the two axes that the convolutions need."""
    return (filler,) * (2 - len(values)) + tuple(values)
