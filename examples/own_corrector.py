"""Put neuraloperator's FNO inside a BNO, and search over both correctors.

It needs ``pip install neuraloperator``.
"""

from neuralop.models import FNO
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_bno import BNORegressor, PoolingTransformer, make_windows, reports
from sklearn_bno.datasets import load_airfoil


def fno(in_channels, out_channels, grid):
    return FNO(tuple(min(size, 16) for size in grid), in_channels, out_channels, 16)


X, y = make_windows(PoolingTransformer(2).fit_transform(load_airfoil()[:600]), stride=2)
search = GridSearchCV(
    BNORegressor(max_epochs=4, random_state=0),
    {"corrector": [None, fno]},
    cv=TimeSeriesSplit(2),
    return_train_score=True,
    error_score="raise",
).fit(X, y)
table = reports.gap_report(search).assign(corrector=["U-Net", "FNO"])
print(table.round(4).to_string(index=False))
