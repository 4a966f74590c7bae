"""A user's own module in place of the U-Net."""

import pickle

import numpy as np
import pytest
import torch
from conftest import QUICK, noisy_waves, rms

from sklearn_bno import BNORegressor, CNNForecaster, make_windows


class Spectral(torch.nn.Module):
    """Has what a U-Net lacks: complex weights, dropout and more in its state than tensors."""

    def __init__(self, in_channels, out_channels, grid):
        super().__init__()
        shape = (in_channels, out_channels, *grid)
        self.gains = torch.nn.Parameter(0.01 * torch.randn(shape, dtype=torch.complex64))
        self.dropout, self.axes = torch.nn.Dropout(0.01), list(range(2, 2 + len(grid)))

    def forward(self, fields):
        waves = torch.fft.fftn(self.dropout(fields), dim=self.axes)
        return torch.fft.ifftn((waves[:, :, None] * self.gains).sum(1), dim=self.axes).real

    def get_extra_state(self):
        return {"version": "1"}


@pytest.mark.parametrize("shape", [(12,), (6, 8), (4, 6, 8)])
@pytest.mark.parametrize("n_layers", [1, 2])
def test_it_is_trained_seeded_and_saved(shape, n_layers):
    X, y = make_windows(noisy_waves(80, shape), length=4)
    options = QUICK | {"corrector": Spectral, "n_layers": n_layers, "max_epochs": 15}
    state = torch.get_rng_state()
    model, again = (CNNForecaster(**options, learning_rate=0.1).fit(X, y) for _ in range(2))
    assert torch.equal(state, torch.get_rng_state())
    assert rms(model.predict(X) - y) < 0.4 * rms(X[:, -1].reshape(y.shape) - y)
    for other in (again, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corrector": lambda a, b, grid: torch.nn.Conv2d(a, b, 3)}, "keep the grid"),
        ({"corrector": torch.nn.Conv2d(1, 1, 1)}, "builds a module"),
        ({"corrector": Spectral, "architecture": "paper"}, "no other corrector"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        BNORegressor(**QUICK, **options).fit(*make_windows(noisy_waves(), length=4))
