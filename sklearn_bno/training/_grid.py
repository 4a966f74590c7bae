"""The default network: its size, its training and its Koopman side."""

import math
from typing import Any

import numpy as np

from .._memory import CHUNK_BYTES, SAMPLE_BYTES
from ..data import Examples, Task
from ..nn import GridBNO, GridNetwork, Tuning, as_plane, plan
from ..survey import periodic_axes
from ._architecture import Architecture, Split
from ._assessment import Assessment
from ._blend import Blend
from ._budget import Budget
from ._feed import Feed
from ._losses import LeadNRMSE
from ._muon import Muon
from ._rows import Rows

_MEMORY = 4
_LEADS = 3
_STATISTICS_FRAMES = 1024
_VALIDATION_ROWS = 64
# A CPU is fastest on parts of a batch with about this many values in their last frames.
_VALUES_AT_ONCE = 2**16
_WARM_UP = 0.03
_DECAY_POWER = 1.5
_ADAM_SHARE = 0.15
_WEIGHT_DECAY = 0.06
_EXAMPLES = 16_000
_MAX_EPOCHS = 40


class GridArchitecture(Architecture[GridNetwork]):
    """A corrector trained on a few leads with Muon, then blended with two DMDs."""

    batch_size, kernel_size = 6, 3

    @property
    def module(self) -> type[GridNetwork]:
        return GridBNO if self.options.rank else GridNetwork

    def _split(self, examples: Examples) -> Split:
        examples = examples.transitions(examples.windows.shape[1], within_rows=False)
        fraction = self.options.validation_fraction
        if fraction is None:
            # A short record gives up a larger share, for a tail that can still be measured.
            fraction = float(np.clip(24 / len(examples), 0.1, 0.2))
        return Split(examples, *examples.split(fraction))

    def asked(self, task: Task) -> dict[str, Any]:
        grid, periodic = task.layout.grid, self.options.periodic
        if len(grid) > 3:
            raise ValueError(
                f"Convolutions take up to 3 grid axes, and X has {grid}. Name a channel axis "
                "with channel_axis, or use DMDForecaster."
            )
        if np.shape(np.asarray(periodic)) not in ((), (len(grid),)):
            raise ValueError(
                f"periodic={periodic} needs one entry for each axis of the grid {grid}."
            )
        asked = super().asked(task) | {"corrector": self.options.corrector}
        if periodic is not None:
            asked["periodic"] = np.broadcast_to(periodic, len(grid)).tolist()
        return asked

    def settings(self, task: Task) -> dict[str, Any]:
        asked, head = self.asked(task), self.split.head
        periodic = asked.get("periodic") or periodic_axes(head.record, head.frames())
        # With horizon 1 the CNN is a plain map from one window to the next frame.
        leads = _LEADS if asked["rank"] else min(_LEADS, task.horizon)
        values = math.prod(asked["grid"]) * task.layout.n_channels
        return asked | {
            "periodic": periodic,
            "unet": plan(as_plane(asked["grid"], 1), as_plane(periodic, False)),
            # A few cells say little about the state, so more of the past has to.
            "memory": min(task.length, max(_MEMORY, 256 // values)),
            "leads": max(1, int(((head.targets[:, :leads] >= 0).mean(0) >= 0.5).sum())),
            "tuning": Tuning()._asdict(),
        }

    def before(self, module: GridNetwork, feed: Feed, *, fresh: bool) -> None:
        """Measure the flow, and fit the record's operator."""
        (_, head, tail), flow = self.split, module.stack.statistics
        if fresh:
            pairs = head.spaced(max(2, min(64, CHUNK_BYTES // head.record.frame_bytes)))
            changes = feed.prepared(pairs.targets[:, 0]) - feed.prepared(pairs.windows[:, -1])
            flow.measure(feed.some(head.frames(), _STATISTICS_FRAMES), changes, feed.seen())
            self._measure_wandering(module, feed)
        self._blend = None
        if isinstance(module, GridBNO) and len(tail):
            self._blend = Blend(module, feed, self.split)

    def _measure_wandering(self, module: GridNetwork, feed: Feed) -> None:
        whole, span = self.split.whole, module.tuning.span
        frames = whole.frames()
        frames = frames[(frames - frames[-1]) % whole.stride == 0]
        count = min(_STATISTICS_FRAMES, SAMPLE_BYTES // (4 * feed.shape.numel()))
        steady = whole.continuous and module.traits.growth == 1 and len(whole.record.runs) == 1
        if steady and len(frames := frames[-count:]) >= 2 * span:
            module.stack.statistics.measure_wandering(feed.prepared(frames), span)

    def rows(self, module: GridNetwork, feed: Feed) -> tuple[Rows, Rows]:
        _, head, tail = self.split
        valid = tail.spaced(_VALIDATION_ROWS).transitions(module.reads, within_rows=False)
        train, valid = (
            Rows(feed, part, part.targets[:, : module.stack.leads], 0, _VALUES_AT_ONCE)
            for part in (
                head.transitions(module.reads, within_rows=head.continuous),
                valid.spaced(_VALIDATION_ROWS),
            )
        )
        return train, valid

    def criterion(self, module: GridNetwork) -> LeadNRMSE:
        return LeadNRMSE(module.stack.statistics.fluctuation)

    def optimizer(self, module: GridNetwork, batch_size: int) -> Muon:
        """Return Muon on the hidden kernels, and Adam on the rest."""
        kernels = [kernel for layer in module.stack.layers for kernel in layer.kernels()]
        others = [w for w in module.stack.parameters() if all(w is not k for k in kernels)]
        groups = [
            {"params": kernels, "matrices": True, "weight_decay": _WEIGHT_DECAY},
            {"params": others, "share": _ADAM_SHARE},
        ]
        # At the full rate, smaller batches make a deep stack's loss spike.
        rate = 0.03 * min(1.0, math.sqrt(batch_size / self.batch_size))
        return Muon(groups, float(self.options.learning_rate or rate))

    @staticmethod
    def rate(highest: float, budget: Budget) -> float:
        """Rise quickly to the full rate, then fall to zero at the end."""
        done = budget.progress
        return highest * min(
            0.05 + done / _WARM_UP, ((1 - done) / (1 - _WARM_UP)) ** _DECAY_POWER, 1
        )

    def budget(self, rows: int) -> Budget:
        """See a fixed number of examples, but none so often as to learn it by heart."""
        if self.options.max_time:
            return Budget(max_examples=5 * _MAX_EPOCHS * rows)
        return Budget(max_examples=min(_EXAMPLES, _MAX_EPOCHS * rows))

    def after(self, module: GridNetwork, feed: Feed, count: int) -> Assessment:
        """Weigh the branches on the tail; then take the whole record's operator."""
        if self._blend is not None:
            self._blend.calibrate(count)
        assessment = super().after(module, feed, count)
        if self._blend is not None:
            self._blend.finish()
        return assessment
