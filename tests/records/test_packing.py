"""Packed values come back as they were, and other bytes are refused."""

import contextlib
import datetime
import enum
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.records.packing import pack, unpack

KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**70), 2**70),
    st.floats(),
    st.text(st.characters(codec=None), max_size=200),
    st.binary(),
)
VALUES = st.recursive(
    KEYS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner)
)


@given(VALUES)
def test_a_value_keeps_its_type(value):
    assert repr(unpack(pack(value))) == repr(value)


@given(VALUES, st.data())
def test_damaged_bytes_raise_nothing_but_a_value_error(value, data):
    packed = bytearray(pack(value))
    place = data.draw(st.integers(0, len(packed) - 1))
    with pytest.raises(ValueError, match="cut short"):
        unpack(bytes(packed[:place]))
    packed[place] = data.draw(st.integers(0, 255))
    with contextlib.suppress(ValueError):
        unpack(bytes(packed))


def test_numpy_values_become_built_ins():
    values = [np.float32(0.5), np.uint64(2**63), np.True_, np.str_("a"), np.arange(2)]
    assert repr(unpack(pack(values))) == repr([0.5, 2**63, True, "a", [0, 1]])


def test_other_objects_come_back_only_within_the_process():
    colour, foreign = enum.StrEnum("Colour", ["red"]).red, []
    values = [datetime.date(2020, 1, 2), Decimal("0.5"), colour]
    packed = pack(values, foreign)
    assert foreign == values
    assert repr(unpack(packed, foreign)) == repr(values)
    assert repr(unpack(packed)) == repr([None, 0.5, "red"])


def test_nesting_is_bounded_both_ways():
    loop = []
    loop.append(loop)
    assert repr(unpack(pack(loop))) == "[" * 40 + "None" + "]" * 40
    with pytest.raises(ValueError, match="nested too deeply"):
        unpack(pack([0])[:2] * 100_000)
