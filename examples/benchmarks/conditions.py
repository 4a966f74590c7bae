"""Forecasts for new parameters, controls, seasons and trends, beside the peers."""

import warnings

import common
import numpy as np
import peers
import xarray as xr
from pydmd import DMD, DMDc, ParametricDMD
from sklearn.pipeline import make_pipeline

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    WindowTransformer,
    datasets,
    forecast,
    hindcast,
)

STARTS = range(100, 220, 15)
# The runs to train on, the run to test, the snapshots to start from and the lead.
TASKS = {
    "Re 92.5": ([0, 1, 2, 3], 4, 1, 40),
    "Re 130": ([0, 1, 2, 3], 5, 20, 40),
    "rotation": ([0, 1, 2, 3, 6], 7, 20, 20),
}


def ours(seed, **options):
    options |= {"random_state": seed, "verbose": 0}
    return {"DMD": DMDForecaster(), "CNN": CNNForecaster(**options), "BNO": BNORegressor(**options)}


def frames_of(run):
    return np.stack([run.u, run.v], -3)


def by_dmdc(train, test, lead, rank):
    frames, mean = frames_of(test), frames_of(train).mean(1)[-1]
    columns = (frames_of(train)[-1] - mean).reshape(len(frames), -1).T
    dmdc = DMDc(svd_rank=rank).fit(columns, train.omega.values[-1:, :-1])
    step, push = dmdc.operator.as_numpy_array, dmdc.basis.T @ dmdc.B
    ends = []
    for start in STARTS:
        state = dmdc.basis.T @ (frames[start - 1] - mean).ravel()
        for omega in test.omega.values[start - 1 :][:lead]:
            state = step @ state + push[:, 0] * omega
        ends.append((dmdc.basis @ state).reshape(mean.shape) + mean)
    return np.stack(ends)


def by_parametric_dmd(train, test, lead, rank):
    """Cut each run at the snapshot nearest to the test's, since it takes no initial state."""
    from ezyrb import POD, RBF

    runs, frames, ends = frames_of(train), frames_of(test), []
    for start in STARTS:
        nearest = np.square(runs[:, 60:180] - frames[start - 1]).sum((2, 3, 4)).argmin(1) + 60
        cut = np.stack(
            [run[at : at + 80].reshape(80, -1).T for run, at in zip(runs, nearest, strict=True)]
        )
        dmds = [DMD(svd_rank=rank) for _ in runs]
        model = ParametricDMD(dmds, POD(rank=3 * rank), RBF())
        model.fit(cut, train.Re.values[:, None])
        model.parameters = np.array([[float(test.Re)]])
        ends.append(model.reconstructed_data[0, :, lead].real.reshape(frames.shape[1:]))
    return np.stack(ends)


def by_fno(train, test, length, lead, seconds, seed):
    def inputs(run):
        return np.stack(
            np.broadcast_arrays(run.Re.values[..., None] / 16 - 6, run.omega.values), -1
        )

    fno = peers.DrivenFNO(seconds, seed, frames=min(length, 4)).fit(frames_of(train), inputs(train))
    return np.stack([fno.forecast(frames_of(test), inputs(test), s, lead) for s in STARTS])


def cylinder(task, models, seconds, seed):
    sweep, (runs, run, length, lead) = datasets.load_cylinder(), TASKS[task]
    train, test, forced = sweep.isel(run=runs), sweep.isel(run=run), 6 in runs
    frames, ends = frames_of(test), {}
    for name, estimator in ours(seed).items():
        if name in models:
            windows = WindowTransformer(length, inputs=["Re", "omega"][: 1 + forced])
            model = make_pipeline(windows, estimator).fit(train)
            pasts = (test.isel(time=slice(start - length, start)) for start in STARTS)
            ends[name] = [frames_of(forecast(model, past, lead, inputs=test))[-1] for past in pasts]
    if "FNO" in models:
        ends["FNO"] = by_fno(train, test, length, lead, seconds, seed)
    with warnings.catch_warnings(action="ignore"):
        peer, name = (by_dmdc, "DMDc") if forced else (by_parametric_dmd, "ParametricDMD")
        for rank in (8, 16, 32, 64)[: 4 if forced else 2] if "PyDMD" in models else ():
            ends[f"{name}, rank {rank}"] = peer(train, test, lead, rank)
    truth = frames[np.add(STARTS, lead - 1)]
    return {
        k: np.sqrt(np.mean((v - truth) ** 2)) / common.fluctuation(frames) for k, v in ends.items()
    }


def sea(path, models, seed):
    sst, rows = xr.load_dataset(path).sst, {}
    estimators = ours(seed) | {"DMD": DMDForecaster(32, scope="global")}
    for name in filter(estimators.get, models):
        model = make_pipeline(WindowTransformer(), estimators[name]).fit(
            sst.sel(time=slice("2012"))
        )
        past = hindcast(model, sst, 6, start="2012-12").isel(init=slice(-6))
        squares = (past - sst.sel(time=past.valid_time)) ** 2
        errors = squares.weighted(np.cos(np.radians(sst.lat))).mean(["init", "lat", "lon"]) ** 0.5
        rows[name] = errors.sel(lead=[1, 3, 6]).to_series()
    return rows


def warming(path, models, seed):
    air = xr.load_dataset(path).air_temperature
    futures = {"truth": air[170:210]}
    for name, estimator in ours(seed).items():
        if name in models:
            model = make_pipeline(WindowTransformer(), estimator).fit(air[:170])
            futures[name] = forecast(model, air[:170], 40)
    return [{name: float(f[-10:].mean() - air[160:170].mean()) for name, f in futures.items()}]


if __name__ == "__main__":
    parser = common.parser(__doc__, record=False)
    parser.add_argument("--tasks", nargs="*", default=TASKS, choices=TASKS)
    parser.add_argument("--models", nargs="+", default=["PyDMD", "FNO", "DMD", "CNN", "BNO"])
    parser.add_argument("--seconds", type=float, default=60, help="for FNO")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sst", help="HadISST, monthly from 1991 to 2021")
    parser.add_argument("--air", help="the A1B record of iris-sample-data")
    args = parser.parse_args()
    common.use_threads(args.threads)
    for task in args.tasks:
        common.show(f"{task}: NRMSE", [cylinder(task, args.models, args.seconds, args.seed)])
    if args.sst:
        common.show("Sea temperature: RMSE in K", sea(args.sst, args.models, args.seed))
    if args.air:
        common.show("Warming in K over 40 years", warming(args.air, args.models, args.seed))
