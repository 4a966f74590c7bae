"""Keeping a fit clear of the rows that a splitter left out of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._examples import Examples
from ._windows import Windows

# More stretches of left-out rows than this in a run are a sample, and not a fold.
_STRETCHES = 2
_FEWEST_KEPT = 0.1


def clear_of_left_out(X: Windows, examples: Examples) -> Examples:
    """Drop what is, or holds, a target of the rows that were made with ``X`` and are not in it."""
    if X.family is None or not examples.continuous or not len(examples):
        return examples
    family = replace(X, ends=X.family.ends)
    out = ~np.isin(family.ends, X.ends)
    firsts = out & np.r_[True, ~out[:-1] | (np.diff(family.groups) > 0)]
    if not out.any() or np.bincount(family.groups[firsts]).max() > _STRETCHES:
        return examples
    reserved = np.zeros(len(X.record) + 1, bool)
    reserved[family[out].target_frames(X.horizon)] = True
    reserved[-1] = False
    beyond = np.logical_or.accumulate(reserved[examples.targets], 1)
    clear = ~(beyond[:, X.horizon - 1] | reserved[examples.windows].any(1))
    if clear.sum() < max(2, _FEWEST_KEPT * len(examples)):
        return examples
    return replace(examples, targets=np.where(beyond, -1, examples.targets))[clear]


class Seen(NamedTuple):
    """The rows that a model was given, and the frames that it learned from."""

    mark: str | None
    ends: np.ndarray
    frames: np.ndarray

    def refuse_leak(self, X: Windows) -> None:
        """Raise for rows that pass for held out, though their targets were learned."""
        if X.family is None or X.family.mark != self.mark or np.isin(X.ends, self.ends).any():
            return
        learned = np.isin(X.target_frames(X.horizon), self.frames).any(1)
        if learned.any():
            raise ValueError(
                f"These {len(X)} rows were left out of the fit, but the targets of {learned.sum()} "
                "lie inside rows that it learned from, as after a shuffled split. Their score "
                "would be flattering. Split by time, with TimeSeriesSplit or an unshuffled KFold "
                "on a longer record, or by run."
            )
