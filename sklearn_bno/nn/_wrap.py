"""Extending fields across the ends of their periodic axes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def _inside(padded: Tensor, halos: Sequence[tuple[int, int]]) -> Tensor:
    for dim, cells in halos:
        padded = padded.narrow(dim, cells, padded.shape[dim] - 2 * cells)
    return padded


def _copies(padded: Tensor, dim: int, cells: int) -> list[tuple[Tensor, Tensor]]:
    """Return the halo at each end of an axis, with the cells that it repeats."""
    starts = (0, -2 * cells), (-cells, cells)
    return [(padded.narrow(dim, a, cells), padded.narrow(dim, b, cells)) for a, b in starts]


def _extended(fields: Tensor, halos: Sequence[tuple[int, int]]) -> Tensor:
    shape = list(fields.shape)
    for dim, cells in halos:
        shape[dim] += 2 * cells
    padded = fields.new_empty(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    _inside(padded, halos).copy_(fields)
    for dim, cells in halos:
        for halo, source in _copies(padded, dim, cells):
            halo.copy_(source)
    return padded


class _Wrap(torch.autograd.Function):
    """Autograd would give each slice a gradient of the full size, which slows training."""

    @staticmethod
    def forward(ctx: Any, fields: Tensor, halos: Sequence[tuple[int, int]]) -> Tensor:
        ctx.halos = halos
        return _extended(fields, halos)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        for dim, cells in ctx.halos:
            for halo, source in _copies(gradient, dim, cells):
                source += halo
        return _inside(gradient, ctx.halos), None


def wrap(fields: Tensor, halos: Sequence[tuple[int, int]]) -> Tensor:
    """Repeat, beyond each end of some (dimension, cells), that many cells from the other end.

    The result is for a convolution alone, since its gradient is changed in place.
    """
    return _Wrap.apply(fields, halos) if halos else fields
