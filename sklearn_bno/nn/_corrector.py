"""What a layer asks of its corrector, and a user's module in that role."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn

CorrectorFactory: TypeAlias = Callable[[int, int, tuple[int, ...]], nn.Module]


class Corrector(nn.Module):
    """Maps changing and fixed fields to changes, on a grid of two or three axes."""

    def reset(self, generator: torch.Generator) -> None:
        """Draw the weights."""
        raise NotImplementedError

    def kernels(self) -> list[nn.Parameter]:
        """Return the weights that act as hidden matrices, stored channels last."""
        return []

    def offset(self, turn: int) -> tuple[int, ...]:
        """Return how the call with this number views the grid, if calls differ in that."""
        return ()

    def encode(self, fixed: Tensor, offset: tuple[int, ...]) -> Tensor:
        """Do the work on (1, fields, *grid) fixed fields that every row and step shares."""
        return fixed

    def forward(
        self, fields: Tensor, fixed: Tensor, earlier: Tensor | None, offset: tuple[int, ...]
    ) -> tuple[Tensor, Tensor | None]:
        """Return (rows, outputs, *grid) changes, and any features for the next layer.

        ``fixed`` is from :meth:`encode`, and ``earlier`` from the layer before.
        """
        raise NotImplementedError


class Plugged(Corrector):
    """The module that ``corrector=`` builds. It gets the fixed fields as more channels."""

    def __init__(
        self, factory: CorrectorFactory, inputs: int, outputs: int, grid: Sequence[int]
    ) -> None:
        super().__init__()
        self.factory, self.sizes = factory, (inputs, outputs, tuple(grid) or (1,))
        self.module = factory(*self.sizes)
        if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
            raise TypeError(
                "corrector(in_channels, out_channels, grid) must return a torch.nn.Module with "
                f"weights to train, got {type(self.module).__name__}."
            )

    def reset(self, generator: torch.Generator) -> None:
        """Build the module again, from the generator's seed."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(torch.randint(2**31, (), generator=generator)))
            self.module = self.factory(*self.sizes)

    def forward(
        self, fields: Tensor, fixed: Tensor, earlier: Tensor | None, offset: tuple[int, ...]
    ) -> tuple[Tensor, Tensor | None]:
        """Return (rows, outputs, *grid) changes, and no features."""
        _, outputs, grid = self.sizes
        fields = torch.cat([fields, fixed.expand(len(fields), *fixed.shape[1:])], 1)
        change = self.module(fields.reshape(*fields.shape[:2], *grid))
        if change.shape != (len(fields), outputs, *grid):
            raise ValueError(
                f"The corrector must return (batch, out_channels, *grid), here "
                f"{(len(fields), outputs, *grid)}, and returned {tuple(change.shape)}. Pad its "
                "convolutions so that they keep the grid."
            )
        return change, None
