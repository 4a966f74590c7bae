"""The bundled simulations."""

from importlib.resources import as_file, files

import xarray as xr


def load_airfoil() -> xr.DataArray:
    """Load the transverse velocity around a NACA 4412 airfoil at 14 degrees.

    This is the case of section 3.1 of the paper (arXiv:2512.09070), whose own data are
    not public, run anew for this project: a 2-D large-eddy simulation at a Reynolds
    number of 1.5 million, with OpenFOAM v2412's ``rhoPimpleFoam`` on 35,076 cells. Mesh
    convergence was not checked, so treat it as a chaotic wake to forecast and not as
    aerodynamic data.

    The solution was interpolated linearly to 256 x 128 points, with 0 inside the body,
    then averaged in blocks of 4 x 4 and stored to 0.01 m/s. The start-up is left out.
    The record is under the package's BSD-3-Clause licence.

    Returns
    -------
    xarray.DataArray of shape (time: 1300, y: 32, x: 64)
        In m/s, every 0.002 s from 0.302 s to 2.9 s. The chord is 1 m, and the domain
        runs from -0.5 to 2.5 in x and from -0.5 to 1 in y. The paper uses ``stride=2``.

    Examples
    --------
    >>> from sklearn_bno.datasets import load_airfoil
    >>> dict(load_airfoil().sizes)
    {'time': 1300, 'y': 32, 'x': 64}
    """
    with as_file(files(__package__) / "airfoil_les.nc") as path:
        return xr.load_dataarray(path, engine="h5netcdf").drop_encoding()


def load_cylinder() -> xr.Dataset:
    """Load a cylinder wake at six Reynolds numbers, and twice with the cylinder rotating.

    It was computed for this project by the D2Q9 lattice Boltzmann method, with 8 cells across
    the cylinder, then cropped and averaged in blocks of 2 x 2. That is coarse, so treat it as a
    flow to forecast and not as aerodynamic data. It is under the package's BSD-3-Clause licence.

    Returns
    -------
    xarray.Dataset
        ``u`` and ``v`` of shape (run: 8, time: 260, y: 16, x: 32), with the inputs ``Re`` (run)
        and ``omega`` (run, time), the surface speed over the inlet speed. Runs 0 to 5 have ``Re``
        70, 85, 100, 115, 92.5 and 130. Runs 6 and 7 have 100, and a random rotation each.

    Examples
    --------
    >>> from sklearn_bno.datasets import load_cylinder
    >>> load_cylinder().Re.values.tolist()
    [70.0, 85.0, 100.0, 115.0, 92.5, 130.0, 100.0, 100.0]
    """
    with as_file(files(__package__) / "cylinder_sweep.nc") as path:
        return xr.load_dataset(path, engine="h5netcdf").drop_encoding()
