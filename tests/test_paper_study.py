"""From the solver's files to a grid, and the way that the study cuts a record."""

import shutil

import fits
import mesh
import numpy as np
import pytest
import simulate
import xarray as xr
from foamlib import FoamCase

from sklearn_bno import forecast

BOUNDS = ((-0.25, 0.25), (0.0, 1.5))


def plane(time, x, y):
    return 1000 * time + 2 * x - 3 * y


@pytest.fixture
def tiny_case(tmp_path):
    """Four snapshots of a plane, on scattered cells."""
    x, y = np.random.default_rng(0).uniform([-0.5, -0.5], [2, 0.5], (400, 2)).T
    fields = {"0/C": np.c_[x, y, 0 * x]} | {
        f"{time}/U": np.c_[0 * x, plane(time, x, y), 0 * x] for time in (0.002, 0.004, 0.006, 0.008)
    }
    case = FoamCase(tmp_path / "case")
    for name, values in fields.items():
        (case.path / name).parent.mkdir(parents=True)
        case[name.split("/")[0]][name[-1]].internal_field = values
    return case


@pytest.fixture
def velocity(tiny_case):
    return simulate.to_grid(tiny_case, simulate.finished(tiny_case), (24, 32), BOUNDS)


def test_snapshots_are_read_onto_the_grid_without_the_unfinished_one(velocity):
    assert velocity.dims == ("time", "y", "x")
    np.testing.assert_allclose(velocity.time, [0.002, 0.004, 0.006])
    expected = plane(velocity.time, velocity.x, velocity.y)
    assert abs(velocity - expected).max() < 1e-5
    # A NACA four-digit section has an area of 0.68 times its thickness.
    area = velocity[0].isnull().sum() * (0.5 / 23) * (1.5 / 31)
    assert area == pytest.approx(0.68 * 0.12, rel=0.1)


def test_both_forms_are_written(velocity, tmp_path):
    simulate.write(velocity, tmp_path / "whole.nc")
    xr.testing.assert_identical(
        xr.load_dataarray(tmp_path / "whole.nc", engine="h5netcdf"), velocity
    )
    simulate.write(velocity, tmp_path / "sample.nc", sample=True)
    xr.testing.assert_allclose(
        xr.load_dataarray(tmp_path / "sample.nc", engine="h5netcdf"),
        velocity.fillna(0).coarsen(y=4, x=4).mean(),
        atol=0.0051,
    )


def test_the_outline_is_a_naca_4412():
    upper, lower = mesh.surface(1), mesh.surface(-1)
    assert np.hypot(*(upper - lower).T).max() == pytest.approx(0.12, abs=1e-3)
    middle = (upper + lower) / 2
    assert middle[middle[:, 1].argmax()] == pytest.approx([0.15 + 0.4, 0.04], abs=1e-3)


def test_without_the_solver_it_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match="conda-forge openfoam"):
        simulate.solve(tmp_path / "case", 2)


def test_another_case_is_left_alone(tiny_case):
    with pytest.raises(SystemExit, match="Name a new"):
        simulate.solve(tiny_case.path, 10)
    assert len(tiny_case) == 5


@pytest.mark.openfoam
@pytest.mark.skipif(not shutil.which("rhoPimpleFoam"), reason="OpenFOAM is not installed")
def test_the_solver_runs_and_resumes(tmp_path):
    case = simulate.solve(tmp_path / "case", 1)
    case.control_dict["writeInterval"] = 40
    first = simulate.to_grid(case, simulate.finished(simulate.solve(case.path, 3)))
    (case.path / "0.006" / "U").write_bytes(b"cut short")
    shutil.rmtree(case.path / "0.008")
    again = simulate.to_grid(case, simulate.finished(simulate.solve(case.path, 3)))
    assert case.control_dict["startTime"] == 0.004
    assert len(case[0]["C"].internal_field) == 35_076
    assert first[-1, 0, 0] == pytest.approx(24.45 * np.sin(np.radians(14)), rel=0.3)
    assert abs(again - first).mean() < 0.01


def test_the_study_cuts_the_record_as_the_paper_does_and_fits_once(airfoil, tmp_path, monkeypatch):
    plan = fits.Plan((16, 8, 4), (1, 1, 1), 1, 1, (2, 2, 2))
    study, model = fits.Study(airfoil, plan, tmp_path), fits.Model("grid", "CNN", fits.COARSE)
    windows, record = study.windows(fits.COARSE), study.records[fits.COARSE]
    assert len(windows) == 500
    np.testing.assert_array_equal(windows[499], record[998:1038:2])
    assert study.part("unseen", fits.COARSE).time[0] == record.time[1039]
    future = forecast(study.estimator(model), record, 2)
    monkeypatch.delattr(fits.Study, "_estimator")
    assert forecast(fits.Study(airfoil, plan, tmp_path).estimator(model), record, 2).equals(future)
    assert fits.Study(2 * airfoil, plan, tmp_path).saved != study.saved
