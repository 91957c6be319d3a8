import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.slow
def test_every_benchmark_imports():
    """They borrow from one another, and a full run is too slow to show a broken one here."""
    folder = ROOT / "benchmarks"
    names = ", ".join(sorted(script.stem for script in folder.glob("*.py")))
    program = f"import sys; sys.path.insert(0, {str(folder)!r}); import {names}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
