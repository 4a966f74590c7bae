import matplotlib.pyplot as plt
import numpy as np
import pytest
from conftest import ESTIMATORS, noisy_waves
from PIL import Image
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_bno import DMDForecaster, make_windows, reports


@pytest.fixture(autouse=True)
def _draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()
    plt.close("all")


def test_fields_share_one_scale_and_errors_another_and_bodies_are_blank(airfoil):
    truth = airfoil[:5].where(airfoil[:5].std("time") > 0)
    axes = reports.plot_forecasts(truth, {"$_$": 0.5 * truth})
    meshes = [ax.collections[0] for ax in axes.flat]
    assert axes.shape == (3, 3)
    [(low, high)] = {mesh.get_clim() for at, mesh in enumerate(meshes) if at % 3 < 2}
    [errors] = {mesh.get_clim() for mesh in meshes[2::3]}
    assert (low, errors) == (-high, pytest.approx((low / 2, high / 2)))
    np.testing.assert_allclose(meshes[-1].get_array().filled(np.nan), -0.5 * truth[4])
    assert (axes[-1, 0].get_xlabel(), axes[-1, 0].get_ylabel(), axes[0, 0].get_aspect()) == (
        "x",
        "y",
        1,
    )


def test_profiles_take_the_nearest_station(airfoil):
    _, ax = plt.subplots()
    assert (
        reports.plot_profiles(airfoil[:3], {"_a": airfoil[1:4]}, station=1.6, lead=2, ax=ax) is ax
    )
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), airfoil[2].sel(x=1.6, method="nearest"))
    assert len(ax.get_legend().get_texts()) == 2


def test_animation(tmp_path):
    waves = noisy_waves(4)
    reports.animate_forecast(waves, 0.9 * waves, tmp_path / "rollout.gif")
    with Image.open(tmp_path / "rollout.gif") as image:
        assert image.n_frames == 4


def test_losses_and_errors():
    record = noisy_waves()
    model = ESTIMATORS["cnn"]().set_params(max_epochs=2).fit(*make_windows(record, length=6))
    np.testing.assert_array_equal(
        reports.plot_losses(model).lines[1].get_ydata(), model.history_["valid_loss"]
    )
    report = reports.error_report({"CNN": model}, record, n_steps=3)
    np.testing.assert_array_equal(
        reports.plot_errors(report).lines[2].get_ydata(), report["nrmse"]["CNN"]
    )


def test_eigenvalues_and_modes(airfoil):
    table, modes = reports.spectrum(airfoil[:99], rank=5), reports.modes(airfoil[:99], rank=5)
    dots = reports.plot_eigenvalues(table).collections[0].get_offsets()
    np.testing.assert_allclose(dots[:, 0] + 1j * dots[:, 1], table["eigenvalue"])
    axes = reports.plot_modes(modes, table, n_modes=2)
    np.testing.assert_allclose(axes[1, 1].collections[0].get_array(), modes[1].imag)


def test_search_heat_map():
    grid = {"rank": [2, 6, 10], "delays": [1, 2], "anchor": ["first", "last"]}
    search = GridSearchCV(DMDForecaster(), grid, cv=TimeSeriesSplit(2)).fit(
        *make_windows(noisy_waves())
    )
    ax = reports.plot_search(search, "rank", "delays")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "6", "10"]
    assert ax.images[0].get_array().min() == 1 - search.best_score_


def test_mismatched_fields_are_refused():
    with pytest.raises(ValueError, match="Select the true frames"):
        reports.plot_forecasts(noisy_waves(4), noisy_waves(3))
