"""The folders import in one direction, and only what each lists."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import sklearn_bno

ROOT = Path(sklearn_bno.__file__).parent
MAY_IMPORT = {
    "data": set(),
    "nn": set(),
    "datasets": set(),
    "preprocessing": {"data"},
    "survey": {"data"},
    "training": {"data", "nn", "survey"},
    "estimators": {"data", "nn", "survey", "training", "preprocessing"},
    "reports": {"data", "nn", "survey", "training", "preprocessing", "estimators"},
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports(folder):
    for path in (ROOT / folder).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                assert not any(alias.name.startswith("_") for alias in node.names), path
                if node.level == 2 and not node.module.startswith("_"):
                    assert node.module.split(".")[0] in MAY_IMPORT[folder], path
                    assert "._" not in node.module, path


@pytest.mark.parametrize(
    ("code", "unused"),
    [
        ("", "torch sklearn xarray"),
        ("b.make_windows(b.datasets.make_waves(30))", "torch skorch"),
        (
            "b.BNORegressor(max_epochs=1).fit(*b.make_windows(b.datasets.make_waves(30)))",
            "torch._dynamo matplotlib pydmd h5py sklearn_bno.reports",
        ),
    ],
)
def test_nothing_is_imported_before_it_is_used(code, unused):
    script = f"import sys, sklearn_bno as b\n{code}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(unused.split()) & set(loaded)
