"""The convolutional corrector: a small U-Net on the true grid."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ._convolution import convolution_precision, convolve
from ._corrector import Corrector
from ._wrap import wrap


class Convolution(nn.Module):
    """A 2-D or 3-D convolution that reaches ``halo`` cells beyond each patch.

    The halo wraps around on periodic axes, and is zero beyond the others.
    """

    def __init__(
        self,
        before: int,
        after: int,
        patch: Sequence[int],
        halo: Sequence[int],
        periodic: Sequence[bool],
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.wrapped = [(axis + 2, n) for axis, n in enumerate(halo) if n and periodic[axis]]
        kind: Any = nn.Conv2d if len(patch) == 2 else nn.Conv3d
        self.layer = kind(
            before,
            after,
            [size + 2 * cells for size, cells in zip(patch, halo, strict=True)],
            patch,
            [0 if wraps else cells for cells, wraps in zip(halo, periodic, strict=True)],
            bias=bias,
        )

    def forward(self, fields: Tensor) -> Tensor:
        """Convolve (batch, channels, *grid) fields."""
        return convolve(self.layer, wrap(fields, self.wrapped))


class Block(nn.Module):
    """A residual convolution, SiLU and pointwise mix."""

    def __init__(self, width: int, halo: Sequence[int], periodic: Sequence[bool]) -> None:
        super().__init__()
        ones, zeros = [1] * len(halo), [0] * len(halo)
        self.spatial = Convolution(width, width, ones, halo, periodic)
        self.mix = Convolution(width, width, ones, zeros, periodic)

    def forward(self, hidden: Tensor) -> Tensor:
        """Refine (batch, width, *grid) features."""
        return hidden + self.mix(silu(self.spatial(hidden)))


class Overview(nn.Module):
    """Mixes the grid's mean features back in, so that every cell knows something of all others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gather, self.mix = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        """Refine (batch, width, *grid) features."""
        cells = tuple(range(2, hidden.ndim))
        return hidden + self.mix(silu(self.gather(hidden.mean(cells))))[(..., *[None] * len(cells))]


class UNet(Corrector):
    """Maps fields to fields through patches of cells, on several levels.

    Parameters
    ----------
    inputs, fixed, outputs : int
        The numbers of changing input fields, fixed input fields and output fields.
    grid : sequence of int
        Two or three sizes.
    kernel_size : int
    periodic : sequence of bool
    strides : sequence of sequence of int
        The patch size, then the stride from each level to the next.
    widths, blocks : sequence of int
        The features of each level, and its blocks on the way down.
    overview : bool
        Whether the coarsest level also sees the mean over the grid.
    shifts : bool
        Whether the patches are laid at a different offset in each call. A flow is then learned
        once, and not anew for each place in a patch.
    """

    def __init__(
        self,
        inputs: int,
        fixed: int,
        outputs: int,
        grid: Sequence[int],
        kernel_size: int,
        periodic: Sequence[bool],
        strides: Sequence[Sequence[int]],
        widths: Sequence[int],
        blocks: Sequence[int],
        overview: bool,
        shifts: bool,
    ) -> None:
        super().__init__()
        self.grid, self.patch = tuple(grid), tuple(strides[0])
        self.totals = totals = [math.prod(steps) for steps in zip(*strides, strict=True)]
        self.periodic = tuple(periodic)
        #: The number of offsets along each axis. Beyond an open end they need room.
        self.offsets = [
            (total if wraps else step) if shifts else 1
            for total, step, wraps in zip(totals, self.patch, periodic, strict=True)
        ]
        sizes = self._padded(grid)
        ones, zeros = [1] * len(grid), [0] * len(grid)
        transposed: Any = nn.ConvTranspose2d if len(grid) == 2 else nn.ConvTranspose3d
        self.encoders, self.decoders, self.downs, self.ups = (nn.ModuleList() for _ in range(4))
        for level, (stride, width) in enumerate(zip(strides, widths, strict=True)):
            sizes = [size // step for size, step in zip(sizes, stride, strict=True)]
            halo = [min(kernel_size // 2, size - 1) for size in sizes]
            if level == 0:
                self.stem = Convolution(inputs, width, stride, halo, periodic)
                self.static_stem = Convolution(fixed, width, stride, halo, periodic, bias=False)
                self.position = None if shifts else nn.Parameter(torch.zeros(1, *sizes, width))
                self.head = Convolution(width, outputs * math.prod(stride), ones, halo, periodic)
            else:
                self.downs.append(Convolution(widths[level - 1], width, stride, zeros, periodic))
                self.ups.append(transposed(width, widths[level - 1], stride, stride))
            encoder = (Block(width, halo, periodic) for _ in range(blocks[level]))
            self.encoders.append(nn.Sequential(*encoder))
            if level < len(strides) - 1:
                self.decoders.append(Block(width, halo, periodic))
        self.overview = Overview(widths[-1]) if overview else nn.Identity()
        self.memory_format = torch.channels_last if len(grid) == 2 else torch.channels_last_3d
        for module in self.children():
            module.to(memory_format=self.memory_format)  # type: ignore[call-overload]

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights, so that each block and the output start by adding nothing."""
        for weight in self.parameters():
            nn.init.zeros_(weight)
        for kernel in self.kernels():
            nn.init.kaiming_uniform_(kernel, math.sqrt(5), generator=generator)
        for block in self.modules():
            if isinstance(block, Block):
                nn.init.zeros_(block.mix.layer.weight)
            elif isinstance(block, Overview):
                nn.init.zeros_(block.mix.weight)

    def kernels(self) -> list[nn.Parameter]:
        """Return the weights that act as hidden matrices."""
        ends = (self.position, self.head.layer.weight)
        return [w for w in self.parameters() if w.ndim > 1 and all(w is not end for end in ends)]

    def offset(self, turn: int) -> tuple[int, ...]:
        """Return the offset of the patches in a call; successive turns move it along every axis."""
        offset = []
        for count in self.offsets:
            offset.append(turn % count)
            turn += turn // count
        return tuple(offset)

    def _padded(self, grid: Sequence[int]) -> list[int]:
        axes = zip(grid, self.offsets, self.totals, self.periodic, strict=True)
        return [
            size if wraps else -(-(size + count - 1) // total) * total
            for size, count, total, wraps in axes
        ]

    def _placed(self, fields: Tensor, offset: Sequence[int]) -> Tensor:
        padding: list[int] = []
        grid = fields.shape[2:]
        for axis, (by, size, full) in enumerate(zip(offset, grid, self._padded(grid), strict=True)):
            if self.periodic[axis] and by:
                fields, by = fields.roll(by, 2 + axis), 0
            padding[:0] = by, full - size - by
        fields = pad(fields, padding) if any(padding) else fields
        return fields.contiguous(memory_format=self.memory_format)

    def encode(self, fixed: Tensor, offset: tuple[int, ...]) -> Tensor:
        """Return the features that (1, fields, *grid) fixed fields give every row."""
        with convolution_precision(self, fixed.device, len(self.grid)):
            features = self.static_stem(self._placed(fixed, offset))
        if self.position is None:
            return features
        return features + self.position.movedim(-1, 1).to(features.dtype)

    def forward(
        self, fields: Tensor, fixed: Tensor, earlier: Tensor | None, offset: tuple[int, ...]
    ) -> tuple[Tensor, Tensor]:
        """Return (rows, outputs, *grid) changes, and the last features."""
        with convolution_precision(self, fields.device, len(self.grid)):
            hidden = self.stem(self._placed(fields, offset)) + (
                fixed if earlier is None else earlier + fixed
            )
            skips = []
            for encoder, down in zip(self.encoders, self.downs, strict=False):
                skips.append(encoder(hidden))
                hidden = down(skips[-1])
            hidden = self.overview(self.encoders[-1](hidden))
            for level in reversed(range(len(skips))):
                hidden = self.decoders[level](skips[level] + self.ups[level](hidden))
            patches = self.head(hidden).float().unflatten(1, (-1, *self.patch))

        # Each patch's channels become its cells.
        axes = len(self.grid)
        order = [dim for axis in range(axes) for dim in (2 + axes + axis, 2 + axis)]
        sizes = [size * step for size, step in zip(hidden.shape[2:], self.patch, strict=True)]
        cells = patches.permute(0, 1, *order).reshape(len(fields), -1, *sizes)
        for axis, (by, size) in enumerate(zip(offset, fields.shape[2:], strict=True), start=2):
            wraps = self.periodic[axis - 2] and by
            cells = cells.roll(-by, axis) if wraps else cells.narrow(axis, by, size)
        return cells, hidden
