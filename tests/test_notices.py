import pickle
from dataclasses import dataclass

import pytest

from stream_nb.cli.messages import as_flag
from stream_nb.notices import MAX_SUBJECTS, Code, Notices
from stream_nb.options import Option, spelled, split

ODD = Code("odd", "column {subject!r} holds {value!r}; pass {about[ignore]} or {option[max_age]}")
AGAIN = Code("again", "it broke", recurs=True)


def test_a_notice_from_a_worker_is_worded_where_it_is_told():
    worker = Notices(tell=None)
    worker.add(ODD, "zip code", "a.csv, line 3", value="{x}\n")
    (notice,) = pickle.loads(pickle.dumps(worker))
    start = "a.csv, line 3: column 'zip code' holds '{x}\\n'; pass "
    assert str(notice) == start + "ignore='zip code' or `max_age`"
    with spelled(as_flag):
        assert str(notice) == start + "--ignore 'zip code' or --max-age"


@pytest.mark.parametrize(
    ("option", "argument", "flag"),
    [
        (Option("missing", "-9", "n a"), "missing=['-9', 'n a']", "--missing -9 --missing 'n a'"),
        (Option("new_source", True), "new_source=True", "--new-source"),
        (Option("text", "a\x1b"), "text='a\\x1b'", "--text 'a\\x1b'"),
    ],
)
def test_an_option_is_spelled_for_its_entry_point(option, argument, flag):
    assert (str(option), as_flag(option)) == (argument, flag)


def test_workers_that_meet_one_cause_tell_it_once_for_each_subject():
    told = []
    driver = Notices(told.append)
    for subjects in ["a"], ["a", "b"], ["b"]:
        worker = Notices(tell=None)
        for subject in subjects * 2:
            worker.add(ODD, subject, value=1)
        driver += worker
    assert [notice.subject for notice in told] == ["a", "b"]


def test_endless_subjects_are_not_all_told():
    notices = Notices(tell=None)
    for subject in range(3 * MAX_SUBJECTS):
        notices.add(ODD, subject, value=1)
    assert len(notices.take()) == MAX_SUBJECTS
    assert not notices.take()


def test_a_cause_that_recurs_is_told_ever_more_seldom(caplog):
    notices = Notices()
    for _ in range(999):
        notices.add(AGAIN)
    assert caplog.messages == [
        "it broke",
        "it broke (this has now happened 10 times)",
        "it broke (this has now happened 100 times)",
    ]


def test_keywords_go_to_the_options_that_have_them():
    @dataclass
    class Size:
        width: int = 0

    @dataclass
    class Colour:
        hue: str = "red"

    assert split({"width": 2}, Size, Colour) == (Size(2), Colour())
    with pytest.raises(TypeError, match="'widht'"):
        split({"widht": 2}, Size, Colour)
