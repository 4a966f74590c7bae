"""The manual's snippets and the examples run, and the site builds."""

import inspect
import re
import runpy
import subprocess
import sys
from itertools import islice
from pathlib import Path

import h5py
import joblib
import matplotlib.pyplot as plt
import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import noisy_waves
from numpydoc.docscrape import NumpyDocString
from scipy.io import savemat
from sklearn.model_selection import ParameterGrid

import sklearn_bno
from sklearn_bno.training._budget import Budget

ROOT = Path(__file__).parent.parent
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in p.read_text()
]


def end_fits_after(steps, monkeypatch):
    monkeypatch.setattr(Budget, "progress", property(lambda budget: min(1, budget.steps / steps)))


@pytest.fixture
def quick(tmp_path, monkeypatch, rough_measures):
    """Work in an empty folder, and end each fit after three steps."""
    monkeypatch.chdir(tmp_path)
    end_fits_after(3, monkeypatch)
    yield
    plt.close("all")


def write_user_files():
    u, v = noisy_waves(36), noisy_waves(36)[::-1]
    dims = ("time", "y", "x")
    np.save("piv.npy", u)
    xr.Dataset({"u": (dims, u), "v": (dims, v)}).to_netcdf("flow.nc", engine="h5netcdf")
    savemat("flow_v5.mat", {"u": np.moveaxis(u, 0, -1)})
    with (
        h5py.File("flow.h5", "w") as file,
        h5py.File("flow_v73.mat", "w", userblock_size=512) as mat,
    ):
        file["velocity"], mat["u"] = np.stack([u, v], -1), np.moveaxis(u, 0, -1).T
    y, x = np.indices((6, 8)).reshape(2, -1)
    Path("piv").mkdir()
    Path("vtk").mkdir()
    for frame, (us, vs) in enumerate(zip(u.reshape(36, -1), v.reshape(36, -1), strict=True)):
        table = pd.DataFrame({"x[mm]": x, "y[mm]": y, "U[m/s]": us, "V[m/s]": vs})
        table[["x[mm]", "y[mm]"]] = np.c_[x, y] + 1e-6 * (frame % 3)
        table.sample(frac=1, random_state=frame).to_csv(
            f"piv/{frame}.dat", sep="\t", index=False, lineterminator="\t\n"
        )
        cells, data = [("vertex", np.arange(48)[:, None])], {"U": np.c_[us, vs, 0 * us]}
        meshio.write_points_cells(f"vtk/{frame}.vtu", np.c_[x, y, 0.0 * x], cells, data)
    table.to_csv("comma.csv", sep=";", decimal=",", index=False)
    header = 'TITLE = "a"\nVARIABLES = "x", "y", "U", "V"\nZONE I=8, J=6, F=POINT\n'
    Path("tecplot.dat").write_text(header + table.to_csv(sep=" ", header=False, index=False))
    return u


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page):
    u = write_user_files()
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(code, page.name, "exec"), names)
        if "future" in names:
            future = names["future"]
            assert np.isfinite(
                future.to_dataarray() if isinstance(future, xr.Dataset) else future
            ).all()
    if page.name == "data.md":
        np.testing.assert_allclose(names["record"]["U[m/s]"], u)
        np.testing.assert_allclose(names["velocity"][..., 0], u.reshape(36, -1))
        for table in (names["with_commas"], names["tecplot"]):
            np.testing.assert_allclose(table["U[m/s]"], u[-1].ravel())


@pytest.mark.usefixtures("quick")
def test_quickstart(monkeypatch):
    end_fits_after(120, monkeypatch)
    table = runpy.run_path(ROOT / "examples" / "quickstart.py")["table"]
    assert list(table) == ["persistence", "DMD", "CNN", "BNO"]
    errors = table.loc["mean"]
    assert errors["BNO"] < errors["CNN"] < 0.5 * errors["persistence"]
    assert plt.imread("quickstart.png").std() > 0


@pytest.mark.usefixtures("quick")
def test_grid_search_example(monkeypatch):
    candidates = ParameterGrid.__iter__
    # Four of the sixteen have both values of each parameter between them.
    monkeypatch.setattr(ParameterGrid, "__iter__", lambda grid: islice(candidates(grid), 0, 16, 5))
    with joblib.parallel_config("sequential"):
        search = runpy.run_path(ROOT / "examples" / "grid_search.py")["search"]
    assert np.isfinite(search.cv_results_["mean_test_score"]).sum() == 4


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("name", ["parameter_sweep", "climate_hindcast", "ensemble"])
def test_examples_that_draw(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    names = runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert plt.imread(f"{name}.png").std() > 0
    if "report" in names:
        errors = names["report"]["nrmse"].groupby("model").mean()
        assert errors["BNO"] < errors["climatology"] < errors["persistence"]


def test_the_site_builds_without_warnings(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path], check=True
    )
    assert "validation_fraction" in (tmp_path / "api.html").read_text()


def public_callables():
    for module in (sklearn_bno, sklearn_bno.reports, sklearn_bno.datasets):
        yield from (item for name in module.__all__ if callable(item := getattr(module, name)))


@pytest.mark.parametrize("item", list(public_callables()), ids=lambda item: item.__name__)
def test_docstrings_list_the_parameters(item):
    entries = NumpyDocString(inspect.getdoc(item))["Parameters"]
    documented = [name for entry in entries for name in entry.name.split(", ")]
    assert documented == list(inspect.signature(item).parameters)
