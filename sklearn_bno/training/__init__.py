"""From a record to tensors, and from examples to a trained and measured module."""

from ._architecture import Architecture
from ._assessment import Assessment, assess
from ._checkpoint import Resume
from ._effort import CALIBRATED_LEADS, FULL
from ._environment import choose_device, own_settings
from ._errors import after_refit, held_out_errors
from ._feed import Feed
from ._global_fit import BASIS_FRAMES, Choice, GlobalFit
from ._grid import GridArchitecture
from ._net import ForecastNet
from ._options import Options
from ._paper import PaperArchitecture
from ._team import Processes, Team
from ._train import train
from ._uncertainty import LEVELS, MAX_COVERAGE, Uncertainty, at_coverage
