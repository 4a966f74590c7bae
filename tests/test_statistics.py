"""The scores of members, the statistics of long rollouts, and their pictures."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scoringrules
import xarray as xr
from conftest import fitted, red_noise
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bno import DMDForecaster, forecast, hindcast, reports
from sklearn_bno.reports._errors import fair_crps

FLOW = red_noise(1200)
MODEL = fitted(DMDForecaster(24, delays=1, scope="global"), FLOW[:900], 4)


@pytest.fixture(autouse=True)
def _draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()
    plt.close("all")


def wave(frequency=0.125, waves=2, size=1.0, mean=0.0, lag=np.pi / 3, steps=512, dt=1):
    """Two channels with the variances 1/2 and 2, and the covariance cos(lag)."""
    t, x = dt * np.arange(steps)[:, None, None], (np.arange(16) + 0.5) / 16
    phase, dims = 2 * np.pi * (frequency * t - waves * x) * np.ones((4, 1)), ("time", "y", "x")
    u, v = mean + size * np.cos(phase), 2 * size * np.cos(phase + lag)
    return xr.Dataset({"u": (dims, u), "v": (dims, v)}, {"time": t.ravel(), "x": x, "y": x[:4]})


@given(st.integers(2, 12), st.integers(0, 100))
def test_crps_is_that_of_scoringrules(count, seed):
    truth, *members = np.random.default_rng(seed).normal(size=(count + 1, 20)).round(1)
    expected = scoringrules.crps_ensemble(truth, np.transpose(members), estimator="fair")
    np.testing.assert_allclose(fair_crps(np.array(members), truth), expected, atol=1e-12)


def test_the_report_scores_the_members_that_hindcast_gives():
    test = FLOW[900:960]
    report = reports.error_report({"m": MODEL}, test, n_steps=1, n_windows=None, n_members=5)
    members, unit = (
        hindcast(MODEL, test[:-1], 1, n_members=5, random_state=0)[:, :, 0],
        np.sqrt(test.var(0).mean()),
    )
    crps = scoringrules.crps_ensemble(test[4:], np.moveaxis(members, 0, -1), estimator="fair")
    expected = crps.mean(), np.sqrt(members.var(0, ddof=1).mean())
    np.testing.assert_allclose(report.loc["m", ["crps", "spread"]].iloc[0] * unit, expected)
    still = report.loc["persistence", ["crps", "spread"]].iloc[0] * unit
    np.testing.assert_allclose(still, [np.abs(np.diff(test[3:], axis=0)).mean(), 0])


def test_ranks_are_level_for_honest_members_and_heavy_at_the_ends_for_timid_ones():
    timid = fitted(DMDForecaster(24, delays=1, scope="global"), red_noise(900, memory=0.8) / 1.2, 4)
    ranks = reports.rank_histogram(
        {"honest": MODEL, "timid": timid}, FLOW[900:], n_steps=2, n_windows=200, n_members=4
    )
    np.testing.assert_allclose(ranks.sum(axis=1), 1)
    np.testing.assert_allclose(ranks.loc["honest"], 0.2, atol=0.035)
    assert ranks.loc["timid"][[0, 4]].mean(axis=None) > 1.15 * ranks.loc["timid"][2].mean()
    assert len(reports.plot_ranks(ranks).patches) == 10


def test_ties_share_their_ranks():
    steady = np.ones((60, 3, 4))
    ranks = reports.rank_histogram(fitted(DMDForecaster(), steady, 4), steady, n_members=3)
    np.testing.assert_allclose(ranks, 0.25)


def test_statistics_of_known_waves():
    rollouts = {"same": wave(), "weak": wave(size=0.5, mean=0.3), "other": wave(0.25, 6, lag=np.pi)}
    table = reports.statistics(wave(), rollouts)
    assert list(table.index) == [(name, channel) for name in rollouts for channel in "uv"]
    u = table.xs("u", level="channel")
    expected = {
        "mean_error": [0, 0.3 * np.sqrt(2), 0],
        "rms_ratio": [1, 0.5, 1],
        "frequency_distance": [0, 0, 1],
        "mean_frequency": [0.125, 0.125, 0.25],
        "mean_frequency_ratio": [1, 1, 2],
        "peak_frequency": [0.125, 0.125, 0.25],
        "covariance_u": [0.5, 0.125, 0.5],
        "covariance_v": [0.5, 0.125, -1],
        "covariance_ratio_v": [1, 0.25, -2],
    }
    for column, values in expected.items():
        np.testing.assert_allclose(u[column], values, atol=1e-6, err_msg=column)
    np.testing.assert_allclose(u["wavenumber_distance"], [0, 0, 0.85], atol=0.15)


def test_statistics_do_not_depend_on_how_the_data_are_held():
    truth, rollout = wave(), xr.concat([wave(0.2, size=size) for size in (1, 2)], "member")
    expected = reports.statistics(truth, rollout)
    assert expected["rms_ratio"].iloc[0] == pytest.approx(np.sqrt(2.5), rel=1e-3)
    turned = rollout[["v", "u"]].transpose("x", "member", "y", "time").isel(x=slice(None, None, -1))
    pd.testing.assert_frame_equal(reports.statistics(truth, turned), expected)
    bare = [np.stack([one.u, one.v], -1) for one in (truth, rollout)]
    np.testing.assert_allclose(reports.statistics(*bare, channel_axis=-1), expected, atol=1e-12)


def test_the_truth_is_taken_at_the_step_of_a_rollout():
    table = reports.statistics(wave(), wave(dt=2))
    np.testing.assert_allclose(
        table[["frequency_distance", "peak_frequency"]], [[0, 0.125]] * 2, atol=1e-6
    )
    with pytest.raises(ValueError, match="no multiple"):
        reports.statistics(wave(), wave(dt=1.5))
    with pytest.raises(ValueError, match="Too few snapshots"):
        reports.statistics(wave(), wave(steps=3))
    with pytest.raises(ValueError, match="one grid"):
        reports.statistics(FLOW, FLOW[:, :2])


def test_statistics_of_tables_and_of_a_flow_with_a_body():
    table = pd.DataFrame(FLOW[:, 0], columns=list("abcdef"))
    members = forecast(
        fitted(DMDForecaster(scope="global"), table, 4), table, 300, n_members=3, random_state=0
    )
    [row] = reports.statistics(table, members).itertuples()
    assert (row.rms_ratio, np.isnan(row.wavenumber_distance)) == (pytest.approx(1, abs=0.15), True)
    ax = reports.plot_probe(table, members, at="c")
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), members.loc[1]["c"])
    masked = np.where(np.arange(6) == 2, np.nan, FLOW)
    assert reports.statistics(masked, 2 * masked)["rms_ratio"].item() == pytest.approx(2)


@pytest.mark.parametrize("by", ["frequency", "wavenumber"])
def test_a_drawn_spectrum_sums_to_the_variance(by):
    ax = reports.plot_spectra(wave(), {"$_$": wave(size=3)}, by=by, channel="v")
    areas = [line.get_ydata().sum() * line.get_xdata()[0] for line in ax.lines]
    np.testing.assert_allclose(areas, [2, 18], rtol=1e-3)


def test_stresses_probes_and_vectors_draw_the_right_values():
    truth, members = wave(), xr.concat([wave(size=size) for size in (1, 3)], "member")
    axes = reports.plot_stresses(truth, members)
    drawn = [[ax.collections[0].get_array().mean() for ax in row] for row in axes]
    np.testing.assert_allclose(drawn, [[0.5, 2.5], [0.5, 2.5], [2, 10]], rtol=1e-6)

    ax = reports.plot_probe(truth, members, at={"x": 0.5, "y": 0.1}, field="v")
    probe = truth.v.isel(x=7, y=1).values
    np.testing.assert_allclose(
        [line.get_ydata() for line in ax.lines], np.outer([1, 3, 2, 1], probe), atol=1e-12
    )
    with pytest.raises(ValueError, match="not on the axis"):
        reports.plot_probe(truth, members, at=[0.1, 7])

    for record in (truth, truth.transpose("time", "x", "y")):
        arrows = reports.plot_vectors(record, {"twice": 2 * truth}, lead=2)[1].collections[1]
        np.testing.assert_allclose(
            [arrows.U, arrows.V], 2 * truth.to_dataarray()[:, 1].values.reshape(2, -1)
        )
