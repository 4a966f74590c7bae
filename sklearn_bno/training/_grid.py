"""The default network: its size, its training and its Koopman side."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback

from .._memory import CHUNK_BYTES
from ..data import MANY_RUNS, Examples, Split, Task
from ..nn import GridBNO, GridNetwork, Traits, Tuning, inverse_gradient
from ..survey import character, haste, periodic_axes
from ._architecture import USUAL_RANK, Architecture
from ._blend import Blend
from ._budget import Budget
from ._callbacks import InputNoise, Stall
from ._crops import Pieces, patches_in_piece, piece_shape
from ._effort import Effort
from ._feed import Feed
from ._losses import LeadNRMSE
from ._muon import Muon
from ._options import Options
from ._plan import SHORT_ROWS, corrector_form, is_light, is_short
from ._rows import Rows
from ._team import Team

_STATISTICS_FRAMES = 1024
# A CPU is fastest on parts of a batch with about this many patches in their last frames.
_PATCHES_AT_ONCE = 2**14
_WARM_UP = 0.03
_DECAY_POWER = 1.5
_ADAM_SHARE = 0.3
_WEIGHT_DECAY = 0.06
_EXAMPLES = 16_000
_MAX_EPOCHS = 40
_BATCH_SIZE, _USUAL_PATCHES, _PATCHES_AT_LEAST = 6, 512, 4096
# In a shared fit, a process takes at most this many times the rows that it would take alone.
_MOST_GROWTH = 4 / 3
# The most noise on a training window, in changes from frame to frame.
_MOST_NOISE = 0.2
# The tail of a short record is missed in training, so the head gets only this share.
_SHORT_FIRST_SHARE = 0.3
# A stall after this share of the budget leaves too little for another network.
_LATEST_STALL = 0.33
_MOST_SPARES = 4
# Around a body, further passes still lower the loss of three leads, but not that of a rollout.
_ENOUGH_EPOCHS = 8
# A record of more than this many samples is not read again to find its fast steps.
_SAMPLES_READ = 8
_MOST_COPIES, _MANY_VALUES = 12, 128


class GridArchitecture(Architecture[GridNetwork]):
    """A corrector trained on a few leads with Muon, then blended with two DMDs."""

    kernel_size = 3

    @property
    def module(self) -> type[GridNetwork]:
        return GridNetwork if self.options.rank == 0 else GridBNO

    def _split(self, examples: Examples) -> Split:
        examples = examples.transitions(examples.windows.shape[1], within_rows=False)
        fraction = self.options.validation_fraction
        if fraction is None:
            # A short record gives up a larger share, for a tail that can still be measured.
            fraction = float(np.clip(24 / len(examples), 0.1, 0.2))
        return examples.divided(fraction)

    def __init__(self, options: Options, examples: Examples, team: Team) -> None:
        super().__init__(options, examples, team)
        self._character = team.from_leader(lambda: character(self.split.head))

    @property
    def _is_short(self) -> bool:
        return is_short(self.split.head, self._character)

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

    def settings(self, task: Task, traits: Traits) -> dict[str, Any]:
        settings: dict[str, Any] = {"rank": USUAL_RANK} | self.asked(task)
        if settings["rank"]:
            settings["window_rank"] = settings["rank"]
        head, seconds = self.split.head, self.options.max_time
        settings["periodic"] = settings.get("periodic") or periodic_axes(head.record, head.frames())
        form = corrector_form(
            head, traits, self._character, settings["grid"], settings["periodic"], seconds
        )
        return settings | form | {"spares": 0, "tuning": Tuning()._asdict()}

    def before(self, module: GridNetwork, feed: Feed, effort: Effort, *, fresh: bool) -> None:
        """Measure the flow, and fit the record's operator."""
        head, flow = self.split.head, module.stack.statistics
        if fresh and self.team.leads:
            pairs = head.spaced(max(2, min(64, CHUNK_BYTES // head.record.frame_bytes)))
            changes = feed.prepared(pairs.targets[:, 0]) - feed.prepared(pairs.windows[:, -1])
            flow.measure(feed.some(head.frames(), _STATISTICS_FRAMES), changes, feed.seen())
            if module.stack.induction:
                frames = module.stack.strength(feed.some(head.frames(), 32))
                squares = inverse_gradient(frames, module.periodic).square().mean((0, 1))
                flow.induction = flow.cell_mean(squares * flow.seen).sqrt().clamp(min=1e-6)
            self._measure_wandering(module, feed)
        del module.stack.spares[:]
        self._patches = math.prod(module.stack.grid) / math.prod(module.stack.strides[0])
        self._piece = self._piece_of(module, feed)
        self._blend = None
        if (
            isinstance(module, GridBNO)
            and len(self.split.tail)
            and effort.blend
            and self.team.leads
        ):
            self._blend = Blend(module, feed, self.split, self._last_part, self.options)

    def _piece_of(self, module: GridNetwork, feed: Feed) -> list[int] | None:
        """Return the cells of the pieces to train on, unless that is the whole grid."""
        stack, options = module.stack, self.options
        patches = patches_in_piece(self._patches, len(module.grid), options.max_time)
        # A user's epochs, scorers and corrector are about whole frames.
        own = not (options.max_epochs or options.callbacks or options.corrector)
        if not (patches and own and feed.is_plain) or stack.local or stack.induction:
            return None
        self._patches = patches
        return piece_shape(stack.grid, stack.strides, patches)[-len(module.grid) :]

    def _measure_wandering(self, module: GridNetwork, feed: Feed) -> None:
        whole, span, traits = self.split.whole, module.tuning.span, module.traits
        if not whole.continuous or traits.growth != 1 or traits.inputs or traits.bodies:
            return
        frames, count = (
            whole.frames(),
            min(_STATISTICS_FRAMES, feed.sample_frames),
        )
        runs = np.split(frames, 1 + np.flatnonzero(np.diff(whole.record.run_of(frames))))
        runs = [run[(run - run[-1]) % whole.stride == 0][-count:] for run in runs]
        if len(runs) < MANY_RUNS and min(map(len, runs)) >= 2 * span:
            module.stack.statistics.measure_wandering(map(feed.prepared, runs), span)

    def _rows(self, module: GridNetwork, feed: Feed, part: Examples) -> Rows:
        values = _PATCHES_AT_ONCE * feed.shape[0] * math.prod(module.stack.strides[0])
        return Rows(feed, part, part.targets[:, : module.stack.leads], 0, values)

    def _training_rows(self, module: GridNetwork, feed: Feed, part: Examples) -> Rows:
        steps = self._steps_of(module, feed, part)
        if self._piece is None:
            return self._rows(module, feed, steps)
        patch = module.stack.strides[0][-len(module.grid) :]
        return Pieces(feed, steps, module.stack.leads, self._piece, patch, module.periodic)

    def _steps_of(self, module: GridNetwork, feed: Feed, part: Examples) -> Examples:
        """Return a row for each step, and more for the rare kinds that a rollout depends on.

        Those are steps in which the flow changes fast, and runs in which inputs change at all.
        """
        steps = part.transitions(module.reads, within_rows=part.continuous)
        # Among few values, a large change is as likely to be noise.
        copies = np.ones(len(steps))
        if feed.shape.numel() >= _MANY_VALUES and len(steps) <= _SAMPLES_READ * feed.sample_frames:
            copies = self.team.from_leader(lambda: haste(steps))
        if module.traits.is_forced:
            runs, some = part.record.run_of(steps.windows[:, -1]), steps.spaced(256).windows[:, -1]
            changed = [feed.forcing.steps(end[None], 0, 1).changed.item() for end in some]
            forced = np.isin(runs, part.record.run_of(some[changed]))
            copies[forced] = copies[forced].clip((~forced).sum() // max(1, forced.sum()))
        return steps[np.repeat(np.arange(len(steps)), copies.astype(int).clip(1, _MOST_COPIES))]

    def rows(self, module: GridNetwork, feed: Feed, count: int) -> tuple[Rows, Rows]:
        valid = self.split.tail.spaced(count).transitions(module.reads, within_rows=False)
        return self._training_rows(module, feed, self.split.head), self._rows(
            module, feed, valid.spaced(count)
        )

    def batch_size(self, rows: int) -> int:
        """Take fewer large frames, and more small ones if there are plenty."""
        size = _BATCH_SIZE * math.sqrt(_USUAL_PATCHES / self._patches)
        size = float(np.clip(size, 2, np.clip(rows // 150, _BATCH_SIZE, 16)))
        if self.team.size == 1:
            return round(size)
        # A process needs enough rows to outweigh the fixed cost of a step, and of sharing it.
        each = max(
            size / self.team.size, min(_MOST_GROWTH * size, _PATCHES_AT_LEAST / self._patches), 1
        )
        return round(each) * self.team.size

    @property
    def _is_free(self) -> bool:
        """Whether the user has left the course of training to us."""
        return not (self.options.max_epochs or self.options.callbacks) and len(self.split.tail) > 0

    def _is_placed(self, module: GridNetwork) -> bool:
        """Return whether the flow is learned place by place, from one condition and many rows.

        Its rollouts are steady without noise, and it gains from a gentler rate for Adam.
        """
        plain = module.stack.memory > 1 and not (module.traits.inputs or any(module.periodic))
        return module.stack.local and plain and not (self._is_short or module.stack.induction)

    def callbacks(self, module: GridNetwork, *, validated: bool) -> list[Callback]:
        flow = module.stack.statistics
        callbacks: list[Callback] = []
        if not self._is_placed(module):
            shape = flow.activity * flow.seen if module.stack.local else flow.fluctuation
            most = _MOST_NOISE * float((flow.pace / flow.fluctuation).min())
            callbacks.append(InputNoise(shape, most))
        if self._is_free and validated:
            enough = (
                _ENOUGH_EPOCHS
                if self._is_placed(module) and not self._character.repeats
                else math.inf
            )
            callbacks.append(Stall(_LATEST_STALL / self.first_share(), enough))
        return callbacks

    @property
    def spends_reserve(self) -> bool:
        scarce = len(self.split.head) < SHORT_ROWS and self.options.validation_fraction is None
        return self.split.reserve is self.split.tail or (scarce and self._is_free)

    @property
    def _last_part(self) -> Examples:
        return self.split.whole if self.spends_reserve else self.split.learned

    def first_share(self) -> float:
        return _SHORT_FIRST_SHARE if self._is_free and self._is_short else 1.0

    def further(
        self, module: GridNetwork, feed: Feed, first: Budget, whole: Budget, seed: int
    ) -> Iterator[tuple[Rows, Budget]]:
        """Train on with the tail included: the same network, or new ones if that had stalled."""
        used, stalled = first.used_of(whole), first.stalled_at is not None
        if not self._is_free or not (stalled or self.first_share() < 1) or used > 0.8:
            return
        part = self._last_part if self.options.validation_fraction is None else self.split.head
        rows = self._training_rows(module, feed, part)
        if not stalled:
            yield rows, whole.share(1 - used)
            return
        stack, count = module.stack, int(np.clip(round((1 - used) / used), 1, _MOST_SPARES))
        for number in range(1, count + 1):
            stack.spares.append(copy.deepcopy(stack.get_submodule("layers")))
            stack.cpu().reset(torch.Generator().manual_seed(seed + number))
            stack.to(feed.device)
            yield rows, whole.share(min((1 - used) / count, 2 * used))

    def criterion(self, module: GridNetwork, feed: Feed) -> LeadNRMSE:
        return LeadNRMSE(module.stack.statistics.fluctuation * feed.unit())

    def optimizer(self, module: GridNetwork, batch_size: int) -> Muon:
        """Return Muon on the hidden kernels, and Adam on the rest."""
        kernels = [kernel for layer in module.stack.layers for kernel in layer.kernels()]
        others = [w for w in module.stack.parameters() if all(w is not k for k in kernels)]
        gentle = self._is_placed(module) and not is_light(self._patches, self.options.max_time)
        groups = [
            {"params": kernels, "matrices": True, "weight_decay": _WEIGHT_DECAY},
            {"params": others, "share": _ADAM_SHARE / (1 + gentle)},
        ]
        # At the full rate, smaller batches make a deep stack's loss spike.
        rate = 0.03 * min(1.0, math.sqrt(batch_size / _BATCH_SIZE))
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
        examples = _EXAMPLES * np.clip(math.sqrt(_USUAL_PATCHES / self._patches), 1, 2)
        return Budget(max_examples=min(int(examples), _MAX_EPOCHS * rows))

    def after(self, module: GridNetwork, feed: Feed, effort: Effort) -> None:
        """Weigh the branches."""
        if self._blend is not None:
            self._blend.calibrate(effort.blend)

    def refit(self, module: GridNetwork) -> bool:
        if self._blend is not None:
            self._blend.finish()
        return self._blend is not None
