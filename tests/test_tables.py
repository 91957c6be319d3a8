import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.tables import PAGE_WIDTH, aligned, paged, short, short_names, text_width


def test_columns_line_up_whatever_the_script():
    rows = [["東京", "1"], ["ที่นี่", "22"], ["cafe\u0301", "333"]]
    assert aligned(rows, right=[1], indent=1).splitlines() == [
        " 東京    1",
        " ที่นี่     22",
        " cafe\u0301  333",
    ]


def test_a_wide_table_goes_on_underneath_itself():
    header = ["", *[f"class {n}" for n in range(40)]]
    text = paged([header, ["tea", *map(str, range(40))]])
    assert max(map(len, text.splitlines())) <= PAGE_WIDTH
    rows = [line.split() for line in text.splitlines() if line.startswith("tea")]
    assert len(rows) > 1
    assert [cell for row in rows for cell in row[1:]] == list(map(str, range(40)))


def test_a_cell_is_one_safe_short_line():
    assert short("a\nb\x1b") == r"a\nb\x1b"
    assert short("東" * 30, 9) == "東東東東…"
    assert short("") == '""'
    assert len(short("e" + "\u0301" * 10_000)) < 200


def test_names_that_start_alike_show_where_they_differ():
    names = ["parcel_not_delivered_to_home", "parcel_not_delivered_to_work", "refund"]
    assert short_names(names, 16) == ["parce…ed_to_home", "parce…ed_to_work", "refund"]
    assert short_names([7, "7", 1.0000001, 1.0000002]) == ["7", "'7'", "1.0000001", "1.0000002"]


@pytest.mark.slow
@given(st.sets(st.text("a東\n", max_size=3).map(lambda s: "x" * 30 + ("y" * 30).join(s))))
def test_no_two_names_shorten_to_one(values):
    names = short_names(values, 12)
    assert len(set(names)) == len(values)
    assert all(text_width(name) <= 12 for name in names)
