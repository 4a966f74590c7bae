"""The torch modules behind the estimators. Of these, only ``Koopman`` is for users."""

from ._batch import Batch, Drive, Region
from ._corrector import CorrectorFactory
from ._dmd import GlobalDMD, WindowDMD
from ._draws import Draws, lots
from ._forecaster import Forecaster, Network, set_tensors, tensors_of
from ._grid_bno import UNTRUSTED, GridBNO
from ._grid_network import GridNetwork
from ._induction import inverse_gradient
from ._paper import FILTERS, PaperNetwork
from ._resample import pool_onto, resample
from ._stack import as_plane
from ._statistics import FlowStatistics
from ._traits import Traits
from ._tuning import Tuning
from ._unrest import ErrorScale
from .koopman import Koopman
