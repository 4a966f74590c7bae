"""The form of a corrector, chosen from its flow, its grid and the time that it has."""

import math
from collections.abc import Sequence
from typing import Any

from ..data import MANY_RUNS, Examples, InputSpec
from ..nn import Traits, as_plane
from ..survey import Character
from ._crops import patches_in_piece

_MEMORY, _LEADS = 4, 3
SHORT_ROWS = 500
_LEVELS_OF_A_PIECE = 3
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


def patch_of(
    grid: Sequence[int], periodic: Sequence[bool], channels: int, *, sharp: bool
) -> list[int]:
    """Return the cells along each axis that a U-Net reads as one; fewer for a ``sharp`` flow."""
    patch = [1] * len(grid)
    while max(stride := _halvable(sizes := _divided(grid, patch), periodic)) > 1:
        cells = math.prod(patch) * math.prod(stride)
        small = math.prod(grid) >= _PATCHED_CELLS and cells <= 4 and cells * channels <= 16
        if (sharp or not small) and (math.prod(sizes) <= _MAX_PATCHES or cells > _MAX_PATCH_CELLS):
            break
        patch = [a * b for a, b in zip(patch, stride, strict=True)]
    return patch


def is_light(patches: float, seconds: float | None) -> bool:
    """Return whether a fit is so short that the number of its steps is all that counts."""
    return seconds is not None and seconds < _LIGHT_SECONDS * patches


def _unet(
    grid: Sequence[int],
    periodic: Sequence[bool],
    patch: list[int],
    *,
    induction: bool,
    shifts: bool,
    seconds: float | None,
    levels: int,
) -> dict[str, Any]:
    """Return the arguments of a U-Net of so many levels at most."""
    strides = [patch]
    sizes = _divided(grid, strides[0])
    light = is_light(math.prod(sizes), seconds)
    coarsest = _COARSEST_LINE if min(grid) == 1 else _COARSEST_INDUCED if induction else _COARSEST
    while len(strides) < levels and (len(strides) == 1 or max(sizes) > coarsest):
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


def is_short(head: Examples, flow: Character) -> bool:
    """Return whether a record has few rows, and shows too little of what is to come."""
    return len(head) < SHORT_ROWS and not flow.repeats


def corrector_form(
    head: Examples,
    traits: Traits,
    flow: Character,
    grid: Sequence[int],
    periodic: Sequence[bool],
    seconds: float | None,
) -> dict[str, Any]:
    """Return the settings of a stack that follow from its record."""
    runs, channels, length = (
        len(head.record.runs),
        head.record.layout.n_channels,
        head.windows.shape[1],
    )
    specs, short = [InputSpec(**spec) for spec in traits.inputs], is_short(head, flow)
    drivers = sum(spec.width(head.stride) for spec in specs) + traits.bodies
    if traits.cycles is not None and traits.is_forced:
        drivers += len(traits.cycles["patterns"])
    # One run's mean flow would mislead about another's geometry.
    shaped = traits.bodies or (runs > 1 and any(s.is_field and not s.varies for s in specs))
    local = flow.local and not shaped
    # Moving the patches about costs a little on a long record with a body.
    shifts = not local or short or runs >= MANY_RUNS or any(periodic)
    induction = len(grid) > 1 and min(grid) >= 8 and (flow.induced or short) and not flow.repeats
    plane, levels = (as_plane(grid, 1), as_plane(periodic, False)), len(_WIDTHS)
    # Around a body, a small grid has features of one cell, which patches would blur.
    sharp = local and len(grid) == 2 and not (specs or any(periodic))
    patch = patch_of(*plane, channels, sharp=sharp)
    patches = math.prod(_divided(plane[0], patch))
    # Frames ahead are a poor substitute for steps where one frame holds the whole state,
    # and would need the inputs of later steps.
    leads = 1 if length == 1 or traits.is_forced else _LEADS
    # A few cells say little about the state, so more of the past has to.
    memory = max(2 if flow.smooth or flow.induced else _MEMORY, 256 // (math.prod(grid) * channels))
    if not (local or flow.induced) and patches_in_piece(patches, len(grid), seconds):
        # A piece of the grid shows nothing that is far away, and time is short.
        induction, levels, leads, memory = False, _LEVELS_OF_A_PIECE, 1, 2
    return {
        "unet": _unet(
            *plane, patch, induction=induction, shifts=shifts, seconds=seconds, levels=levels
        ),
        "memory": min(length, memory),
        "leads": max(1, int(((head.targets[:, :leads] >= 0).mean(0) >= 0.5).sum())),
        "local": local,
        "induction": induction,
        "drivers": drivers,
    }
