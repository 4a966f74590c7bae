"""Calibrating the members' band: how far the reserve lay from their mean, in their spreads."""

from dataclasses import replace

import numpy as np

from ..data import Examples, Split
from ._effort import BAND_LEADS, Effort
from ._feed import Feed
from ._uncertainty import LEVELS, Uncertainty

_SHORT, _LONG = BAND_LEADS
# The few long rollouts of a reserve misjudge a band's width by up to this share.
_CHANCE = 0.18
_USUAL_LEVEL = int(np.searchsorted(LEVELS, 0.9 - 1e-9))
_ENOUGH_ROWS, _SAMPLE = 4, 4096


def _scores(feed: Feed, uncertainty: Uncertainty, rows: Examples) -> np.ndarray:
    """Return (2, rows, leads, channels, some cells) distances, NaN where they are unknown.

    The first are those of the truth. The second are those of one more member, which show what
    the first would be if the members were perfect.
    """
    (count, leads), record, ends = rows.targets.shape, feed.record, rows.windows[:, -1:]
    future = np.empty((count, leads, *record.live.shape), record.dtype)
    for some, part in feed.forecasts(rows.windows, leads):
        future[some] = part
    np.copyto(future, np.nan, where=~record.live_in(ends[:, 0])[:, None])
    outcomes = np.stack([record.read(rows.targets.clip(0).ravel()).reshape(future.shape)] * 2)
    chance = uncertainty.chance(leads, np.ones(count), ends)
    for (some, _), part in feed.members(
        rows.windows, leads, 1, chance._replace(seeds=ends * [1, 2])
    ):
        outcomes[1, some] = part[:, 0]
    with np.errstate(all="ignore"):
        outcomes = (outcomes - future) / feed.module.scale
        mean, spread = uncertainty.moments(feed, rows.windows, future, chance)
        # A band always holds the single forecast, and so whatever lies on the way to that.
        scores = np.abs(outcomes - mean) / spread * ~(outcomes * (outcomes - mean) < 0)
    scores[:, rows.targets < 0] = np.nan
    scores = scores.reshape(*scores.shape[:4], -1)
    return scores[..., np.random.default_rng(0).permutation(scores.shape[4])[:_SAMPLE]]


def _reaching(whole: Examples, reserve: Examples, leads: int, count: int) -> Examples:
    """Return rows of the reserve, with targets up to a lead or as far as a quarter of them go."""
    reach = (whole.following(reserve, leads) >= 0).sum(1)
    leads = max(1, int(np.quantile(reach, 0.75)))
    rows = reserve[2 * reach >= leads].spaced(count)
    return replace(rows, targets=whole.following(rows, leads))


def _quantiles(parts: list[np.ndarray]) -> np.ndarray:
    """Return (2, leads, channels, levels). A late lead has few rows, and borrows those nearby."""
    quantiles = np.empty((2, *parts[-1].shape[2:4], len(LEVELS)))
    for kind, lead, channel in np.ndindex(quantiles.shape[:3]):
        near = slice(lead - lead // 3, lead + lead // 3 + 1)
        scores = np.concatenate([part[kind, :, near, channel].ravel() for part in parts])
        scores = scores[np.isfinite(scores)]
        some = np.sort(scores[:: 1 + len(scores) // 2**15]) if scores.size else np.ones(1)
        quantiles[kind, lead, channel] = some[np.ceil(LEVELS * (len(some) - 1)).astype(int)]
    return quantiles


def calibrate(
    feed: Feed, uncertainty: Uncertainty, of_tail: int, split: Split, effort: Effort
) -> np.ndarray:
    """Return (leads, channels, levels) quantiles. The first ``of_tail`` errors are the tail's."""
    whole, reserve = split.whole, split.reserve.reaching(1)
    # With the reserve's own errors, members flatter the band. Without them they have half the
    # errors that they will have, and a long rollout does worse. So those take each in turn.
    blind = replace(uncertainty, errors=uncertainty.errors[:of_tail])
    parts = [_scores(feed, blind, _reaching(whole, reserve, _SHORT, effort.short))]
    rows = _reaching(whole, reserve, _LONG, effort.long)
    if rows.targets.shape[1] > _SHORT:
        turns = [blind, uncertainty][: len(rows)]
        parts += [_scores(feed, kind, rows[at::2]) for at, kind in enumerate(turns)]
    found, perfect = _quantiles(parts)
    # From few rollouts, a difference from perfect members that chance explains is dropped, and a
    # large one is kept. Those of a DMD are not expected to be perfect.
    doubtful = slice(
        _SHORT if effort.short >= _ENOUGH_ROWS else 0, 0 if feed.module.centred else None
    )
    with np.errstate(all="ignore"):
        excess = np.log(found / perfect)[doubtful, :, _USUAL_LEVEL, None]
        found[doubtful] /= np.exp(np.nan_to_num(excess * np.minimum(1, (_CHANCE / excess) ** 2)))
    return found.astype(np.float32)
