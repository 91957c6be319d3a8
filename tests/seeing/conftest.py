import pytest

import stream_nb as nb
from tests.seeing.models import learned, penguins


@pytest.fixture(scope="session")
def model():
    return learned(nb.NaiveBayes(), penguins())


@pytest.fixture
def snapshot(model, tmp_path):
    model.save(tmp_path / "penguins.arrow")
    return tmp_path / "penguins.arrow"
