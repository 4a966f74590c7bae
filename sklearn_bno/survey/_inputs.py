"""The inputs of a record, as a fit sees them."""

import numpy as np

from .. import _memory
from ..data import Examples, Forcing, InputSpec
from ._sample import sample


def describe_inputs(examples: Examples) -> list[InputSpec]:
    """Return the kind, the scale and the range of each input."""
    record, specs = examples.record, []
    if record.runs[0].inputs and not examples.continuous:
        raise ValueError(
            "With inputs, y must be the frames that follow each row. Leave y out, or take it "
            "from make_windows."
        )
    for name, given in record.runs[0].inputs.items():
        spec = InputSpec(
            name, not isinstance(given.values, np.ndarray), False, given.units, 0, 1, 0, 0
        )
        ends = examples.frames()
        if spec.is_field:
            # Every run has a say, as each may have a field of its own.
            firsts = ends[np.unique(record.run_of(ends), return_index=True)[1]]
            ends = np.union1d(firsts, sample(ends, _memory.STATISTICS_BYTES // record.frame_bytes))
        values = Forcing(record, [spec], 1).recorded(spec, ends, np.zeros(1, int))[:, 0]
        if not np.isfinite(values).any() or np.isinf(values).any():
            raise ValueError(f"The input {name!r} holds infinity, or only NaN. Give it values.")
        same_run = np.diff(record.run_of(ends)) == 0
        varies = bool((np.abs(np.diff(values, axis=0)[same_run]) > 0).any())
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        # Nothing can be learned of an input that never differed, so a model does not see it.
        scale = float(np.nanstd(values, dtype=np.float64)) if high > low else np.inf
        mean = float(np.nanmean(values, dtype=np.float64))
        specs.append(spec._replace(varies=varies, mean=mean, scale=scale, low=low, high=high))
    return specs
