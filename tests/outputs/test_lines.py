"""Numbers as text, and columns joined into lines."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.outputs import lines
from stream_nb.outputs.formatting import join

RANDOM = np.random.default_rng(0)
POWERS = np.array([*2.0 ** np.arange(-1074, 1024), *(float(f"1e{n}") for n in range(-323, 309))])
NUMBERS = {
    "any bits": RANDOM.integers(2**64, size=200_000, dtype=np.uint64).view(np.float64),
    "probabilities": RANDOM.random(200_000) ** RANDOM.integers(1, 30, 200_000),
    "few digits": RANDOM.integers(-(10**6), 10**6, 50_000)
    / 10.0 ** RANDOM.integers(-8, 14, 50_000),
    "powers and their neighbours": np.concatenate(
        [POWERS, np.nextafter(POWERS, 0), np.nextafter(POWERS, np.inf)]
    ),
    "the smallest": np.arange(2000) * 5e-324,
    "special": np.array([0, -0.0, 1, np.inf, -np.inf, np.nan, np.finfo(float).max]),
    "none": np.empty(0),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_are_written_as_arrow_writes_them(name):
    numbers = NUMBERS[name]
    written = lines.numbers(numbers)
    assert written.to_pylist() == pa.array(numbers, from_pandas=True).cast("string").to_pylist()


@pytest.mark.slow
@given(st.data(), st.integers(0, 5), st.sampled_from(["", "null", None]))
def test_parts_are_joined_as_arrow_joins_them(data, rows, nulls):
    cells = st.lists(st.none() | st.text(max_size=40), min_size=rows + 1, max_size=rows + 1)
    column = cells.map(lambda texts: pa.array(texts, pa.string())[1:])
    parts = [*data.draw(st.lists(column | st.text(max_size=40), max_size=4)), data.draw(column)]
    handling = {} if nulls is None else {"null_handling": "replace", "null_replacement": nulls}
    expected = pc.binary_join_element_wise(*parts, "", **handling)
    assert lines.concatenated(*parts, nulls=nulls).to_pylist() == expected.to_pylist()


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 1), (0, 4)])
def test_a_cell_outside_its_text_is_refused(start, end):
    column = np.array([start], np.int32), np.array([end], np.int32), np.zeros(3, np.uint8)
    with pytest.raises(ValueError, match="outside its text"):
        join([column], 2)
