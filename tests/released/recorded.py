"""What each release said of its own files, and how today's answers are compared with that."""

import json
import pickle

import numpy as np
import pytest

import stream_nb as nb
from tests.released.cases import FILES

RECORDED = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(FILES.glob("*/recorded.json"))
}


def pinned(kind):
    """Each release, with the name of each case of a kind that it has."""
    return [(release, name) for release, kinds in RECORDED.items() for name in kinds.get(kind, ())]


def opened(release, name, form):
    path = FILES / release / f"{name}.{form}"
    return nb.load(path) if form == "arrow" else pickle.loads(path.read_bytes())


def assert_answers(found, recorded):
    assert found["classes"] == recorded["classes"]
    assert found["weights"] == pytest.approx(recorded["weights"], rel=1e-9)
    np.testing.assert_allclose(found["probabilities"], recorded["probabilities"], atol=1e-9)
    families, were = found.get("families", {}), recorded.get("families", {})
    assert families.keys() == were.keys()
    for name, family in families.items():  # A later release may add settings after these.
        assert family == were[name] or family.startswith(f"{were[name][:-1]}, ")


def leaves(value, path=()):
    """Nested JSON as one flat dict, whose numbers can be compared nearly."""
    if not (value and isinstance(value, dict | list)):
        return {path: repr(value) if isinstance(value, dict | list) else value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in leaves(part, (*path, key)).items()}


def assert_holds(found, recorded):
    """A later release may report more than the one that was recorded."""
    found, recorded = leaves(found), leaves(recorded) if recorded else {}
    assert {at: found.get(at, "absent") for at in recorded} == pytest.approx(recorded, abs=1e-6)
