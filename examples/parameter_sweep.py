"""Learn a cylinder wake from five runs; forecast a new Reynolds number and a new rotation."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

from sklearn_bno import BNORegressor, WindowTransformer, forecast
from sklearn_bno.datasets import load_cylinder

sweep = load_cylinder()
model = make_pipeline(WindowTransformer(20, inputs=["Re", "omega"]), BNORegressor(random_state=0))
model.fit(sweep.isel(run=[0, 1, 2, 3, 6]))

figure, axes = plt.subplots(2, 3, figsize=(11, 4.2), width_ratios=[3, 2, 2], layout="constrained")
for (probe, *panels), (name, number) in zip(
    axes, {"Re 92.5": 4, "new rotation": 7}.items(), strict=True
):
    run = sweep.isel(run=number)
    future = forecast(model, run.isel(time=slice(150)), 40, inputs={"omega": run.omega})
    truth = run.sel(time=future.time)
    error = np.sqrt(((future.v - truth.v) ** 2).mean() / run.v.var("time").mean())
    print(f"{name}: NRMSE of v over 40 steps is {float(error):.3f}")
    for flow, label, style, panel in zip(
        (truth, future), ("truth", "forecast"), ("k", "C1--"), panels, strict=True
    ):
        probe.plot(np.arange(1, 41), flow.v.sel(x=3, y=0, method="nearest"), style, label=label)
        panel.pcolormesh(run.x, run.y, flow.v[-1], cmap="RdBu_r", vmin=-0.8, vmax=0.8)
        panel.set(title=f"{label}: v at lead 40", aspect="equal")
    probe.set(title=name, xlabel="lead", ylabel="v at x = 3, y = 0")
axes[0, 0].legend(loc="lower right")
figure.savefig("parameter_sweep.png", dpi=90)
print("Saved parameter_sweep.png")
