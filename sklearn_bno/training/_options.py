"""The parameters of a network's estimator, as training reads them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from skorch.callbacks import Callback

from ..nn import CorrectorFactory


@dataclass(frozen=True)
class Options:
    """See ``BNORegressor``. None stands for ``"auto"``, and a CNN has the rank 0."""

    n_layers: int
    kernel_size: int | None
    corrector: CorrectorFactory | None
    share_weights: bool
    train_pool: int
    periodic: bool | Sequence[bool] | None
    max_epochs: int | None
    max_time: float | None
    batch_size: int | None
    learning_rate: float | None
    validation_fraction: float | None
    checkpoint_dir: str | os.PathLike[str] | None
    callbacks: Sequence[Callback | tuple[str, Callback]] | None
    verbose: int | None
    rank: int | None = 0
