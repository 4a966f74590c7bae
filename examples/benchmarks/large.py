"""A large grid with three channels: whether max_time holds, and the error beside FNO's.

Records are fronts:512 or fronts3d:64 from flows.py, or a file with channels last. The protocol is
that of accuracy.py, with 4 windows. FNO gets the best of its settings on the test part.
"""

import time

import common
import numpy as np
import pandas as pd
import peers

from sklearn_bno import BNORegressor, forecast, make_windows

parser = common.parser(__doc__)
parser.add_argument("--seconds", type=float, default=60)
parser.add_argument("--limits", type=float, nargs="*", default=[3, 10], help="further time limits")
parser.add_argument("--fnos", nargs="*", default=["fno:width=16,modes=16"], help="settings to try")
args = parser.parse_args()
common.use_threads(args.threads)
train, test = common.split(common.load(args.record))
windows, truth = common.held_out_windows(test, args.stride, 4)
X, _ = make_windows(train, length=common.LENGTH, stride=args.stride, channel_axis=-1)
units = np.sqrt(train.var(0).reshape(-1, train.shape[-1]).mean(0))


def row(fit, predict):
    start = time.perf_counter()
    model = fit()
    seconds = time.perf_counter() - start
    squares = np.square((predict(model) - truth) / units).reshape(*truth.shape[:2], -1)
    errors = np.sqrt(squares.mean((0, 2)))
    return {"fit s": seconds, "nrmse": errors.mean(), "lead 1": errors[0]}


rows = {"persistence": row(peers.Persistence, lambda model: model.forecast(windows, common.LEADS))}
for limit in (*args.limits, args.seconds):
    bno = BNORegressor(max_time=limit, random_state=0, verbose=0)
    rows[f"BNO, {limit:g} s"] = row(
        lambda bno=bno: bno.fit(X), lambda model: forecast(model, windows, common.LEADS)
    )
for spec in args.fnos:
    fno = peers.ChannelFNO(
        args.seconds, 0, **{"frames": 1, "batch_size": 1} | common.parse_model(spec)[1]
    )
    rows[spec] = row(
        lambda fno=fno: fno.fit(train, args.stride),
        lambda model: model.forecast(windows, common.LEADS),
    )
common.show(f"{args.record}: trained on {train.shape}", pd.DataFrame(rows).T)
