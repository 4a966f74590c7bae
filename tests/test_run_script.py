"""./run, with a stand-in for Python that notes its calls and fails those that it is told to."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="It is a POSIX shell script.")
ROOT = Path(__file__).parent.parent
PYTHON = """#!/bin/sh
echo "$*" >> "$CALLS"
case "$*" in
    *"$FAILS"* | *"pip show"*) exit 1 ;;
    "-m venv"*) mkdir "$3/bin" && cp "$0" "$3/bin/python" ;;
esac
"""


@pytest.fixture
def run(tmp_path):
    for name in ("run", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)

    def run(fails="nothing", **more):
        calls = tmp_path / "calls"
        calls.write_text("")
        given = {"PATH": os.defpath, "PYTHON": tmp_path / "python", "CALLS": calls, "FAILS": fails}
        result = subprocess.run(
            [tmp_path / "run", "a.py"], env=given | more, capture_output=True, text=True
        )
        return result.returncode, calls.read_text(), result.stderr

    return run


@pytest.mark.parametrize("failure", ["version_info", "-m venv", "pip install", "--editable"])
def test_a_failed_first_try_is_begun_again(run, failure):
    assert run(failure)[0] == 1
    code, calls, said = run()
    assert (code, "-m venv" in calls, "3 GB" in said, calls.endswith("a.py\n")) == (
        0,
        True,
        True,
        True,
    )
    assert "pip install" not in run()[1]


def test_another_torch_is_taken_where_the_tested_one_has_no_wheel(run):
    code, calls, _ = run("torch==", TORCH_INDEX="wheels")
    assert code == 0
    assert "--index-url wheels torch>=2.11,<3\n" in calls


def test_a_broken_environment_is_replaced_unless_it_is_the_users(run, tmp_path):
    for name in (".venv", "mine"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes").touch()
    assert run(VENV=tmp_path / "mine")[0] == 1
    assert (tmp_path / "mine" / "notes").exists()
    assert run()[0] == 0
