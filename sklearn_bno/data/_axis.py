"""One axis of a grid: what its labels say, and whether another axis is the same one."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def order_of(
    own: list[str] | None, given: list[str] | None, what: str, names: tuple[str, str]
) -> list[int] | None:
    """Return where each of some labels stands among the given ones, if that has changed."""
    if own is None or given is None or own == given:
        return None
    places = {label: place for place, label in enumerate(given)}
    if sorted(own) != sorted(places) or len(own) != len(given):
        raise ValueError(
            f"The {what} of {names[0]} are {own[:12]}, and those of {names[1]} are {given[:12]}. "
            "Select or rename them to match."
        )
    return [places[label] for label in own]


@dataclass(frozen=True)
class Axis:
    """A grid axis.

    Attributes
    ----------
    size : int
    dim : str or None
        The name of its dimension.
    names : list of str or None
        The columns of a table.
    extent : list of float or None
        The first edge, the last edge and the larger of the two outer cells.
    """

    size: int
    dim: str | None = None
    names: list[str] | None = None
    extent: list[float] | None = None

    @classmethod
    def along(cls, size: int, dim: str, centres: np.ndarray | None) -> Self:
        """Describe a dimension from its coordinate."""
        if centres is None or centres.dtype.kind not in "iuf" or size < 2:
            return cls(size, dim)
        first, last = np.diff(centres.astype(np.float64))[[0, -1]]
        edges = centres[0] - first / 2, centres[-1] + last / 2, max(abs(first), abs(last))
        return cls(size, dim, extent=[float(value) for value in edges])

    def order(self, given: "Axis", names: tuple[str, str]) -> list[int] | None:
        """Check that another axis covers this one; return the order that its cells need."""
        own, other = self.extent, given.extent
        # Point samples and cell centres of one domain differ by up to half a cell.
        if (
            own
            and other
            and np.abs(np.subtract(own, other)[:2]).max() > 0.55 * max(own[2], other[2])
        ):
            raise ValueError(
                f"{self.dim!r} runs from {own[0]:g} to {own[1]:g} in {names[0]}, and {names[1]} "
                f"covers another domain, from {other[0]:g} to {other[1]:g}. Select the same "
                "region. A splitter cuts the first axis, so put time first or use make_windows."
            )
        return order_of(self.names, given.names, "columns", names)
