"""How far a BNO trusts each of its branches."""

import torch
from torch import Tensor, nn

from ._gram import precise

_USUAL_THRESHOLD = 0.02
_THRESHOLDS = (_USUAL_THRESHOLD, 0.005, 0.05, 0.001, 0.15, 0.5, 1.5)
# An unusual threshold must gain this much, relatively and in NRMSE, to be chosen.
_MARGIN, _NEGLIGIBLE = 0.01, 3e-4
# Below this NRMSE at the last measured lead, the record's operator describes the flow.
_LINEAR = 0.2


def _gate(backtests: Tensor, threshold: Tensor | float) -> Tensor:
    return backtests**2 / (backtests**2 + threshold**2)


class Fusion(nn.Module):
    """Weighs the window's DMD ``k``, the record's DMD ``r`` and the network ``n``::

        forecast = k + g (a r + (1 - a) n - k)        g = ρ² / (ρ² + c²)

    ``ρ`` is the window's backtest. The threshold ``c`` and each lead's share ``a`` are
    measured on held-out rollouts, since on training rows the network flatters itself.
    """  # noqa: D400

    threshold: Tensor
    shares: Tensor
    lasting_share: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("threshold", torch.tensor(_USUAL_THRESHOLD))
        self.register_buffer("shares", torch.zeros(1))
        self.register_buffer("lasting_share", torch.tensor(0.0))

    def weights(self, backtests: Tensor, steps: int) -> Tensor:
        """Return the (batch, steps, 3) weights of ``k``, ``r`` and ``n``."""
        shares = precise(self.shares).to(backtests.device)
        # On a chaotic flow a linear operator decays to the mean, so its share fades out.
        leads = torch.arange(steps, device=backtests.device)
        fading = (2 - (leads + 1) / len(shares)).clamp(0, 1)
        lasting = float(self.lasting_share) * (1 - fading)
        shares = shares[leads.clamp(max=len(shares) - 1)] * fading + lasting
        gate = _gate(backtests, precise(self.threshold).to(backtests.device))[:, None]
        return torch.stack([(1 - gate).expand(-1, steps), gate * shares, gate * (1 - shares)], 2)

    def calibrate(self, products: Tensor, backtests: Tensor, known: Tensor) -> None:
        """Fit to the (rows, leads, 3, 3) mean products of the branches' errors.

        ``known`` is (rows, leads), and is false where a row has no target.
        """
        best = None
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
            squares = (level + 2 * shares * slope + shares**2 * curve).clamp(min=0)
            error = float((squares / known.sum(0)).sqrt().mean())
            if best is None or error < (1 - _MARGIN) * best - _NEGLIGIBLE:
                best = error
                self.threshold.fill_(threshold)
                self.shares = shares.to(self.shares)
        record_error = (products[:, -1, 1, 1].sum() / known[:, -1].sum()).sqrt()
        self.lasting_share.fill_(bool(record_error < _LINEAR and self.shares[-1] > 0.5))
