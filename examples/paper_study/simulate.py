"""Run the paper's airfoil in OpenFOAM and write its transverse velocity as NetCDF.

Run the same command again to resume after a stop, or to add snapshots.
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
import xarray as xr
from foamlib import FoamCase
from matplotlib.path import Path as Polygon
from mesh import block_mesh_dict, outline
from tqdm import tqdm

from sklearn_bno import GridInterpolator, PoolingTransformer

TEMPLATE = Path(__file__).parent / "case"
INTERVAL = 0.002  # seconds between snapshots, as in system/controlDict
SHAPE, BOUNDS = (128, 256), ((-0.5, 1.0), (-0.5, 2.5))  # y, then x, in chords
NO_SOLVER = """rhoPimpleFoam was not found. Install OpenFOAM and run this script inside it:
    micromamba create -n foam -c conda-forge openfoam
    micromamba run -n foam ./run examples/paper_study/simulate.py ..."""


def finished(case):
    """Return the times after 0 that are whole: a stop may have cut the last one short."""
    return list(case)[1:-1]


def solve(directory, n_snapshots):
    """Mesh the case if need be, and run the solver until it has finished n_snapshots."""
    case = FoamCase(directory)
    if case.path.exists() and len(finished(case)) >= n_snapshots:
        return case
    # Meshing overwrites files and resuming deletes some, so the folder has to be this script's.
    mesh, path = block_mesh_dict(), case.block_mesh_dict.path
    if any(case.path.glob("*")) and not (path.exists() and path.read_text() == mesh):
        sys.exit(f"{directory} holds files that this script did not write. Name a new folder.")
    if not shutil.which("rhoPimpleFoam"):
        sys.exit(NO_SOLVER)
    if not (case.path / "0" / "C").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(mesh)
        shutil.copytree(TEMPLATE, case.path, dirs_exist_ok=True)
        case.block_mesh()
        case.run(["postProcess", "-func", "writeCellCentres", "-time", "0"])

    # Only the times that hold every field, not the velocity alone, can be resumed from.
    start = max((time.time for time in finished(case) if "p" in time), default=0.0)
    for time in list(case):
        if time.time > start:
            shutil.rmtree(time.path)
    case.control_dict.update(startTime=start, endTime=round((n_snapshots + 1) * INTERVAL, 6))
    case.run("rhoPimpleFoam")
    return case


def to_grid(case, times, shape=SHAPE, bounds=BOUNDS):
    """Return the transverse velocity at those times on a grid, with NaN inside the airfoil."""
    centres = case[0]["C"].internal_field
    y, x = np.meshgrid(*map(np.linspace, *zip(*bounds, strict=True), shape), indexing="ij")
    body = Polygon(outline()).contains_points(np.c_[x.ravel(), y.ravel()]).reshape(shape)
    # The outline is known, so no hole has to be guessed from the gaps between cells.
    interpolator = GridInterpolator(
        centres[:, [1, 0]], shape=shape, bounds=bounds, body=body, max_gap=None, dims=("y", "x")
    )
    velocity = xr.DataArray(
        np.stack([time["U"].internal_field[:, 1].astype("f4") for time in tqdm(times, "Reading")]),
        dims=("time", "cell"),
        coords={"time": ("time", [time.time for time in times], {"units": "s"})},
        name="V",
        attrs={"long_name": "transverse velocity", "units": "m/s"},
    )
    return interpolator.fit_transform(velocity)


def write(velocity, path, *, sample=False):
    """Write NetCDF: as it is, or like the bundled sample, pooled by 4 and stored to 0.01 m/s."""
    encoding = {}
    if sample:
        velocity = PoolingTransformer(4).fit_transform(velocity.fillna(0))
        encoding = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -32768, "zlib": True}
    velocity.to_netcdf(path, engine="h5netcdf", encoding={velocity.name: encoding})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", type=Path, required=True, help="the solver's folder")
    parser.add_argument("--out", type=Path, required=True, help="the NetCDF file to write")
    parser.add_argument("--snapshots", type=int, default=2000, help="how many to keep")
    parser.add_argument("--start-up", type=int, default=150, help="how many to drop before those")
    parser.add_argument("--sample", action="store_true", help="write the bundled sample's form")
    arguments = parser.parse_args()
    if arguments.snapshots < 1 or arguments.start_up < 0:
        parser.error("--snapshots must be 1 or more, and --start-up 0 or more")
    total = arguments.start_up + arguments.snapshots
    case = solve(arguments.case, total)
    velocity = to_grid(case, finished(case)[arguments.start_up : total])
    write(velocity, arguments.out, sample=arguments.sample)


if __name__ == "__main__":
    main()
