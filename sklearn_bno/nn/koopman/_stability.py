"""Whether a record's operator grows where the record does not."""

import numpy as np
import scipy.linalg
from torch import Tensor

# Growth by this much in a step takes thousands of steps to show.
_HARMLESS = 2e-4


def runaway(companion: Tensor, runs: Tensor, growth: float) -> float:
    """Return the largest rate of a mode that outgrows both its record and ``growth``, or 0.

    ``runs`` are the (count, delays + 1, rank) coordinates that it was fitted to, in time order.
    """
    matrix, paths = companion.cpu().numpy(), runs.cpu().numpy()
    # Most operators are damped, and a few squarings show that at little cost.
    if len(paths) < 4 or companion.float().matrix_power(512).abs().max() < 0.1:
        return 0.0
    values, left = scipy.linalg.eig(matrix, left=True, right=False)
    grows = np.abs(values) > max(1 + _HARMLESS, growth**1.2)
    if not grows.any():
        return 0.0
    # Changes, since a mode's strength is offset by the drift.
    strengths = np.abs(np.diff(paths, axis=1).reshape(len(paths), -1) @ left[:, grows].conj())
    seen = np.polyfit(np.arange(len(paths)), np.log(strengths + 1e-300), 1)[0]
    rates = np.log(np.abs(values[grows]))
    return float(rates.max(where=rates >= 1.2 * seen, initial=0.0))
