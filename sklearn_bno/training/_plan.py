"""The size of a corrector, chosen from its flow, its grid and the time that it has."""

import math
from collections.abc import Sequence
from typing import Any

_WIDTHS = (32, 48, 64, 64, 64)
_BLOCKS, _LIGHT_BLOCKS = (3, 3, 2, 1, 1), (1, 2, 1, 1, 1)
# Cost grows with the number of patches, and a patch holds no more than a block can carry.
_MAX_PATCHES, _MAX_PATCH_CELLS = 1024, 32
# From this size, patches of four values gain more in steps than they lose in each.
_PATCHED_CELLS = 128
# Levels stop once a few convolutions span the grid: on a line, on any grid, and on one whose
# flow is not local.
_COARSEST_LINE, _COARSEST, _COARSEST_INDUCED = 32, 16, 8
# With less time than this for each patch, a lighter network gets further.
_LIGHT_SECONDS = 0.02


def _halvable(sizes: Sequence[int], periodic: Sequence[bool]) -> list[int]:
    """Return 2 for each axis that can be halved, else 1. A period must stay whole."""
    return [
        2 if size >= 6 and not (wraps and size % 2) else 1
        for size, wraps in zip(sizes, periodic, strict=True)
    ]


def _divided(sizes: Sequence[int], stride: Sequence[int]) -> list[int]:
    return [-(-size // step) for size, step in zip(sizes, stride, strict=True)]


def patch_of(grid: Sequence[int], periodic: Sequence[bool], channels: int) -> list[int]:
    """Return the cells along each axis that a U-Net reads as one."""
    patch = [1] * len(grid)
    while max(stride := _halvable(sizes := _divided(grid, patch), periodic)) > 1:
        cells = math.prod(patch) * math.prod(stride)
        small = math.prod(grid) >= _PATCHED_CELLS and cells <= 4 and cells * channels <= 16
        if not small and (math.prod(sizes) <= _MAX_PATCHES or cells > _MAX_PATCH_CELLS):
            break
        patch = [a * b for a, b in zip(patch, stride, strict=True)]
    return patch


def is_light(patches: float, seconds: float | None) -> bool:
    """Return whether a fit is so short that the number of its steps is all that counts."""
    return seconds is not None and seconds < _LIGHT_SECONDS * patches


def plan(
    grid: Sequence[int],
    periodic: Sequence[bool],
    channels: int,
    *,
    induction: bool,
    shifts: bool,
    seconds: float | None,
) -> dict[str, Any]:
    """Return the arguments of a U-Net."""
    strides = [patch_of(grid, periodic, channels)]
    sizes = _divided(grid, strides[0])
    light = is_light(math.prod(sizes), seconds)
    coarsest = _COARSEST_LINE if min(grid) == 1 else _COARSEST_INDUCED if induction else _COARSEST
    while len(strides) < len(_WIDTHS) and (len(strides) == 1 or max(sizes) > coarsest):
        if max(stride := _halvable(sizes, periodic)) == 1:
            break
        strides.append(stride)
        sizes = _divided(sizes, stride)
    return {
        "strides": strides,
        "widths": list(_WIDTHS[: len(strides)]),
        "blocks": list((_LIGHT_BLOCKS if light else _BLOCKS)[: len(strides)]),
        "overview": True,
        "shifts": shifts,
    }
