"""Where a regridded record came from.

A pipeline hands on nothing but an array, so the way back is noted beside that very object.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._run import Run


class Origin(NamedTuple):
    """The runs on their nodes, and the map from (..., *grid) values to those."""

    runs: list[Run]
    back: Callable[[np.ndarray], np.ndarray]


_NOTES: dict[int, Origin] = {}


def note_origin(snapshots: Any, origin: Origin) -> None:
    """Remember the origin of one object, for as long as that lives."""
    _NOTES[id(snapshots)] = origin
    weakref.finalize(snapshots, _NOTES.pop, id(snapshots), None)


def origin_of(snapshots: Any) -> Origin | None:
    """Return the origin of a record, or of a list of runs, if one was noted."""
    parts = snapshots if isinstance(snapshots, list) else [snapshots]
    notes = [note for part in parts if (note := _NOTES.get(id(part)))]
    if not notes or len(notes) < len(parts):
        return None
    return Origin([run for note in notes for run in note.runs], notes[0].back)
