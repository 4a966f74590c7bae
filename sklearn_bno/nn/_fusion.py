"""How far a BNO trusts each of its branches."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ._tuning import Tuning
from .koopman import narrow, precise

_USUAL_THRESHOLD = 0.02
_THRESHOLDS = (_USUAL_THRESHOLD, 0.005, 0.05, 0.001, 0.15, 0.0002, 0.5, 1.5)
# An unusual threshold must gain this much, relatively and in NRMSE, to be chosen.
_MARGIN, _NEGLIGIBLE = 0.01, 3e-4
# Below this NRMSE at the last measured lead, the record's operator describes the flow.
_LINEAR = 0.2
_ERROR_GROWTH = 1.5
# Branches are compared at this many times the last measured lead.
_FAR = 4
_ALARM, _ALARM_QUANTILE = 1.3, 0.9
#: The leads that the short trial decides. Only a longer forecast pays for the long one.
SHORT_LEADS = 3


def _gate(backtests: Tensor, thresholds: Tensor | float) -> Tensor:
    return backtests**2 / (backtests**2 + thresholds**2)


class Fusion(nn.Module):
    """Weighs the window's DMD ``k``, the record's DMD ``r`` and the network ``n``.

    The forecast is ``k + g (a r + (1 - a) n - k)`` with ``g = ρ² / (ρ² + c²)``, where
    ``ρ`` is the window's backtest. Each lead's threshold ``c`` and share ``a`` are
    measured on held-out rollouts, since on training rows the network flatters itself.

    Those weights hold for windows like the tail's. So ``r`` and ``n`` are also tried on the
    end of the window at hand. One that does worse there than it did on the tail loses its
    weight, to whichever branch did best.
    """

    thresholds: Tensor
    shares: Tensor
    lasting_share: Tensor
    error_growth: Tensor
    handover: Tensor
    alarms: Tensor

    def __init__(self, tuning: Tuning) -> None:
        super().__init__()
        self.tuning = tuning
        self.register_buffer("thresholds", torch.tensor([_USUAL_THRESHOLD]))
        self.register_buffer("shares", torch.zeros(1))
        self.register_buffer("lasting_share", torch.zeros(1))
        # Beyond the measured leads, k's error over the others' grows with this power of the lead.
        self.register_buffer("error_growth", torch.tensor([_ERROR_GROWTH]))
        # The lead by which an unstable r has given up its weight, and k's share of that.
        self.register_buffer("handover", torch.tensor([torch.inf, 0.0]))
        # For the short and the long trial, the errors of r and n at which doubt begins.
        self.register_buffer("alarms", torch.full((2, 2), torch.inf))

    def weights(self, backtests: Tensor, steps: int) -> Tensor:
        """Return the (batch, steps, 3) weights of ``k``, ``r`` and ``n``."""
        thresholds, shares, lasting, growth, (end, heir) = (
            precise(values).to(backtests.device)
            for values in (
                self.thresholds,
                self.shares,
                self.lasting_share,
                self.error_growth,
                self.handover,
            )
        )
        leads = torch.arange(steps, device=backtests.device)
        nearest, beyond = leads.clamp(max=len(shares) - 1), ((leads + 1) / len(shares)).clamp(min=1)
        gate = _gate(backtests[:, None], thresholds[nearest] / beyond**growth)
        # On a chaotic flow a linear operator decays to the mean, so its share fades out.
        shares = shares[nearest].lerp(lasting, (beyond - 1).clamp(max=1).to(shares))
        given = gate * shares * (2 * (leads + 1) / end - 1).clamp(0, 1)
        return torch.stack(
            [
                1 - gate + heir * given,
                gate * shares - given,
                gate * (1 - shares) + (1 - heir) * given,
            ],
            2,
        )

    def revise(self, weights: Tensor, trials: Tensor) -> Tensor:
        """Move weight off the branches that failed their trials.

        ``trials`` holds the (batch, 1 or 2, 3) errors of a short and a long one; NaN is untried.
        """
        alarms = precise(self.alarms).to(trials.device)[: trials.shape[1]]
        surprise = (trials[..., 1:] / alarms).nan_to_num(1).clamp(min=1).cummax(1).values
        # A rougher stretch of the same flow surprises both, and is no reason to change the mix.
        ahead = trials[..., 2:] < trials[..., :1]
        surprise[..., :1] = (surprise[..., :1] / torch.where(ahead, surprise[..., 1:], 1.0)).clamp(
            min=1
        )
        doubt = pad((surprise.log() / math.log(self.tuning.full_doubt)).clamp(max=1), (1, 0))
        errors = torch.where(trials.isnan(), pad(alarms, (1, 0), value=torch.inf), trials)
        # Away from its runs, the record's operator is good for a few steps and no more.
        # An error that does not grow with the lead is only what its modes leave out.
        growth = pad(trials[:, 1:, 1] / trials[:, :1, 1], (1, 0), value=torch.inf)
        errors[..., 1] *= surprise[..., 0].fmin(growth).clamp(min=1) ** 2
        merit = (-self.tuning.sharpness * errors.clamp(1e-12, 1e12).log()).softmax(2)
        which = (
            (torch.arange(weights.shape[1]) >= SHORT_LEADS).long().clamp(max=trials.shape[1] - 1)
        )
        lost = weights * doubt[:, which]
        return weights - lost + lost.sum(2, keepdim=True) * merit[:, which]

    def set_alarms(self, trials: Tensor) -> None:
        """Take the alarm levels from the tail's (rows, 1 or 2, 3) trials."""
        levels = _ALARM * trials[..., 1:].nanquantile(_ALARM_QUANTILE, 0) + _NEGLIGIBLE
        self.alarms = torch.full_like(self.alarms, torch.inf)
        self.alarms[: len(levels)] = narrow(levels.nan_to_num(torch.inf), self.alarms)

    def calibrate(self, products: Tensor, backtests: Tensor, known: Tensor, runaway: float) -> None:
        """Fit to the (rows, leads, 3, 3) mean products of the branches' errors.

        ``known`` is (rows, leads), and is false where a row has no target. ``runaway``
        is the rate at which ``r`` outgrows its record, or 0.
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
        self.thresholds, self.shares = (narrow(values, self.shares) for values in best[1:])
        self._extrapolate(
            (products.diagonal(dim1=2, dim2=3).sum(0) / counts[:, None]).sqrt(), runaway
        )

    def _extrapolate(self, errors: Tensor, runaway: float) -> None:
        """Judge the leads beyond the last by how the (leads, 3) errors were growing there."""
        half = len(errors) // 2
        early, late = errors[max(half - 1, 0)] + _NEGLIGIBLE, errors[-1] + _NEGLIGIBLE
        powers = (late / early).log() / math.log(max(len(errors) / max(half, 1), 2))
        ahead = late * _FAR**powers
        lasting = bool(late[1] < _LINEAR and ahead[1] <= ahead[2])
        self.lasting_share.fill_(lasting)
        end = (
            math.log(float(ahead[0].minimum(ahead[2]) / late[1])) / runaway if runaway else math.inf
        )
        self.handover[0] = 2 * len(errors) + max(0.0, end)
        self.handover[1] = float(ahead[0] < min(float(ahead[2]), _LINEAR))
        # Errors that have levelled off tell nothing of a window that DMD does explain.
        own = float((powers[0] - powers[1 if lasting else 2]).clamp(-_ERROR_GROWTH, _ERROR_GROWTH))
        self.error_growth.fill_(own if late[0] < _LINEAR else _ERROR_GROWTH)
