"""Records, their windows and their targets, in NumPy alone."""

from ._axis import Axis, geographic_kind
from ._examples import MANY_RUNS, Examples, Split
from ._folds import Seen, clear_of_left_out
from ._forcing import Forcing, InputSpec
from ._inputs import names_of, require_inputs
from ._labels import Labelled, Labels, Resizer
from ._layout import AS_IT_IS, Alignment, Layout
from ._members import require_no_members, split_members, stack_members
from ._origin import Origin, note_origin, origin_of
from ._plan import as_transformed, for_run, read_plan
from ._record import Record, read_runs, same_step
from ._run import Input, Run, last_frames
from ._runs import is_list_of_runs, map_runs, named_axis, run_dimension, split_runs
from ._scores import variance_weighted_r2
from ._targets import arrange, make_windows, read_examples
from ._task import Task
from ._timeline import Timeline
from ._units import seconds_in
from ._unwrap import time_dimension, times_of
from ._windows import WINDOW_DEFAULTS, Windows, as_windows, cut_windows

# A pickle names a class by its module, and must outlive any private path.
Windows.__module__ = "sklearn_bno"
