"""The folders import in one direction, and only what each lists."""

import ast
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
