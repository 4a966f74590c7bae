"""What a record says about itself before any model is fitted to it, in NumPy alone."""

from ._cycles import Cycles, fit_cycles
from ._geometry import Character, character, haste, periodic_axes
from ._inputs import describe_inputs
from ._sample import sample
from ._scales import channel_statistics
from ._survey import survey
from ._trend import trend_levels
