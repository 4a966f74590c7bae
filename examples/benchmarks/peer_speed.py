"""Speed against PyDMD and against the paper's network written plainly."""

import common
import numpy as np
import peers
import torch

from sklearn_bno import BNORegressor, DMDForecaster, make_windows, reports


def dmd_speed(shape):
    X, y = make_windows(common.noisy_waves(220, shape), length=common.LENGTH)
    separate, model, peer = np.asarray(X[::10]), DMDForecaster(12).fit(X, y), peers.PyDMD(12)
    many = np.asarray(X[: len(X) if np.prod(shape) <= 2048 else 40])
    theirs, ours, bulk, sliding = common.best_seconds(
        lambda: peer.forecast(separate, 1),
        lambda: model.predict(separate),
        lambda: model.predict(many),
        lambda: model.predict(X),
    ) / [len(separate), len(separate), len(many), len(X)]
    return {
        "grid": shape,
        "PyDMD ms a window": 1e3 * theirs,
        "speed-up, 20 separate": theirs / ours,
        "speed-up, many separate": theirs / bulk,
        "speed-up, sliding": theirs / sliding,
        "difference": reports.compare_with_pydmd(X[::50])["relative_difference"].max(),
    }


def paper_speed(shape, rows):
    record = common.noisy_waves(common.LENGTH + rows, shape)
    X, y = make_windows(record, length=common.LENGTH)
    model = BNORegressor(architecture="paper", max_epochs=2, validation_fraction=0, verbose=0)
    plain = peers.PlainPaper()
    plain.build(shape)
    batches = torch.from_numpy(np.stack([record[row : row + 21] for row in range(rows)])).split(10)
    [theirs] = common.best_seconds(lambda: [plain.train_step(b, 0) for b in batches], repeats=2)
    ours = model.fit(X, y).history_["dur"].min()
    return {
        "grid": shape,
        "rows": rows,
        "plain s an epoch": theirs,
        "ours over plain": ours / theirs,
    }


if __name__ == "__main__":
    common.use_threads(common.parser(__doc__, record=False).parse_args().threads)
    common.show("DMDForecaster.predict", [dmd_speed(s) for s in ((16, 32), (32, 64), (128, 256))])
    common.show('architecture="paper"', [paper_speed((16, 32), 50), paper_speed((128, 256), 10)])
