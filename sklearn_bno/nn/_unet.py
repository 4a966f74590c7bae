"""The convolutional corrector: a small U-Net on the true grid."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ._convolution import convolution_precision
from ._corrector import Corrector

_WIDTHS = (32, 48, 64, 64)
_BLOCKS = (3, 3, 2, 1)
# Cost grows with the number of patches, and a patch holds no more than a block can carry.
_MAX_PATCHES = 1024
_MAX_PATCH_CELLS = 32
# Levels stop once a few convolutions span the grid.
_COARSEST_SIZE = 16


def _halvable(sizes: Sequence[int], periodic: Sequence[bool]) -> list[int]:
    """Return 2 for each axis that can be halved, else 1. A period must stay whole."""
    return [
        2 if size >= 6 and not (wraps and size % 2) else 1
        for size, wraps in zip(sizes, periodic, strict=True)
    ]


def plan(grid: Sequence[int], periodic: Sequence[bool]) -> dict[str, Any]:
    """Return the ``strides``, ``widths`` and ``blocks`` of a U-Net that suits a grid."""
    sizes, strides = list(grid), [[1] * len(grid)]
    while len(strides) < len(_WIDTHS) and (len(strides) == 1 or max(sizes) > _COARSEST_SIZE):
        stride = _halvable(sizes, periodic)
        if max(stride) == 1:
            break
        patch = [a * b for a, b in zip(strides[0], stride, strict=True)]
        many = math.prod(sizes) > _MAX_PATCHES and math.prod(patch) <= _MAX_PATCH_CELLS
        if many and len(strides) == 1:
            strides[0] = patch
        else:
            strides.append(stride)
        sizes = [-(-size // step) for size, step in zip(sizes, stride, strict=True)]
    levels = len(strides)
    return {"strides": strides, "widths": list(_WIDTHS[:levels]), "blocks": list(_BLOCKS[:levels])}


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
        for dim, cells in self.wrapped:
            ends = fields.narrow(dim, -cells, cells), fields.narrow(dim, 0, cells)
            fields = torch.cat([ends[0], fields, ends[1]], dim)
        return self.layer(fields)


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


class UNet(Corrector):
    """Maps fields to fields through patches of cells, on up to four levels.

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
    ) -> None:
        super().__init__()
        self.grid, self.patch = tuple(grid), tuple(strides[0])
        totals = [math.prod(steps) for steps in zip(*strides, strict=True)]
        sizes = [-(-size // total) * total for size, total in zip(grid, totals, strict=True)]
        self.padding = [
            n for size, full in zip(grid, sizes, strict=True) for n in (full - size, 0)
        ][::-1]
        ones, zeros = [1] * len(grid), [0] * len(grid)
        transposed: Any = nn.ConvTranspose2d if len(grid) == 2 else nn.ConvTranspose3d
        self.encoders, self.decoders, self.downs, self.ups = (nn.ModuleList() for _ in range(4))
        for level, (stride, width) in enumerate(zip(strides, widths, strict=True)):
            sizes = [size // step for size, step in zip(sizes, stride, strict=True)]
            halo = [min(kernel_size // 2, size - 1) for size in sizes]
            if level == 0:
                self.stem = Convolution(inputs, width, stride, halo, periodic)
                self.static_stem = Convolution(fixed, width, stride, halo, periodic, bias=False)
                self.position = nn.Parameter(torch.zeros(1, *sizes, width))
                self.head = Convolution(width, outputs * math.prod(stride), ones, halo, periodic)
            else:
                self.downs.append(Convolution(widths[level - 1], width, stride, zeros, periodic))
                self.ups.append(transposed(width, widths[level - 1], stride, stride))
            encoder = (Block(width, halo, periodic) for _ in range(blocks[level]))
            self.encoders.append(nn.Sequential(*encoder))
            if level < len(strides) - 1:
                self.decoders.append(Block(width, halo, periodic))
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

    def kernels(self) -> list[nn.Parameter]:
        """Return the weights that act as hidden matrices."""
        ends = (self.position, self.head.layer.weight)
        return [w for w in self.parameters() if w.ndim > 1 and all(w is not end for end in ends)]

    def _padded(self, fields: Tensor) -> Tensor:
        fields = pad(fields, self.padding) if any(self.padding) else fields
        return fields.contiguous(memory_format=self.memory_format)

    def encode(self, fixed: Tensor) -> Tensor:
        """Return the features that (1, fields, *grid) fixed fields give every row."""
        with convolution_precision(self, fixed.device, len(self.grid)):
            features = self.static_stem(self._padded(fixed))
        return features + self.position.movedim(-1, 1).to(features.dtype)

    def forward(
        self, fields: Tensor, fixed: Tensor, earlier: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return (rows, outputs, *grid) changes, and the last features."""
        with convolution_precision(self, fields.device, len(self.grid)):
            hidden = self.stem(self._padded(fields)) + (
                fixed if earlier is None else earlier + fixed
            )
            skips = []
            for encoder, down in zip(self.encoders, self.downs, strict=False):
                skips.append(encoder(hidden))
                hidden = down(skips[-1])
            hidden = self.encoders[-1](hidden)
            for level in reversed(range(len(skips))):
                hidden = self.decoders[level](skips[level] + self.ups[level](hidden))
            patches = self.head(hidden).float().unflatten(1, (-1, *self.patch))

        # Each patch's channels become its cells.
        axes = len(self.grid)
        order = [dim for axis in range(axes) for dim in (2 + axes + axis, 2 + axis)]
        sizes = [size * step for size, step in zip(hidden.shape[2:], self.patch, strict=True)]
        cells = patches.permute(0, 1, *order).reshape(len(fields), -1, *sizes)
        return cells[(..., *map(slice, self.grid))], hidden
