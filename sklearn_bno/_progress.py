"""The progress bar of long passes over a record."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from tqdm.auto import tqdm

Item = TypeVar("Item")


def progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """Yield items; in a terminal or notebook, with a bar once that has taken 3 seconds."""
    return tqdm(items, description, delay=3, leave=False, disable=None) if len(items) > 1 else items
