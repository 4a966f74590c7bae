"""The truncated inverse square root of a symmetric matrix, with a stable gradient."""

from typing import Any

import torch
from torch import Tensor

# Eigenvalues closer than this, relatively, on either side of the cut count as tied.
_TIE = 1e-6


class _InverseSqrt(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, rank: int, floor: Tensor) -> Tensor:
        # A diverged network must end in a NaN loss, and not in the eigensolver's error.
        values, vectors = torch.linalg.eigh(matrix.nan_to_num(0, 0, 0))
        kept = values > floor.unsqueeze(-1)
        kept[..., :-rank] = False
        roots = torch.where(kept, values.rsqrt(), 0.0)
        ctx.save_for_backward(values, vectors, roots)
        return (vectors * roots.unsqueeze(-2)) @ vectors.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        # Autograd through eigh divides by every eigenvalue gap. For a spectral
        # function only the gaps across the cut survive, and those are damped.
        values, vectors, roots = ctx.saved_tensors
        f_i, f_j = roots.unsqueeze(-1), roots.unsqueeze(-2)
        l_i, l_j = values.unsqueeze(-1), values.unsqueeze(-2)
        gap = l_i - l_j
        across = (f_i - f_j) * gap / (gap**2 + (_TIE * torch.maximum(l_i, l_j)) ** 2)
        within = -((f_i * f_j) ** 2) / (f_i + f_j)
        slope = torch.where(f_i * f_j > 0, within, across)
        slope = torch.where(f_i + f_j > 0, slope, 0.0)
        rotated = vectors.mT @ (grad + grad.mT) @ vectors / 2
        return vectors @ (slope * rotated) @ vectors.mT, None, None


def isqrt(matrix: Tensor, rank: int, floor: Tensor) -> Tensor:
    """Map the largest eigenvalues to their inverse square roots, the rest to zero.

    Parameters
    ----------
    matrix : Tensor of shape (..., n, n)
        Symmetric and positive semi-definite.
    rank : int
        The most eigenvalues to keep.
    floor : Tensor of shape (...)
        Eigenvalues at or below this non-negative level are dropped too.
    """
    return _InverseSqrt.apply(matrix, rank, floor)
