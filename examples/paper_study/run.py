"""Rerun the paper's study with both architectures, and write its tables and pictures.

Run the same command again to resume after a stop.
"""

import argparse
from pathlib import Path

import pandas as pd
import pictures
import tables
import xarray as xr
from fits import Plan, Study
from joblib import Parallel, delayed

from sklearn_bno.datasets import load_airfoil

# 286 epochs are the paper's 10,000 steps. On the finer grids those would take days of CPU.
FULL = Plan(
    pools=(8, 4, 1),
    paper_epochs=(286, 20, 2),
    deep_epochs=20,
    grid_epochs="auto",
    test_windows=(64, 32, 8),
)
QUICK = Plan(
    pools=(8, 4, 2), paper_epochs=(4, 2, 1), deep_epochs=2, grid_epochs=3, test_windows=(8, 8, 4)
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the NetCDF file from simulate.py")
    parser.add_argument("--out", type=Path, required=True, help="the folder for results")
    parser.add_argument("--quick", action="store_true", help="the bundled sample, trained briefly")
    parser.add_argument("--jobs", type=int, default=1, help="how many fits to run at once")
    parser.add_argument(
        "--paper-epochs",
        type=int,
        nargs=3,
        metavar=("COARSE", "MIDDLE", "FINE"),
        help=f"for the paper architecture; by default {FULL.paper_epochs}",
    )
    parser.add_argument(
        "--architectures", nargs="+", choices=tables.ARCHITECTURES, default=tables.ARCHITECTURES
    )
    arguments = parser.parse_args()
    if arguments.quick == bool(arguments.data):
        parser.error("give either --data or --quick")
    plan = QUICK if arguments.quick else FULL
    plan = plan._replace(paper_epochs=arguments.paper_epochs or plan.paper_epochs)
    record = load_airfoil() if arguments.quick else xr.load_dataarray(arguments.data)
    study = Study(record, plan, arguments.out)

    models = [model for kind in arguments.architectures for model in tables.networks(kind)]
    Parallel(arguments.jobs)(delayed(study.fit)(model) for model in models)
    for make in tables.ALL:
        parts = {
            architecture: make(study, architecture) for architecture in arguments.architectures
        }
        table = pd.concat(parts, names=["architecture", None]).reset_index("architecture")
        table.to_csv(arguments.out / f"{make.__name__}.csv", index=False)
        print(f"\n{make.__doc__}\n{table.to_string(index=False, float_format='{:.3g}'.format)}")
    for architecture in arguments.architectures:
        pictures.draw_all(study, architecture)
    print(f"\nThe tables and pictures are in {arguments.out}")


if __name__ == "__main__":
    main()
