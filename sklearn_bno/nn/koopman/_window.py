"""Dynamic mode decomposition of each window, as a differentiable layer."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ._gram import Gram, combine, gram
from ._growth import GrowthBound, backtest_ratio, iterate, shrinkage
from ._isqrt import isqrt

# A mode that shrinks 10^5 times in one step has no direction left to fit.
_DEAD_MODE = 1e-10


def _squared_norms(weights: Tensor, matrix: Tensor) -> Tensor:
    return ((weights @ matrix) * weights).sum(-1)


def _mean_and_contrasts(size: int) -> Tensor:
    """Return an orthogonal matrix whose first column is constant (a cosine basis).

    Mixing the columns of Y and Y' with it changes no forecast. It gathers the mean
    flow into one column, which affine DMD drops and which otherwise no longer costs
    the eigensolver its accuracy on the weak modes.
    """
    steps = torch.arange(size, dtype=torch.float64)
    cosines = torch.cos(torch.pi * (steps[:, None] + 0.5) * steps / size)
    return cosines / cosines.norm(dim=0)


@functools.lru_cache(maxsize=32)
def _columns(m: int, affine: bool, device: torch.device) -> tuple[Tensor, ...]:
    """Return weights on ``m + 1`` states: the identity, a mixing, Y, Y' and the means of those."""
    with torch.inference_mode(False):
        eye = torch.eye(m + 1, dtype=torch.float64, device=device)
        mixing = _mean_and_contrasts(m).to(device)[:, int(affine) :]
        before, after = eye[:, :-1], eye[:, 1:]
        return (
            eye,
            mixing,
            before @ mixing,
            after @ mixing,
            before.mean(1, True),
            after.mean(1, True),
        )


class Decomposition(NamedTuple):
    """A window's DMD, in coordinates ``c`` that stand for ``Y' S c`` plus a mean.

    Below, ``m = length - delays`` and ``k`` is ``m``, or ``m - 1`` for affine DMD.

    Attributes
    ----------
    basis : Tensor of shape (batch, m, k)
        Takes coordinates to weights on the window's last ``m`` frames.
    operator, drift : Tensor of shape (batch, k, k) and (batch, k, 1)
        One time step is ``c -> operator c + drift``.
    start : Tensor of shape (batch, k, 1)
        The coordinates at ``lead``.
    lead : int
        A time in steps after the window's last frame.
    """

    basis: Tensor
    operator: Tensor
    drift: Tensor
    start: Tensor
    lead: int


class Koopman(nn.Module):
    """The Koopman operator ``Φ Λ^t Φ† u`` of each window, without eigenvectors.

    A DMD forecast is a weighted sum of the window's own frames, and the weights
    depend only on the window's Gram matrix::

        S = isqrt(YᵀY)      R = isqrt(S Y'ᵀY' S)      A = S YᵀY' S
        Φ Λ^t Φ† u = Y' S A^t R R S Y'ᵀ u

    Parameters
    ----------
    rank : int
        The most modes to keep.
    delays : int
        Frames stacked into one state. It is cut to what the window allows.
    anchor : {"last", "first"}
        The frame ``u`` that is propagated. ``"last"`` also centres ``Y`` and
        ``Y'`` (affine DMD), so that an offset changes nothing, and takes its first
        step with ``Y' S S Yᵀ`` itself, which needs no ``R``.
    max_growth : "auto", float or None
        How many window radii a forecast may stray from the window's mean.

    Examples
    --------
    >>> import torch
    >>> from sklearn_bno.nn import Koopman
    >>> series = torch.cos(0.3 * torch.arange(12, dtype=torch.float64))
    >>> future = Koopman(rank=2)(series[None, :10, None], steps=2)
    >>> torch.allclose(future.flatten(), series[10:])
    True
    """

    def __init__(
        self,
        rank: int = 12,
        *,
        delays: int = 2,
        anchor: str = "last",
        max_growth: float | str | tuple[float, ...] | None = "auto",
    ) -> None:
        super().__init__()
        self.rank = rank
        self.delays = delays
        self.affine = anchor == "last"
        self.bound = GrowthBound.of(max_growth)

    def forward(
        self,
        frames: Tensor,
        index: Tensor | None = None,
        metric: Tensor | None = None,
        *,
        steps: int = 1,
        first_lead: int = 1,
    ) -> Tensor:
        """Evaluate each window's DMD at ``steps`` consecutive times.

        Parameters
        ----------
        frames : Tensor of shape (batch, length, ...), or (frames, ...) with an index
        index : Tensor of shape (batch, length), optional
            The frames of each window, so that overlapping windows share work.
        metric : Tensor of shape (values per frame,), optional
            A factor for each value, which puts unlike channels on one scale.
        steps : int
            The number of frames to return.
        first_lead : int
            The time of the first of them; 0 is the window's last frame.

        Returns
        -------
        Tensor of shape (batch, steps, ...)
        """
        weights = self.weights(self.gram(frames, index, metric), steps, first_lead)
        return combine(weights, frames, index, affine=self.affine)

    def gram(
        self, frames: Tensor, index: Tensor | None = None, metric: Tensor | None = None
    ) -> Gram:
        """Return the windows' Gram matrices, as this operator needs them."""
        return gram(frames, index, centre=self.affine, metric=metric)

    def weights(
        self,
        products: Gram,
        steps: int,
        first_lead: int = 1,
        backtest: Tensor | None = None,
        room: Tensor | float = 1.0,
    ) -> Tensor:
        """Return the (batch, steps, length) weights of the forecast; ``room`` widens its bound."""
        weights = self._unbounded_weights(products, steps, first_lead)
        if self.bound is None:
            return weights
        matrix = products.matrix
        mean = 1 / matrix.shape[1]
        frames = torch.eye(matrix.shape[1]).to(matrix)
        radius = _squared_norms(frames - mean, matrix).amax(1).clamp(min=1e-150).sqrt()
        departure = weights - mean
        distance = _squared_norms(departure, matrix)
        if backtest is None:
            # The backtest is a second DMD, and matters only where the least bound binds.
            backtest = torch.ones_like(radius)
            if self.bound.earned:
                strays = distance.amax(1) > (self.bound.least * radius) ** 2
                if strays.any():
                    backtest[strays] = self.backtest(Gram(matrix[strays], products.floor[strays]))
        limit = radius * self.bound.radii(backtest)
        return mean + shrinkage(distance, limit[:, None] * room)[..., None] * departure

    @torch.no_grad()
    def backtest(self, products: Gram) -> Tensor:
        """Return DMD's error on each window's last frame, over that of persistence."""
        matrix = products.matrix
        if matrix.shape[1] < 3:
            return torch.ones_like(products.floor)
        earlier = Gram(matrix[:, :-1, :-1], products.floor)
        miss = pad(self._unbounded_weights(earlier, 1, 1), (0, 1), value=-1.0)
        change = matrix[:, -1, -1] + matrix[:, -2, -2] - 2 * matrix[:, -1, -2]
        return backtest_ratio(_squared_norms(miss, matrix)[:, 0], change)

    def decompose(self, products: Gram, first_lead: int = 1) -> Decomposition:
        """Return the DMD of windows of three or more frames, to be read from a lead on."""
        matrix, floor = products
        length = matrix.shape[1]
        delays = max(1, min(self.delays, length - 2))
        m = length - delays
        states = matrix[:, : m + 1, : m + 1]
        for shift in range(1, delays):
            states = states + matrix[:, shift : shift + m + 1, shift : shift + m + 1]

        eye, mixing, before, after, mean_before, mean_after = _columns(
            m, self.affine, matrix.device
        )

        # Factors are applied one at a time: S S would square the conditioning.
        with_before = before.T @ states
        s = isqrt(with_before @ before, self.rank, delays * floor)
        operator = s @ ((with_before @ after) @ s)
        if self.affine:
            lead = min(first_lead, 1)
            anchor = eye[:, m + lead - 1, None] - mean_before
            drift = s @ (with_before @ (mean_after - mean_before))
            return Decomposition(mixing @ s, operator, drift, s @ (with_before @ anchor), lead)
        overlap = s @ ((after.T @ states @ after) @ s)
        size = overlap.detach().diagonal(dim1=1, dim2=2).amax(1).clamp(min=1.0)
        r = isqrt(overlap, self.rank, _DEAD_MODE * size.sqrt())
        start = r @ (r @ (s @ (after.T @ states[:, :, :1])))
        return Decomposition(mixing @ s, operator, torch.zeros_like(start), start, -m)

    def _unbounded_weights(self, products: Gram, steps: int, first_lead: int) -> Tensor:
        batch, length, _ = products.matrix.shape
        if length <= 1 + self.affine:
            return pad(products.matrix.new_ones(batch, steps, 1), (length - 1, 0))
        basis, operator, drift, start, lead = self.decompose(products, first_lead)
        m, first = basis.shape[1], first_lead - lead
        states = iterate(operator, drift, start, first + steps - 1)[..., first:]
        weights = (basis @ states).mT
        if self.affine:
            weights = weights + 1 / m
        return pad(weights, (length - m, 0))
