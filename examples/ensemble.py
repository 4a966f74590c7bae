"""Give an airfoil wake an ensemble: a probe with its members, and the spectrum of long rollouts."""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline

from sklearn_bno import BNORegressor, WindowTransformer, forecast, reports
from sklearn_bno.datasets import load_airfoil

flow = load_airfoil()
train, test = flow[:910], flow[910:]
model = make_pipeline(WindowTransformer(20, stride=2), BNORegressor(random_state=0)).fit(train)

scores = reports.error_report({"BNO": model}, test, train=train, n_members=8, n_windows=16)
print(scores.loc["BNO"].round(3), end="\n\n")

members = forecast(model, train, 600, n_members=8, random_state=0)
single = forecast(model, train, 600)
rollouts = {"members": members[:, 200:], "single forecast": single[200:]}
print(reports.statistics(flow, rollouts).T.round(3))

figure, (probe, spectra) = plt.subplots(
    1, 2, figsize=(11, 3.4), width_ratios=[3, 2], layout="constrained"
)
reports.plot_probe(flow[880:970], members[:, :30], at={"x": 1.6, "y": 0.3}, ax=probe)
reports.plot_spectra(flow, rollouts, ax=spectra)
figure.savefig("ensemble.png", dpi=90)
print("Saved ensemble.png")
