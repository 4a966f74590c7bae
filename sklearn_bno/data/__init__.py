"""Records, their windows and their targets, in NumPy alone."""

from ._examples import Examples
from ._labels import Labelled, Labels, time_dimension, times_of
from ._layout import AS_IT_IS, Alignment, Layout
from ._record import Record, is_list_of_runs, read_runs
from ._run import Run, last_frames
from ._scores import variance_weighted_r2
from ._statistics import channel_statistics, periodic_axes, sample
from ._targets import arrange, make_windows, read_examples
from ._task import Task
from ._timeline import Timeline
from ._windows import WINDOW_DEFAULTS, Windows, as_windows, cut_windows
