"""The two passes that DMD makes over frames: inner products and weighted sums."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

# A block of this many values stays in a core's cache.
_BLOCK_VALUES = 2**18
_SAFE_SIZE = 1e100


class Gram(NamedTuple):
    """Inner products of each window's frames, scaled to a trace near 1.

    Attributes
    ----------
    matrix : Tensor of shape (batch, length, length)
    floor : Tensor of shape (batch,)
        The level below which an eigenvalue is rounding error.
    """

    matrix: Tensor
    floor: Tensor


def algebra_device(tensor: Tensor) -> torch.device:
    """Return where float64 work on ``tensor`` runs: Apple's MPS has no float64."""
    return torch.device("cpu") if tensor.device.type == "mps" else tensor.device


def precise(tensor: Tensor) -> Tensor:
    """Return ``tensor`` in float64, on a device that has it."""
    return tensor.to(algebra_device(tensor)).to(torch.float64)


def narrow(tensor: Tensor, other: Tensor) -> Tensor:
    """Undo :func:`precise`. MPS cannot change type and device in one copy, nor can its backward."""
    return tensor.to(other.dtype).to(other.device)


def _on_plain_cpu(frames: Tensor) -> bool:
    return frames.device.type == "cpu" and not frames.requires_grad


def _blocks(frames: Tensor, values: int = _BLOCK_VALUES) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and cells of parts of (batch, length, cells) frames."""
    batch, length, cells = frames.shape
    rows, width = batch, cells
    if _on_plain_cpu(frames):
        width = min(cells, max(512, values // length // 64 * 64))
        rows = max(1, values // (length * width))
    for row in range(0, batch, rows):
        for cell in range(0, cells, width):
            yield slice(row, row + rows), slice(cell, cell + width)


def _groups(frames: Tensor, index: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield groups of rows, the frames that they span and their index into those."""
    # Groups as tall as a window is long need the fewest products, and taller ones fewer calls.
    size = max(index.shape[1], math.isqrt(8 * _BLOCK_VALUES // frames.shape[1]))
    for row in range(0, len(index), size):
        part = index[row : row + size]
        first, last = (int(end) for end in part.aminmax())
        yield slice(row, row + size), frames[None, first : last + 1], part - first


def _within_range(frames: Tensor) -> Tensor:
    """Rescale float64 windows whose squares would overflow or vanish."""
    sample = frames.detach()[:, :, :: max(1, frames.shape[2] // 509)].abs().amax((1, 2))
    if ((sample > 1 / _SAFE_SIZE) & (sample < _SAFE_SIZE)).all():
        return frames
    peak = frames.detach().abs().amax((1, 2), keepdim=True)
    return frames / torch.where(peak > 0, peak, 1.0)


def inner_products(
    frames: Tensor, *, centre: bool, metric: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return float64 Gram matrices of (batch, length, cells), each up to a factor.

    With ``centre`` the last frame is the origin, which keeps an offset from swamping
    the fluctuation. The squared norm of the origin is the second result.
    """
    batch, length, _ = frames.shape
    # Float32 frames leave float64 enough spare digits to move the origin afterwards.
    move_first = centre and frames.dtype == torch.float64
    if frames.dtype == torch.float64:
        frames = _within_range(frames)
    products = torch.zeros(
        batch, length, length, dtype=torch.float64, device=algebra_device(frames)
    )
    for rows, cells in _blocks(frames):
        block = precise(frames[rows, :, cells])
        if move_first:
            block = torch.cat([block[:, :-1] - block[:, -1:], block[:, -1:]], 1)
        if metric is not None:
            block = block * metric[cells]
        if not _on_plain_cpu(frames):
            products = block @ block.mT
        elif torch.get_num_threads() == 1:
            # NumPy has a symmetric product, twice as fast as torch's general one. But its
            # idle threads spin, which would slow torch's own threads fivefold.
            values = block.numpy()
            products.numpy()[rows] += values @ values.swapaxes(1, 2)
        else:
            products[rows].baddbmm_(block, block.mT)
    origin = products[:, -1, -1].detach()
    if not centre:
        return products, torch.zeros_like(origin)
    if move_first:
        return pad(products[:, :-1, :-1], (0, 1, 0, 1)), origin
    products = products - products[:, -1:]
    return products - products[:, :, -1:], origin


def _flat(frames: Tensor, index: Tensor | None) -> Tensor:
    return frames.reshape(*frames.shape[: 2 if index is None else 1], -1)


def gram(
    frames: Tensor,
    index: Tensor | None = None,
    *,
    centre: bool,
    metric: Tensor | None = None,
) -> Gram:
    """Form the Gram matrix of every window.

    Parameters
    ----------
    frames : Tensor of shape (batch, length, ...), or (frames, ...) with an index
    index : Tensor of shape (batch, length), optional
        The frames of each window. Overlapping windows then share their products.
    centre : bool
        Whether the origin may move. Only affine DMD allows that.
    metric : Tensor of shape (cells,), optional
        A factor for each cell, which puts unlike channels on one scale.
    """
    frames = _flat(frames, index)
    if index is None:
        products, origin = inner_products(frames, centre=centre, metric=metric)
    else:
        parts, origins = [], []
        for _, span, local in _groups(frames, index):
            products, origin = inner_products(span, centre=centre, metric=metric)
            local = local.to(products.device)
            parts.append(products[0][local[:, :, None], local[:, None]])
            origins.append(origin.expand(len(local)))
        products, origin = torch.cat(parts), torch.cat(origins)

    length = products.shape[1]
    trace = products.detach().diagonal(dim1=1, dim2=2).sum(1)
    rounding = torch.finfo(frames.dtype).eps ** 2 * (trace + length * origin)
    # Dividing by a power of two rounds nothing.
    scale = torch.where(trace > 0, trace, 1.0).log2().floor().exp2()
    floor = rounding / scale + 8 * torch.finfo(torch.float64).eps
    return Gram(products / scale[:, None, None], floor)


def combine(
    weights: Tensor, frames: Tensor, index: Tensor | None = None, *, affine: bool
) -> Tensor:
    """Sum frames with (batch, steps, length) weights into (batch, steps, ...).

    ``frames`` and ``index`` are as in :func:`gram`; ``affine`` says that each row
    of weights sums to 1. Weights can be large and of mixed sign, so they are
    applied to differences from the last frame, where little is lost to rounding.
    """
    batch, steps, _ = weights.shape
    shape, frames = frames.shape[2 if index is None else 1 :], _flat(frames, index)
    result = frames.new_empty(batch, steps, frames.shape[-1])
    if index is None:
        _combine_into(result, weights, frames, affine)
        return result.view(batch, steps, *shape)
    for rows, span, local in _groups(frames, index):
        part = weights[rows]
        places = local.to(part.device)[:, None].expand_as(part)
        spread = part.new_zeros(len(part), steps, span.shape[1]).scatter_add(2, places, part)
        _combine_into(result[rows].flatten(0, 1)[None], spread.flatten(0, 1)[None], span, affine)
    return result.view(batch, steps, *shape)


def _combine_into(result: Tensor, weights: Tensor, frames: Tensor, affine: bool) -> None:
    total = narrow(weights.sum(-1, keepdim=True), frames)
    weights = narrow(weights[..., :-1], frames)
    for rows, cells in _blocks(frames, 4 * _BLOCK_VALUES):
        block = frames[rows, :, cells]
        last = block[:, -1:]
        base = last if affine else total[rows] * last
        result[rows, :, cells] = (weights[rows] @ (block[:, :-1] - last)).add_(base)
