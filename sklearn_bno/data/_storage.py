"""Reading frames from arrays in memory or on disk, and pickling the latter by path."""

import mmap
import os
import sys
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from numpy.lib.array_utils import byte_bounds

from .. import _memory


def read_frames(field: Any, frames: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the given frames of a time-first array, with NaN for masked values."""
    steps = np.diff(frames)
    if len(frames) == 1 or (len(frames) and steps[0] > 0 and (steps == steps[0]).all()):
        step = int(steps[0]) if len(steps) else 1
        values = np.asanyarray(field[int(frames[0]) : int(frames[-1]) + 1 : step])
    elif isinstance(field, np.ndarray):
        values = field[frames]
    else:
        # File formats take only increasing indices.
        distinct, places = np.unique(frames, return_inverse=True)
        values = np.asanyarray(field[distinct])[places]
    return np.asarray(np.ma.filled(values.astype(dtype, copy=False), np.nan))


class _Reference:
    """Pickles as a call that opens an array again."""

    def __init__(self, opener: Callable[..., Any], *arguments: Any) -> None:
        self.call = opener, arguments

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self.call


def _fingerprint(field: Any) -> str:
    """Return a hash of a few frames, which tells an array from one that took its place."""
    places = np.unique(np.linspace(0, field.shape[0] - 1, 9).astype(int))
    return joblib.hash((field.shape, [np.array(field[int(place)]) for place in places]))


def _reopened(path: str, opener: Callable[..., Any], fingerprint: str, *arguments: Any) -> Any:
    field = opener(path, *arguments)
    if _fingerprint(field) != fingerprint:
        raise ValueError(
            f"{path} has changed since these windows were made from it. Restore the file, or "
            "make the windows again."
        )
    return field


def _open_hdf5(path: str, name: str) -> Any:
    import h5py  # Deferred, to keep it out of every import.

    return h5py.File(path, "r")[name]


def _open_map(path: str, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> np.memmap:
    return np.memmap(path, dtype, "r", offset, shape)


def _by_path(field: Any, path: str, opener: Callable[..., Any], *arguments: Any) -> Any:
    """Return a reference, or the values if the path no longer leads to them."""
    reference = _Reference(_reopened, path, opener, _fingerprint(field), *arguments)
    try:
        _reopened(*reference.call[1])
    except (OSError, ValueError, KeyError):
        return _by_value(field)
    return reference


def _by_value(field: Any) -> np.ndarray:
    _memory.require_memory(
        field.nbytes,
        "A copy of a record that another process cannot open",
        "Keep it in an unchanged file, and open that by its path and for reading only.",
    )
    return np.asarray(field)


def by_reference(field: Any) -> Any:
    """Return what to pickle for an array: its path if it is a large one on disk."""
    if "h5py" in sys.modules and isinstance(field, sys.modules["h5py"].Dataset):
        # A file that is open for writing is locked against other processes.
        if field.file.mode != "r" or field.file.driver != "sec2":
            return _by_value(field)
        return _by_path(field, os.path.abspath(field.file.filename), _open_hdf5, field.name)
    whole = field
    while isinstance(getattr(whole, "base", None), np.ndarray):
        whole = whole.base
    # Changes to a copy-on-write map are not in its file.
    if (
        isinstance(whole, np.memmap)
        and isinstance(whole.base, mmap.mmap)
        and whole.filename
        and whole.mode != "c"
        and not np.ma.isMaskedArray(field)
        and field.flags.c_contiguous
        and field.nbytes > _memory.CHUNK_BYTES
    ):
        offset = whole.offset + byte_bounds(field)[0] - byte_bounds(whole)[0]
        return _by_path(field, str(whole.filename), _open_map, field.dtype, offset, field.shape)
    return field
