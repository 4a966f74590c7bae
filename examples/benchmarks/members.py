"""A default BNO's members, band and long rollouts, beside two stochastic peers.

Models train on the first 70% of a record. Scores come from evenly spaced windows of the rest,
and statistics from steps 200 to 1,000 after the training part, against the whole record.
"""

import time

import common
import numpy as np
import pandas as pd
import peers
import scoringrules

from sklearn_bno import BNORegressor, forecast, forecast_interval, make_windows, reports

MEMBERS, BAND_LEADS, SPIN_UP, STEPS = 8, 30, 200, 1000


class Ours:
    def __init__(self, seed, channel_axis):
        self.model, self.channel_axis = BNORegressor(random_state=seed, verbose=0), channel_axis

    def fit(self, train, stride):
        options = {"length": common.LENGTH, "stride": stride, "channel_axis": self.channel_axis}
        self.model.fit(*make_windows(train, **options))
        return self

    def forecast(self, windows, steps):
        return forecast(self.model, windows, steps)

    def members(self, windows, steps, count):
        return forecast(self.model, windows, steps, n_members=count, random_state=0)


def scores(model, windows, truth, unit):
    members = model.members(windows, common.LEADS, MEMBERS)
    crps = scoringrules.crps_ensemble(truth, np.moveaxis(members, 0, -1), estimator="fair").mean()
    misses = model.forecast(windows, common.LEADS) - truth
    # The mean of a few honest members errs by this much more than they spread.
    variance = members.var(0, ddof=1).mean() * (1 + 1 / MEMBERS)
    by_lead = np.square(misses).reshape(*misses.shape[:2], -1).mean((0, 2))
    return {
        "single NRMSE": np.sqrt(by_lead).mean() / unit,
        "CRPS": crps / unit,
        "CRPS over MAE": crps / np.abs(misses).mean(),
        "spread over error": np.sqrt(variance / np.square(members.mean(0) - truth).mean()),
    }


def coverage(model, test, stride):
    windows, truth = common.held_out_windows(test, stride, leads=BAND_LEADS)
    low, high = forecast_interval(model, windows, BAND_LEADS)
    inside = ((low <= truth) & (truth <= high)).reshape(*truth.shape[:2], -1).mean((0, 2))
    return {"least coverage": inside.min(), "most coverage": inside.max()}


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--channel-axis", type=int, help="-1 if the last axis holds channels")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    common.use_threads(args.threads)
    record = common.load(args.record, args.channel)
    train, test = common.split(record)
    windows, truth = common.held_out_windows(test, args.stride)
    last, unit = train[None, :: -args.stride][:, common.LENGTH - 1 :: -1], common.fluctuation(train)

    ours, rows, rollouts = Ours(args.seed, args.channel_axis), {}, {}
    kinds = {
        "BNO": [ours],
        "LIM": [peers.StochasticLIM(rank) for rank in (16, 32, 64, 128, 256)],
        "bagged BOP-DMD": [peers.BaggedBOPDMD(rank) for rank in (8, 16)],
    }
    for name, models in kinds.items():
        runs = []
        for model in models:
            start = time.perf_counter()
            model.fit(train, args.stride)
            runs.append(
                {"fit s": time.perf_counter() - start} | scores(model, windows, truth, unit)
            )
        # A peer gets its best rank on the test part.
        best = int(np.argmin([run["CRPS"] for run in runs]))
        rows[name] = runs[best] | {"rank": getattr(models[best], "rank", np.nan)}
        rollouts[name] = models[best].members(last, STEPS, MEMBERS)[:, 0, SPIN_UP:]
    rollouts["BNO, single"] = ours.forecast(last, STEPS)[0, SPIN_UP:]

    rows["BNO"] |= coverage(ours.model, test, args.stride)
    for steps in (common.LEADS, 200):
        one, many = common.best_seconds(
            lambda steps=steps: ours.forecast(last, steps),
            lambda steps=steps: ours.members(last, steps, 16),
        )
        rows["BNO"][f"16 members over 1, {steps} steps"] = many / one
    common.show(args.record, pd.DataFrame(rows))
    truth = record[:: args.stride]
    common.show("Statistics", reports.statistics(truth, rollouts, channel_axis=args.channel_axis).T)


if __name__ == "__main__":
    main()
