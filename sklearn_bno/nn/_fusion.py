"""How far a BNO trusts each of its branches."""

import torch
from torch import Tensor, nn

from .koopman import precise

_USUAL_THRESHOLD = 0.02
_THRESHOLDS = (_USUAL_THRESHOLD, 0.005, 0.05, 0.001, 0.15, 0.0002, 0.5, 1.5)
# An unusual threshold must gain this much, relatively and in NRMSE, to be chosen.
_MARGIN, _NEGLIGIBLE = 0.01, 3e-4
# Below this NRMSE at the last measured lead, the record's operator describes the flow.
_LINEAR = 0.2


def _gate(backtests: Tensor, thresholds: Tensor | float) -> Tensor:
    return backtests**2 / (backtests**2 + thresholds**2)


class Fusion(nn.Module):
    """Weighs the window's DMD ``k``, the record's DMD ``r`` and the network ``n``.

    The forecast is ``k + g (a r + (1 - a) n - k)`` with ``g = ρ² / (ρ² + c²)``, where
    ``ρ`` is the window's backtest. Each lead's threshold ``c`` and share ``a`` are
    measured on held-out rollouts, since on training rows the network flatters itself.
    """

    thresholds: Tensor
    shares: Tensor
    lasting_share: Tensor

    def __init__(self, error_growth: float) -> None:
        super().__init__()
        self.error_growth = error_growth
        self.register_buffer("thresholds", torch.tensor([_USUAL_THRESHOLD]))
        self.register_buffer("shares", torch.zeros(1))
        self.register_buffer("lasting_share", torch.zeros(1))

    def weights(self, backtests: Tensor, steps: int) -> Tensor:
        """Return the (batch, steps, 3) weights of ``k``, ``r`` and ``n``."""
        thresholds, shares, lasting = (
            precise(values).to(backtests.device)
            for values in (self.thresholds, self.shares, self.lasting_share)
        )
        leads = torch.arange(steps, device=backtests.device)
        nearest, beyond = leads.clamp(max=len(shares) - 1), ((leads + 1) / len(shares)).clamp(min=1)
        gate = _gate(backtests[:, None], thresholds[nearest] / beyond**self.error_growth)
        # On a chaotic flow a linear operator decays to the mean, so its share fades out.
        shares = shares[nearest].lerp(lasting, (beyond - 1).clamp(max=1).to(shares))
        return torch.stack([1 - gate, gate * shares, gate * (1 - shares)], 2)

    def calibrate(self, products: Tensor, backtests: Tensor, known: Tensor) -> None:
        """Fit to the (rows, leads, 3, 3) mean products of the branches' errors.

        ``known`` is (rows, leads), and is false where a row has no target.
        """
        counts = known.sum(0)
        # Each lead's error, threshold and share.
        best = products.new_full((3, len(counts)), torch.inf)
        best[1], best[2] = _USUAL_THRESHOLD, 0
        for threshold in _THRESHOLDS:
            gate = _gate(backtests, threshold)[:, None, None]
            # The error's weights are ``base + a * swap``, so its square is a parabola in a.
            base = torch.cat([1 - gate, 0 * gate, gate], 2)[..., None]
            swap = torch.cat([0 * gate, gate, -gate], 2)[..., None]
            level, slope, curve = (
                (left.mT @ products @ right).sum(0).flatten()
                for left, right in ((base, base), (base, swap), (swap, swap))
            )
            shares = torch.where(curve > 0, -slope / curve, 0.0).clamp(0, 1)
            errors = ((level + 2 * shares * slope + shares**2 * curve).clamp(min=0) / counts).sqrt()
            candidate = torch.stack([errors, torch.full_like(errors, threshold), shares])
            best = torch.where(errors < (1 - _MARGIN) * best[0] - _NEGLIGIBLE, candidate, best)
        self.thresholds, self.shares = (values.to(self.shares) for values in best[1:])
        record_error = (products[:, -1, 1, 1].sum() / counts[-1]).sqrt()
        self.lasting_share.fill_(bool(record_error < _LINEAR))
