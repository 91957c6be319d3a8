"""Each fuzzer, in a process of its own. STREAM_NB_FUZZ=100 runs a hundred times the rounds."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

ROUNDS = {"bytes": 200, "forgeries": 200, "state": 60, "tokenizer": 100}


@pytest.mark.slow
@pytest.mark.parametrize("target", ROUNDS)
def test_no_crash_no_hang_and_no_stray_error(target):
    rounds = ROUNDS[target] * int(os.environ.get("STREAM_NB_FUZZ", "1"))
    command = [sys.executable, "-m", "tests.support.fuzzing", target, str(rounds)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"last seed {done.stdout.split()[-1:]}\n{done.stderr[-4000:]}"
    accepted = int(done.stdout.split()[-1])
    assert 0 < accepted < rounds, "the fuzzer should reach both outcomes"
