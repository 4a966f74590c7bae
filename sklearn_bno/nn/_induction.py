"""The inverse gradient of a field, which shows a corrector the velocity that vorticity induces."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor


@functools.lru_cache(maxsize=8)
def _multipliers(sizes: tuple[int, ...], device: torch.device) -> Tensor:
    waves = [torch.fft.fftfreq(size) for size in sizes[:-1]] + [torch.fft.rfftfreq(sizes[-1])]
    vectors = torch.stack(torch.meshgrid(*waves, indexing="ij"))
    return (1j * (vectors / vectors.square().sum(0)).nan_to_num(0)).to(device)


def inverse_gradient(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Return ``∇ Δ⁻¹`` of (rows, channels, *grid) fields as (rows, axes, channels, *grid)."""
    grid, axes = fields.shape[2:], tuple(range(-len(periodic), 0))
    # Beyond an open end the field is taken as zero.
    sizes = tuple(n if wraps else n + n // 2 for n, wraps in zip(grid, periodic, strict=True))
    waves = (
        torch.fft.rfftn(fields, sizes, axes)[:, None] * _multipliers(sizes, fields.device)[:, None]
    )
    return torch.fft.irfftn(waves, sizes, axes)[(..., *map(slice, grid))]
