"""How far a default BNO can be trusted: its bands' coverage, and a 1,000-step rollout."""

import common
import numpy as np
from scipy.signal import welch

from sklearn_bno import BNORegressor, forecast, forecast_interval, make_windows


def shedding_frequency(record):
    """Return the power-weighted frequency of the main peak, in cycles per step."""
    frequencies, power = welch(record.reshape(len(record), -1), nperseg=128, nfft=1024, axis=0)
    power = power.sum(1)
    peak = power > power.max() / 2
    return np.average(frequencies[peak], weights=power[peak])


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    common.use_threads(args.threads)
    record = common.load(args.record, args.channel)
    train, test = common.split(record)
    windows, truth = common.held_out_windows(test, args.stride, 64)
    X, y = make_windows(train, length=common.LENGTH, stride=args.stride, horizon=common.LEADS)

    rows = []
    for seed in range(args.seeds):
        model = BNORegressor(random_state=seed, verbose=0).fit(X, y)
        low, high = forecast_interval(model, windows, common.LEADS, coverage=0.9)
        covered = ((low <= truth) & (truth <= high)).reshape(*truth.shape[:2], -1).mean((0, 2))
        narrow, wide = np.percentile((high - low)[0, -1], [10, 90])
        late = forecast(model, train, 1000)[500:]
        rows.append(
            {
                "least coverage": covered.min(),
                "most coverage": covered.max(),
                "wide over narrow cells": wide / narrow,
                "late RMS over true": common.fluctuation(late) / common.fluctuation(record),
                "late frequency over true": shedding_frequency(late)
                / shedding_frequency(record[:: args.stride]),
            }
        )
    common.show(f"{args.record}, by seed", rows)


if __name__ == "__main__":
    main()
