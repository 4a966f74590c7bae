"""Forecasting the detail that a coarser, trained grid cannot hold."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ._resample import resample


def _neighbourhood_sums(fields: Tensor, axes: int) -> Tensor:
    """Sum each cell of (batch, *grid, i, j) with its neighbours along every grid axis."""
    for dim in range(1, 1 + axes):
        padded = pad(fields.movedim(dim, -1), (1, 1)).movedim(-1, dim)
        size = fields.shape[dim]
        fields = fields + padded.narrow(dim, 0, size) + padded.narrow(dim, 2, size)
    return fields


def detail_by_analogy(
    departures: Tensor, coarse: Tensor, forecast: Tensor, periodic: Sequence[bool], ridge: float
) -> Tensor:
    """Return the detail that goes with a coarse forecast, judging by the window.

    Around each coarse cell, the forecast is fitted as a mix of the window's coarse
    frames. The same mix of their details is the forecast's detail there.

    Parameters
    ----------
    departures : Tensor of shape (batch, length, channels, *fine grid)
        The window's frames, less their mean.
    coarse : Tensor of shape (batch, length, channels, *coarse grid)
        The same on the coarse grid.
    forecast : Tensor of shape (batch, steps, channels, *coarse grid)
        The forecast, less that mean.
    periodic : sequence of bool
    ridge : float
        Of the fit, relative to the energy of a frame.
    """
    fine, grid, length = departures.shape[3:], coarse.shape[3:], coarse.shape[1]
    details = departures - resample(coarse, fine, periodic)
    frames, targets = (fields.movedim((1, 2), (-2, -1)) for fields in (coarse, forecast))
    products = _neighbourhood_sums(frames @ frames.mT, len(grid))
    energy = products.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    damping = (ridge * energy + 1e-12) * torch.eye(length, device=coarse.device)
    weights = torch.linalg.solve(
        products + damping, _neighbourhood_sums(frames @ targets.mT, len(grid))
    )

    # Fine cells are gathered by the coarse cell that holds them, for one product each.
    owners = [(2 * torch.arange(n) + 1) * m // (2 * n) for n, m in zip(fine, grid, strict=True)]
    firsts = [
        torch.searchsorted(owner, torch.arange(m)) for owner, m in zip(owners, grid, strict=True)
    ]
    places = [
        torch.arange(len(owner)) - first[owner] for owner, first in zip(owners, firsts, strict=True)
    ]
    widths = [int(place.max()) + 1 for place in places]
    cell = slot = torch.zeros((), dtype=torch.long)
    for owner, place, m, width in zip(owners, places, grid, widths, strict=True):
        cell, slot = cell[..., None] * m + owner, slot[..., None] * width + place
    slots = int(slot.max()) + 1
    index = (cell * slots + slot).flatten().to(coarse.device)
    blocks = details.new_zeros(len(details), grid.numel() * slots, *details.shape[1:3])
    blocks.index_copy_(1, index, details.flatten(3).movedim(3, 1))
    blocks = blocks.unflatten(1, (-1, slots)).mT.flatten(2, 3)
    mixed = (blocks @ weights.flatten(1, -3)).view(
        len(details), -1, details.shape[2], forecast.shape[1]
    )
    return mixed.index_select(1, index).permute(0, 3, 2, 1).unflatten(3, fine)
