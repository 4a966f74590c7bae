"""Learn the paper's airfoil wake, and forecast a part of it that no model has seen."""

from sklearn.pipeline import make_pipeline

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    WindowTransformer,
    forecast,
    reports,
)
from sklearn_bno.datasets import load_airfoil

flow = load_airfoil()
train, test = flow[:910], flow[910:]

models = {}
for name, estimator in {
    "DMD": DMDForecaster(),
    "CNN": CNNForecaster(max_time=25, random_state=0, verbose=1),
    "BNO": BNORegressor(max_time=25, random_state=0, verbose=1),
}.items():
    print(f"Fitting the {name}", flush=True)
    models[name] = make_pipeline(WindowTransformer(20, stride=2, horizon=9), estimator).fit(train)

errors = reports.error_report(models, test, n_steps=9, train=train)
table = errors["nrmse"].xs(0, level="channel").unstack("model")[["persistence", *models]]
table.loc["mean"] = table.mean()
print("\nForecast error by lead (NRMSE; the mean flow scores about 1)\n")
print(table.round(3))

future = forecast(models["BNO"], test[:100], n_steps=9)
truth = test.sel(time=future.time)
axes = reports.plot_forecasts(truth, {"BNO": future})
axes[0, 0].figure.savefig("quickstart.png", dpi=120)
print("\nSaved the truth, the forecast and its error to quickstart.png")
