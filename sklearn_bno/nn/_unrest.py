"""How rough a step of the flow is, which foretells how large its error is and where."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

# Among fewer cells, a rough step is as likely to be chance.
_FEWEST_CELLS = 128
# Steps must differ in roughness by about this share before errors are taken to follow that.
_DISTINCT = 0.05


def _smoothed(fields: Tensor) -> Tensor:
    """Average each cell of (rows, channels, *grid) fields with its neighbours."""
    for dim, size in enumerate(fields.shape[2:], start=2):
        ends = fields.narrow(dim, 0, 1), fields.narrow(dim, -1, 1)
        padded = torch.cat([ends[0], fields, ends[1]], dim)
        fields = (padded.narrow(dim, 0, size) + padded.narrow(dim, 2, size)).add_(fields).div_(3)
    return fields


def unrest(change: Tensor) -> Tensor:
    """Return the (rows, 1, *grid) local mean square of the small scales in a step's change."""
    return _smoothed((change - _smoothed(change)).square_().mean(1, keepdim=True))


def _overall(squares: Tensor) -> Tensor:
    return squares.mean(tuple(range(1, squares.ndim)), keepdim=True) + 1e-30


class ErrorScale(NamedTuple):
    """The size of a step's error, as a power of its unrest over the grid and in each cell."""

    usual: float = 1.0
    power: float = 0.0
    #: With a higher power, rough spots feed on their own errors and spoil long rollouts.
    local_power: float = 0.0
    #: What the calmest cell counts for, and the most by which a step differs from the usual one.
    floor: float = 0.03
    reach: float = 30.0

    @classmethod
    def fit(cls, unrests: Tensor, errors: Tensor, last: int) -> Self:
        """Learn how some steps' errors went with their unrest; the ``last`` ones are usual."""
        if math.prod(errors.shape[2:]) < _FEWEST_CELLS:
            return cls()
        rough, wrong = (_overall(part).flatten().log() / 2 for part in (unrests, errors.square()))
        slope = torch.cov(torch.stack([rough, wrong]))[0, 1] / (rough.var() + _DISTINCT**2)
        return cls(float(unrests[-last:].mean() + 1e-30), float(slope.clamp(0, 1)) / 2, 0.15)

    def of_steps(self, unrests: Tensor) -> Tensor:
        """Return the factor on each step's error."""
        return (_overall(unrests) / self.usual).clamp(1 / self.reach, self.reach) ** self.power

    def __call__(self, unrests: Tensor) -> Tensor:
        """Return the factor on each cell's error."""
        return (unrests / _overall(unrests) + self.floor) ** self.local_power * self.of_steps(
            unrests
        )
