"""APEBench's scenarios, with its own data and score (Koehler et al., 2024).

A model learns from 50 runs of 50 steps, and forecasts 100 steps from the first snapshot of 30
others. The score is the geometric mean over those steps of the mean nRMSE.
"""

import argparse
import time
from pathlib import Path

import numpy as np

STEPS = 100
# APEBench's name and options; then its best published score, read off a figure to about 0.01.
SCENARIOS = {
    "burgers-1d": ("diff_burgers", {"num_spatial_dims": 1}, 0.013),
    "kdv-1d": ("diff_kdv", {"num_spatial_dims": 1}, 0.08),
    "ks-1d": ("diff_ks", {"num_spatial_dims": 1}, 0.16),
    "ks-2d-32": ("diff_ks", {"num_spatial_dims": 2, "num_points": 32}, 0.29),
    "burgers-2d": ("diff_burgers", {"num_spatial_dims": 2}, 0.05),
    "ks-2d": ("diff_ks", {"num_spatial_dims": 2}, 0.20),
    "kolmogorov": ("phy_kolm_flow", {"num_spatial_dims": 2}, 0.69),
    "gray-scott": ("phy_gs_type", {"num_spatial_dims": 2}, 0.055),
    "ks-3d": ("diff_ks", {"num_spatial_dims": 3, "num_points": 32}, 0.37),
}


def runs(name, folder):
    """Return the training and test runs, as (run, time, channel, *grid)."""
    paths = [folder / f"{name}-{part}.npy" for part in ("train", "test")]
    if not paths[1].exists():
        import apebench  # It imports JAX, whose threads would compete with a timed fit.

        kind, options, _ = SCENARIOS[name]
        scenario = apebench.scenarios.scenario_dict[kind](test_temporal_horizon=STEPS, **options)
        folder.mkdir(exist_ok=True)
        np.save(paths[0], scenario.get_train_data())
        np.save(paths[1], scenario.get_test_data())
    return [np.load(path) for path in paths]


def score(future, truth):
    """Return APEBench's figure, whose nRMSE is summed over channels."""
    misses, sizes = (
        np.linalg.norm(values.reshape(*truth.shape[:3], -1), axis=3)
        for values in (future - truth, truth)
    )
    return float(np.exp(np.log((misses / sizes).sum(2).mean(0)).mean()))


def ours(name, folder, seconds, seed):
    import common
    from sklearn.pipeline import make_pipeline

    from sklearn_bno import BNORegressor, WindowTransformer, forecast

    common.use_threads(1)
    train, test = runs(name, folder)
    estimator = BNORegressor(max_time=seconds, random_state=seed, verbose=0)
    start = time.perf_counter()
    model = make_pipeline(WindowTransformer(1, channel_axis=1), estimator).fit(list(train))
    took = time.perf_counter() - start
    figure = score(forecast(model, test[:, :1], STEPS), test[:, 1:])
    print(f"{name}: {figure:.4g} after {took:.0f} s; published {SCENARIOS[name][2]}", flush=True)


def theirs(name, net):
    """Train one of APEBench's networks, and score it both by its code and by ours."""
    import apebench
    import jax

    kind, options, _ = SCENARIOS[name]
    scenario = apebench.scenarios.scenario_dict[kind](test_temporal_horizon=STEPS, **options)
    table, network = scenario(network_config=net)
    test = np.asarray(scenario.get_test_data())
    future = np.asarray(jax.vmap(apebench.exponax.rollout(network, STEPS))(test[:, 0]))
    own = np.exp(np.log(table.filter(like="mean_nRMSE").to_numpy(float)).mean())
    print(f"{name}, {net}: {own:.4g} by APEBench, {score(future, test[:, 1:]):.4g} by this script")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--seconds", type=float, default=60, help="0 only makes the data")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=Path("apebench-data"))
    parser.add_argument("--baseline", help="one of its networks, such as 'FNO;12;18;4;gelu'")
    args = parser.parse_args()
    for name in args.scenarios:
        if args.baseline:
            theirs(name, args.baseline)
        elif args.seconds:
            ours(name, args.data, args.seconds, args.seed)
        else:
            runs(name, args.data)
