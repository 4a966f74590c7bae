"""Forecast error for equal training time, with the peers side by side.

Models train on the first 70% of a record, in windows of 20 frames. From 32 evenly
spaced windows of the rest they forecast 9 steps; the NRMSE is averaged over the leads.
"""

import itertools
import time

import common
import numpy as np
import pandas as pd
import peers

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    PoolingTransformer,
    forecast,
    make_windows,
)

MODELS = ["persistence", "pydmd", "record-pydmd", "dmd", "global", "fno", "paper", "cnn", "bno"]


class Ours:
    def __init__(self, estimator, horizon=common.LEADS):
        self.estimator, self.horizon = estimator, horizon

    def fit(self, train, stride):
        self.estimator.fit(
            *make_windows(train, length=common.LENGTH, stride=stride, horizon=self.horizon)
        )
        return self

    def forecast(self, windows, steps):
        return forecast(self.estimator, windows, steps)


def variants(spec, seconds, seeds):
    """Return a model's runs: one for each seed, or for each setting of a DMD."""
    name, options = common.parse_model(spec)
    seconds = options.pop("seconds", seconds)
    if name in ("bno", "cnn"):
        kind, horizon = (
            {"bno": BNORegressor, "cnn": CNNForecaster}[name],
            options.pop("horizon", common.LEADS),
        )
        options = {"max_time": seconds, "verbose": 0} | options
        return [Ours(kind(random_state=seed, **options), horizon) for seed in range(seeds)], True
    if name in ("fno", "paper"):
        kind = {"fno": peers.FNO, "paper": peers.PlainPaper}[name]
        return [kind(seconds, seed, **options) for seed in range(seeds)], True
    settings = list(itertools.product((12, 32, 64, 128), (1, 2, 4)))
    return {
        "persistence": [peers.Persistence()],
        "pydmd": [peers.PyDMD(r, d) for r, d in itertools.product((4, 12, 19), (1, 2, 4))],
        "dmd": [
            Ours(DMDForecaster(r, delays=d)) for r, d in itertools.product((4, 12, 19), (1, 2, 4))
        ],
        "record-pydmd": [peers.RecordPyDMD(rank, delays) for rank, delays in settings],
        "global": [Ours(DMDForecaster(r, delays=d, scope="global")) for r, d in settings],
    }[name], False


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--models", nargs="+", default=MODELS, help="such as bno:n_layers=2,seconds=30"
    )
    parser.add_argument("--train-pool", type=int, default=1, help="pool the training part")
    parser.add_argument("--test", help="the test part on another grid")
    args = parser.parse_args()
    common.use_threads(args.threads)

    train, test = common.split(common.load(args.record, args.channel))
    test = common.load(args.test, args.channel) if args.test else test
    unit = common.fluctuation(test if args.test else train)
    train = PoolingTransformer(args.train_pool).fit_transform(train)
    windows, truth = common.held_out_windows(test, args.stride)

    def by_lead(future):
        return np.sqrt(((future - truth) ** 2).reshape(*truth.shape[:2], -1).mean((0, 2))) / unit

    rows = {}
    for spec in args.models:
        models, seeded = variants(spec, args.seconds, args.seeds)
        runs = []
        for model in models:
            start = time.perf_counter()
            model.fit(train, args.stride)
            fitted = time.perf_counter()
            future = model.forecast(windows, common.LEADS)
            times = fitted - start, time.perf_counter() - fitted
            errors = by_lead(future)
            alone = np.nan
            if (
                isinstance(bno := getattr(model, "estimator", None), BNORegressor)
                and bno.n_layers == 1
            ):
                alone = by_lead(forecast(bno.to_cnn(), windows, common.LEADS)).mean()
            runs.append([errors.mean(), errors[0], errors[-1], alone, *times])
        columns = ["nrmse", "lead 1", "lead 9", "its CNN", "fit s", "forecast s"]
        runs = pd.DataFrame(runs, columns=columns)
        # Seeds are averaged. A DMD gets its best setting on the test part.
        rows[spec] = runs.mean() if seeded else runs.loc[runs["nrmse"].idxmin()].copy()
        rows[spec]["seed range"] = np.ptp(runs["nrmse"]) if seeded else np.nan
    if test.shape[1:] != train.shape[1:]:
        pool = PoolingTransformer(test.shape[-1] // train.shape[-1]).fit(test)
        coarse = pool.transform(truth.reshape(-1, *test.shape[1:]))
        errors = by_lead(pool.inverse_transform(coarse).reshape(truth.shape))
        rows["true coarse future"] = pd.Series({"nrmse": errors.mean(), "lead 1": errors[0]})
    table = pd.DataFrame(rows).T[next(iter(rows.values())).index]
    if fnos := [spec for spec in rows if spec.startswith("fno")]:
        best = table.loc[table.loc[fnos, "nrmse"].idxmin()]
        table[["over FNO", "lead 1 over FNO"]] = (
            table[["nrmse", "lead 1"]] / best[["nrmse", "lead 1"]]
        )
    common.show(f"{args.record}: trained on {train.shape}, tested on {test.shape}", table)


if __name__ == "__main__":
    main()
