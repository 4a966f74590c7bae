"""Dynamic mode decomposition, of a window and of a record."""

from ._gram import algebra_device, combine, narrow, precise
from ._growth import GrowthBound
from ._linear import RIDGES, advance, fit_operators, regressions
from ._record import GlobalKoopman, principal_modes
from ._window import Koopman
