"""The time and the error of one fit on one process and on several, for the same examples.

Each process has one thread. Start it with plain Python: it calls torchrun itself.
"""

import json
import os
import subprocess
import sys
import time

import common
import numpy as np
import pandas as pd

from sklearn_bno import BNORegressor, forecast, make_windows


def fit(args):
    common.use_threads(args.threads)
    train, test = common.split(common.load(args.record, args.channel))
    X, _ = make_windows(
        train, length=common.LENGTH, stride=args.stride, channel_axis=args.channel_axis
    )
    shared = os.environ["WORLD_SIZE"] != "1"
    windows, truth = common.held_out_windows(test, args.stride, args.windows)
    for seed in range(args.seeds):
        start = time.perf_counter()
        model = BNORegressor(
            max_epochs=args.epochs, distributed=shared, random_state=seed, verbose=0
        ).fit(X)
        row = {
            "seconds": time.perf_counter() - start,
            "steps": int(model.history_["train_batch_count"].sum()),
        }
        misses = (forecast(model, windows, common.LEADS) - truth).reshape(*truth.shape[:2], -1)
        row["nrmse"] = float(
            np.sqrt(np.square(misses).mean((0, 2))).mean() / common.fluctuation(train)
        )
        if os.environ["RANK"] == "0":
            print(json.dumps(row), flush=True)


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--windows", type=int, default=common.WINDOWS)
    parser.add_argument("--channel-axis", type=int, help="-1 if the last axis holds channels")
    args = parser.parse_args()
    if "RANK" in os.environ:
        return fit(args)
    rows = {}
    for count in (1, args.processes):
        launcher = ["torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={count}"]
        output = subprocess.check_output([sys.executable, "-m", *launcher, *sys.argv], text=True)
        rows[f"{count} process(es)"] = pd.DataFrame(map(json.loads, output.splitlines())).mean()
    rows["ratio"] = rows[f"{args.processes} process(es)"] / rows["1 process(es)"]
    return common.show(args.record, pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
