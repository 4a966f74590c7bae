"""All that a module is told about its record."""

from typing import Any

import numpy as np

from ..data import Examples
from ._cycles import fit_cycles
from ._inputs import describe_inputs
from ._scales import channel_statistics, held_variables, limits
from ._trend import fit_trend, growth_rate


def survey(whole: Examples, head: Examples, *, cycles: Any, trend: bool) -> dict[str, Any]:
    """Return the fields of a ``Traits``.

    Scales come from the head. Cycles, trend, growth and bounds come from the whole, since its
    end says most about what follows.
    """
    record, frames = whole.record, whole.frames()
    traits: dict[str, Any] = channel_statistics(record, head.frames())
    scale = traits["scale"]
    traits |= {"held": held_variables(head, scale), "limits": limits(record, frames, scale)}
    inputs = describe_inputs(whole)
    traits |= {
        "inputs": [spec._asdict() for spec in inputs],
        "bodies": record.bodies is not None and whole.continuous,
    }
    if not whole.continuous:
        return traits
    if traits["held"] is not None:
        scale = np.where(traits["held"], np.inf, scale)
    found = fit_cycles(record, frames, cycles)
    traits["cycles"] = found and found._asdict()
    # Where an input varies, it is what explains any lasting change.
    if any(spec.varies for spec in inputs):
        return traits
    return traits | {
        "trend": fit_trend(whole, found, scale) if trend else None,
        "growth": growth_rate(whole, scale),
    }
