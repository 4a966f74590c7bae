"""Fits that two real processes share, on loopback."""

import os
import socket
import subprocess
import sys

import joblib
import numpy as np
import pytest
import shared_fit

from sklearn_bno import BNORegressor


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def run_two(case, folder):
    """Start them as torchrun does, but let each end by itself."""
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = [sys.executable, shared_fit.__file__, case]
    processes = [
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | shared | {"RANK": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        return [(process.communicate(timeout=120)[1], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.usefixtures("rough_measures")
def test_two_processes_end_with_one_model_and_share_the_work(tmp_path):
    ends = run_two("several", tmp_path)
    assert [code for _, code in ends] == [0, 0], ends
    assert ["Training" in errors for errors, _ in ends] == [True, False]
    first, second = (joblib.load(tmp_path / f"result{rank}") for rank in range(2))
    for name in ("epochs", "timed", "stopped"):
        assert_same(first[name], second[name])
    assert second["timed"][2]["train_batch_count"].sum() > 2
    assert len(first["stopped"][2]) == 2
    for name, message in (
        ("records", "different records"),
        ("parameters", "different parameters"),
        ("leader", "one entry"),
    ):
        assert message in first[name]
        assert message in second[name]
    # A row reads 5 frames, 3 targets and 1 for its score, and there are 594 rows.
    assert 0.35 < second["frames"] / (9 * 594) < 0.55

    options = shared_fit.OPTIONS | {"distributed": False}
    alone = BNORegressor(max_epochs=2, batch_size=15, **options).fit(shared_fit.windows())
    losses = ["train_loss", "valid_loss"]
    np.testing.assert_allclose(first["epochs"][2][losses], alone.history_[losses], rtol=0.02)
    assert first["epochs"][2]["train_batch_count"].equals(alone.history_["train_batch_count"])


def test_a_killed_process_stops_the_other_and_the_fit_resumes_under_torchrun(tmp_path):
    (tmp_path / "die").touch()
    (errors, code), (_, killed) = run_two("resumable", tmp_path)
    assert (code, killed != 0) == (1, True)
    assert "Process 0 of 2 lost contact" in errors
    assert len(list(tmp_path.glob("saved/*"))) == 1

    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*launcher, f"--master-port={free_port()}", shared_fit.__file__, "resumable"]
    subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True, timeout=120)
    assert (tmp_path / "epochs1").read_text().split() == ["1", "2", "3", "3", "4"]
    assert not list(tmp_path.glob("saved/*"))
    resumed, unbroken = joblib.load(tmp_path / "result1")
    assert_same(resumed, unbroken)


def test_without_a_launcher_the_error_names_one():
    with pytest.raises(ValueError, match="torchrun"):
        BNORegressor(distributed=True).fit(shared_fit.windows())
