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


@pytest.mark.slow
def test_the_summary_follows_a_section_that_is_rerun(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from harness import compare, markdown
    from run_all import PAGE, published
    from summary import summary

    sections = published()
    assert summary(sections) in PAGE.read_text(encoding="utf-8")
    sections["run_wabbit"] = markdown([compare("`run --out`", 4.0, "Vowpal Wabbit", 1.0)])
    assert "| 0.25x Vowpal Wabbit |" in summary(sections)
    assert "- `run --out`, beside Vowpal Wabbit (0.25x)" in summary(sections)
