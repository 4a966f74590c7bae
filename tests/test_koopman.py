"""The in-graph DMD against closed forms, a textbook DMD and PyDMD."""

import numpy as np
import pytest
import torch
from conftest import noisy_waves, rms
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bno import DMDForecaster, forecast, make_windows, reports
from sklearn_bno.datasets import make_waves
from sklearn_bno.nn import Koopman
from sklearn_bno.nn.koopman._isqrt import isqrt

ANCHORS = ["first", "last"]


def textbook_dmd(window, rank, delays, anchor, steps):
    """DMD by an SVD of the delay-stacked frames."""
    states = np.hstack([window[k : len(window) - delays + 1 + k] for k in range(delays)]).T
    before, after = states[:, :-1], states[:, 1:]
    mean_before, mean_after = (m.mean(1) * (anchor == "last") for m in (before, after))
    u, s, vt = np.linalg.svd(before - mean_before[:, None], full_matrices=False)
    lifted = (after - mean_after[:, None]) @ vt[:rank].T / s[:rank]
    if anchor == "first":
        eigenvalues, vectors = np.linalg.eig(u[:, :rank].T @ lifted)
        modes = lifted @ vectors
        times = states.shape[1] + np.arange(steps)
        future = (eigenvalues ** times[:, None] * (np.linalg.pinv(modes) @ states[:, 0])) @ modes.T
    else:
        future = [states[:, -1]]
        for _ in range(steps):
            future.append(mean_after + lifted @ (u[:, :rank].T @ (future[-1] - mean_before)))
        future = np.array(future[1:])
    return future.real[:, -window.shape[1] :]


@given(
    seed=st.integers(0, 1000),
    rank=st.integers(1, 6),
    delays=st.integers(1, 3),
    anchor=st.sampled_from(ANCHORS),
)
def test_equals_a_textbook_dmd(seed, rank, delays, anchor):
    window = np.random.default_rng(seed).normal(size=(10, 30))
    koopman = Koopman(rank, delays=delays, anchor=anchor, max_growth=None)
    ours = koopman(torch.tensor(window)[None], steps=3)[0]
    np.testing.assert_allclose(ours, textbook_dmd(window, rank, delays, anchor, 3), atol=1e-9)


@pytest.mark.parametrize("rank", [np.int64(5), 12])
def test_equals_pydmd_on_the_airfoil(airfoil, rank):
    X, _ = make_windows(airfoil, stride=2, step=300)
    report = reports.compare_with_pydmd(X, rank=rank)
    assert list(report["rank"]) == [rank] * len(X)
    assert report["relative_difference"].max() < 1e-10


def test_equals_pydmd_beside_a_large_mean_flow():
    X, _ = make_windows(100 + noisy_waves(24, (20, 30), noise=0.01))
    assert reports.compare_with_pydmd(X, rank=12)["relative_difference"].max() < 1e-8


def test_pydmd_comparison_takes_a_low_rank_window():
    report = reports.compare_with_pydmd(make_windows(make_waves(22, shape=(6, 8)))[0], rank=12)
    assert list(report["rank"]) == [6, 6]
    assert report["relative_difference"].max() < 1e-8


@pytest.mark.parametrize("anchor", ANCHORS)
@pytest.mark.parametrize("delays", [1, 2])
@pytest.mark.parametrize("max_growth", [None, 0.3])
def test_gradient(anchor, delays, max_growth):
    windows = torch.randn(2, 7, 9, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    koopman = Koopman(3, delays=delays, anchor=anchor, max_growth=max_growth)
    assert torch.autograd.gradcheck(lambda w: koopman(w, steps=2), windows.requires_grad_())


def test_gradient_with_repeated_eigenvalues():
    matrix = torch.diag(torch.tensor([0.1, 0.1, 2.0, 2.0, 2.0], dtype=torch.float64))
    floor = torch.tensor(0.0)
    assert torch.autograd.gradcheck(lambda m: isqrt(m + m.T, 3, floor), matrix.requires_grad_())


def degenerate_windows():
    rng = np.random.default_rng(0)
    noise, wave = rng.normal(size=(20, 40)), make_waves(20, shape=(40,), frequencies=[0.07])
    return {
        "zero": np.zeros((20, 40)),
        "steady": np.tile(noise[0], (20, 1)),
        "rank two": wave,
        "repeated eigenvalues": np.eye(20, 40),
        "huge": 1e30 * noise,
        "tiny": 1e-30 * noise,
        "offset": 1e5 + wave,
        "impulse": np.vstack([noise[:1], np.zeros((19, 40))]),
        "jump": np.vstack([1e-6 * noise[:19], noise[19:]]),
    }


@pytest.mark.parametrize("name", degenerate_windows())
@pytest.mark.parametrize("anchor", ANCHORS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_degenerate_windows_stay_finite(name, anchor, dtype):
    window = torch.tensor(degenerate_windows()[name], dtype=dtype)[None].requires_grad_()
    future = Koopman(anchor=anchor)(window, steps=3)
    future.sum().backward()
    assert future.isfinite().all()
    assert window.grad.isfinite().all()


def continued(snapshots, n_steps, length=20, **params):
    past = snapshots[:-n_steps]
    model = DMDForecaster(**params).fit(make_windows(past, length=length)[0])
    return forecast(model, past, n_steps)


@pytest.mark.parametrize("scope", ["window", "global"])
def test_continues_a_standing_wave(scope):
    wave = np.sin(np.linspace(0, 6, 32)) * np.cos(0.3 * np.arange(90))[:, None]
    np.testing.assert_allclose(continued(wave, 50, scope=scope), wave[-50:], atol=1e-8)


def test_surplus_rank_does_not_fit_float32_rounding():
    waves = make_waves(130, shape=(8, 16), frequencies=[0.031, 0.073]).astype(np.float32)
    assert rms(continued(waves, 100, rank=19) - waves[-100:]) < 1e-4


def test_float32_offset_costs_only_its_rounding():
    waves = make_waves(31, shape=(16, 32))
    assert rms(continued((1e5 + waves).astype(np.float32), 1) - (1e5 + waves[-1:])) < 0.01


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_float64_scales(scale):
    waves = make_waves(35, shape=(6, 8))
    np.testing.assert_allclose(continued(scale * waves, 5) / scale, waves[-5:], atol=1e-7)


def test_rank_beyond_the_window_is_clipped():
    waves = noisy_waves()
    np.testing.assert_array_equal(continued(waves, 3, rank=500), continued(waves, 3, rank=19))


def test_rank_that_splits_a_pair_gives_real_output():
    future = continued(make_waves(40, shape=(6, 8)), 3, rank=3)
    assert future.dtype == np.float64
    assert np.isfinite(future).all()


def test_growth_bound_holds_a_jump_for_a_long_rollout():
    window = degenerate_windows()["jump"]
    future = Koopman()(torch.tensor(window)[None], steps=1000)[0].numpy()
    mean = window.mean(0)
    radius = np.linalg.norm(window - mean, axis=1).max()
    assert np.linalg.norm(future - mean, axis=1).max() == pytest.approx(2 * radius)


@pytest.mark.parametrize("scope", ["window", "global"])
def test_growth_bound_leaves_clean_growth_alone(scope):
    waves = make_waves(190, shape=(6, 8), growth_rates=0.02)
    np.testing.assert_allclose(continued(waves, 150, scope=scope), waves[-150:], atol=1e-3)


def test_backtest_is_dmd_error_over_persistence():
    window = np.random.default_rng(0).normal(size=(10, 30))
    koopman = Koopman(4)
    miss = textbook_dmd(window[:-1], 4, 2, "last", 1)[0] - window[-1]
    expected = rms(miss) / rms(window[-1] - window[-2])
    assert koopman.backtest(koopman.gram(torch.tensor(window)[None])) == pytest.approx(expected)


@pytest.mark.parametrize("anchor", ANCHORS)
@pytest.mark.parametrize("stride", [1, 3])
def test_sliding_windows_equal_separate_ones(anchor, stride):
    X, y = make_windows(noisy_waves(400), length=8, stride=stride)
    model = DMDForecaster(4, anchor=anchor).fit(X, y)
    shuffled = X[np.random.default_rng(0).permutation(len(X))]
    np.testing.assert_allclose(
        model.predict(shuffled), model.predict(np.asarray(shuffled)), atol=1e-9
    )


def test_global_scope_equals_projected_pydmd():
    from pydmd import DMD

    waves = noisy_waves(60)
    X, y = make_windows(waves, length=1)
    model = DMDForecaster(6, delays=1, anchor="first", scope="global", max_growth=None).fit(X, y)
    dmd = DMD(svd_rank=6).fit(waves.reshape(60, -1).T)
    theirs = (dmd.modes * dmd.eigs) @ np.linalg.pinv(dmd.modes) @ waves[:-1].reshape(59, -1).T
    # The modes here come from all frames, and PyDMD's from all but the last.
    assert rms(model.predict(X) - theirs.real.T) < 0.01


def test_two_threads_give_the_same_forecast():
    windows = torch.tensor(np.random.default_rng(0).normal(size=(3, 20, 30_000)))
    expected = Koopman(6)(windows, steps=2)
    torch.set_num_threads(2)
    try:
        torch.testing.assert_close(Koopman(6)(windows, steps=2), expected)
    finally:
        torch.set_num_threads(1)
