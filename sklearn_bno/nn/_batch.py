"""The one form in which windows reach a module."""

from dataclasses import dataclass, replace

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Some windows.

    Attributes
    ----------
    frames : Tensor
        (rows, length, channels, *grid), or with an ``index`` the distinct
        (frames, channels, *grid) of windows that overlap.
    index : Tensor of shape (rows, length), or None
    live : Tensor of shape (channels, *grid), or None
        False in the cells of a body, where frames hold 0.
    targets : Tensor of shape (rows, frames, channels, *grid), or None
        In training, what the trained part should return, with NaN where that is unknown.
    clock : Tensor of shape (rows, length + steps, features), or None
        The phases of any cycles.
    """

    frames: Tensor
    index: Tensor | None = None
    live: Tensor | None = None
    targets: Tensor | None = None
    clock: Tensor | None = None

    def __len__(self) -> int:
        return len(self.frames if self.index is None else self.index)

    def __getitem__(self, rows: slice | Tensor) -> "Batch":
        names = ("frames" if self.index is None else "index", "targets", "clock")
        parts = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[rows] for name, v in parts.items() if v is not None})

    @property
    def shape(self) -> tuple[int, ...]:
        """``(channels, *grid)``."""
        return tuple(self.frames.shape[2 if self.index is None else 1 :])

    @property
    def length(self) -> int:
        """The number of frames in a row."""
        return (self.frames if self.index is None else self.index).shape[1]

    def before(self, count: int) -> "Batch":
        """Return the rows without their last ``count`` frames."""
        if self.index is None:
            return replace(self, frames=self.frames[:, :-count])
        return replace(self, index=self.index[:, :-count])

    def windows(self, last: int = 0) -> Tensor:
        """Return the ``last`` frames, or all, of each row as (rows, time, channels, *grid)."""
        return self.frames[:, -last:] if self.index is None else self.frames[self.index[:, -last:]]
