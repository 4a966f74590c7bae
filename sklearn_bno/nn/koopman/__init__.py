"""Dynamic mode decomposition, of a window and of a record."""

from ._gram import algebra_device, combine, narrow, precise
from ._growth import GrowthBound
from ._record import RIDGES, GlobalKoopman, advance, principal_modes, regressions
from ._window import Koopman
