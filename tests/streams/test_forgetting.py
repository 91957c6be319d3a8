"""`drop_values` takes a category or a word out of a model, and out of a whole state folder."""

import base64
import json
import math
import random
import shutil
import threading
import zlib

import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.streams import edit_state, rollback_state, saved_summary
from stream_nb.streams.folder import StateFolder
from tests.streams.running import as_lines, wait_for

PERSON = "zelphira"


def trained(model, records):
    for x, y, *weight in records:
        model.learn_one(x, y, *weight)
    return model


def cells(model):
    rows = model.to_arrow().to_pylist()
    return {str(row | {"weight": None}): row["weight"] for row in rows}


@pytest.mark.parametrize("family", [None, nb.Categorical(), nb.Pairs()], ids=repr)
@given(
    st.lists(
        st.tuples(
            st.dictionaries(st.sampled_from("fgh"), st.sampled_from(["a", "b", "a b"])),
            st.sampled_from("yn"),
            st.sampled_from([1, 0.1]),
        ),
        max_size=12,
    )
)
def test_a_category_is_dropped_as_if_it_had_been_missing(family, records):
    records = [({"g": "a"}, "y", 1), *records]
    edited = trained(nb.NaiveBayes(nominal=family), records).edit(drop_values={"g": ["a"]})
    rest = [({f: v for f, v in x.items() if (f, v) != ("g", "a")}, y, w) for x, y, w in records]
    assert cells(edited) == pytest.approx(cells(trained(nb.NaiveBayes(nominal=family), rest)))


@pytest.mark.parametrize("events", ["multinomial", "bernoulli", "complement"])
def test_a_word_is_dropped_as_if_it_had_never_been_written(events):
    texts = [("Call ZOË now", "y"), ("zoe, again", "n"), ("call now", "n")]
    models = [
        trained(
            nb.NaiveBayes({"t": nb.Text(events=events, stop_words=stop)}),
            [({"t": t}, y) for t, y in texts],
        )
        for stop in (None, ["zoe"])
    ]
    assert cells(models[0].edit(drop_values={"t": ["Zoë"]})) == cells(models[1])


def test_runs_of_words_and_given_tokens_go_too():
    model = nb.NaiveBayes({"t": nb.Text(ngrams=2)})
    trained(
        model, [({"t": "call zoe now"}, "y"), ({"t": ["to:Zoe"]}, "y"), ({"t": ["to:Al"]}, "y")]
    )
    edited = model.edit(drop_values={"t": ["zoe"]})
    assert {row["value"] for row in edited.table("t")} == {"call", "now", "to:Al"}


def test_a_category_takes_only_the_words_that_no_other_has():
    records = [({"who": "Ann de Vries"}, "y"), ({"who": "Bob de Wit"}, "n")]
    edited = trained(nb.NaiveBayes(), records).edit(drop_values={"who": "Ann de Vries"})
    assert set(edited.to_arrow()["value"].to_pylist()) == {None, "Bob de Wit", "bob", "de", "wit"}


def test_a_value_is_found_as_the_schema_reads_it():
    records = [{"Zip": code, "y": "a"} for code in ("02139", "94110", "Zoë")]
    model = nb.run(records, "y").model.edit(drop_values={"zip": [94110, "Zoe\u0308"]})
    assert [row["value"] for row in model.table("Zip")] == ["02139"]


@pytest.mark.parametrize(
    ("settings", "x", "name", "why"),
    [
        ({}, {"age": 7}, "age", "numbers"),
        ({}, {"age": 7}, "eye", "no such feature"),
        ({"numeric": nb.Pairs()}, {"age": 7}, "age", "share their bins"),
        ({"nominal": nb.Categorical(buckets=9)}, {"who": "a"}, "who", "hashed"),
        ({"nominal": nb.Text(buckets=9)}, {"who": "a"}, "who", "hashed"),
        ({"numeric": nb.Multinomial()}, {"tea": 7}, "tea", "drop the word"),
    ],
)
def test_what_cannot_be_told_apart_is_refused_by_name(settings, x, name, why):
    with pytest.raises(ValueError, match=f"'{name}'.*{why}"):
        trained(nb.NaiveBayes(**settings), [(x, "y")]).edit(drop_values={name: [7]})


def visits(count):
    choose = random.Random(0)
    for _ in range(count):
        who = choose.choice([PERSON, "ann", "bob"])
        words = " ".join(f"w{choose.randrange(50)}" for _ in range(4))
        x = {"user": {"name": who}, "shop": choose.choice("pq"), "sum": choose.random()}
        yield x | {"note": f"for {who.title()}, {words}"}, "y" if who == PERSON else "n"


VALUES = {"user.name": [PERSON], "note": [PERSON]}


def test_an_adaptive_model_answers_as_for_a_stranger():
    model = trained(nb.AdaptiveBayes(), visits(60))
    edited = model.edit(drop_values=VALUES)
    asked = [{"user.name": who, "note": f"for {who} w1 w2", "shop": "p"} for who in (PERSON, "x")]
    assert model.predict_proba_one(asked[0]) != model.predict_proba_one(asked[1])
    assert edited.predict_proba_one(asked[0]) == edited.predict_proba_one(asked[1])
    views = edited.to_arrow().select(["view", "feature"]).to_pylist()
    assert {row["view"] for row in views if row["feature"] == "user.name"} == {"plain"}
    assert edited.class_counts == model.class_counts


def content(path):
    """All of a file's bytes, and what is compressed within them."""
    data = path.read_bytes()
    if data.startswith(b"ARROW1"):
        table, plain = pa.ipc.open_file(data).read_all(), pa.BufferOutputStream()
        with pa.ipc.new_file(plain, table.schema) as writer:
            writer.write_table(table)
        data += plain.getvalue().to_pybytes()
        parts = json.loads((table.schema.metadata or {}).get(b"stream_nb.run", "{}"))
        if "profiles" in parts:
            data += zlib.decompress(base64.b64decode(parts["profiles"]["weights"]))
    return data.lower()


def holders(folder):
    return {
        path.name.split("-")[0] for path in folder.iterdir() if PERSON.encode() in content(path)
    }


def crosses(folder):
    batches = StateFolder(folder).load().parts["profiles"]["entities"]
    return sum(batch["owner"].to_pylist().count(1) for batch in batches)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_no_byte_of_a_killed_streams_folder_holds_the_value(tmp_path, kind):
    records, state = list(visits(400)), tmp_path / "killed"
    with nb.Stream(
        kind(), state=tmp_path / "live", profiles=True, checkpoint_every=math.inf
    ) as live:
        for t, (x, _) in enumerate(records):
            live.predict(x, id=t, t=t)
            if t >= 20:
                live.label(t - 20, records[t - 20][1], t)
            if t == 390:
                live.rollback(369)
                live.rollback(371)
        shutil.copytree(tmp_path / "live", state)
    assert holders(state) >= {"checkpoint.arrow", "checkpoint.spare", "entities", "journal"}
    assert holders(state) >= {"version", "waiting"}
    before, crossed = saved_summary(state), crosses(state)
    flags = [f"--drop-value={name}={PERSON}" for name in VALUES]
    assert (
        not CliRunner().invoke(main, ["edit", str(state), *flags], catch_exceptions=False).exit_code
    )
    assert not holders(state) and 0 < crosses(state) < crossed
    after = saved_summary(state)
    assert (after.learned, after.waiting) == (before.learned, before.waiting) == (380, 20)
    assert after.versions[:2] == before.versions[:2] and any("ann" in x for x in after.profiles)
    with nb.Stream(state=state) as stream:
        assert stream.rollback(371) == 371
        assert set(stream.label_many(range(380, 400), ["y"] * 20)) == {"learned"}
        assert {row["value"] for row in stream.model.table("user.name")} == {"ann", "bob"}
    assert not holders(state)


def test_an_event_that_has_left_or_is_yet_to_be_learned_is_forgotten(tmp_path):
    with nb.Stream(state=tmp_path, max_waiting=2) as stream:
        for key, who in enumerate([PERSON, "ann", "bob"]):
            stream.predict({"user": who}, id=key)
            stream.checkpoint()
    assert "waiting" in holders(tmp_path)
    edit_state(tmp_path, drop_values={"user": [PERSON]})
    assert not holders(tmp_path) and saved_summary(tmp_path).waiting == 2


def test_dropping_a_hashed_feature_takes_it_from_the_events(tmp_path):
    with nb.Stream(nb.NaiveBayes({"user": nb.Categorical(buckets=9)}), state=tmp_path) as stream:
        stream.predict({"user": PERSON, "shop": "p"}, id=1)
    edit_state(tmp_path, drop_features=["user"])
    assert not holders(tmp_path) and rollback_state(tmp_path, 0) == (0, 0)


@pytest.mark.parametrize(
    "edit", [{"drop_features": ["user.name"]}, {"drop_values": {"user.name": [PERSON]}}]
)
def test_a_nested_field_is_taken_from_an_event_that_waits_unflattened(tmp_path, edit):
    model = nb.NaiveBayes(
        {"extra": nb.Ignore()}, numeric=nb.Categorical(), nominal=nb.Categorical()
    )
    with nb.Stream(model, state=tmp_path) as stream:
        stream.learn({"user": {"name": "ann"}}, "a")
        stream.predict({"user": {"name": PERSON, "town": "Ely"}, "extra": {"note": "x"}}, id=1)
    edit_state(tmp_path, **edit)
    assert not holders(tmp_path)
    with nb.Stream(state=tmp_path) as stream:
        assert stream.label(1, "b") == "learned"
        assert set(stream.model.families) - {"user.name"} == {"user.town"}


@pytest.mark.slow
def test_the_lines_that_a_run_set_aside_are_forgotten(tmp_path):
    log, state, stop = tmp_path / "log.jsonl", tmp_path / "state", threading.Event()
    good = as_lines({"user": who, "y": "a"} for who in (PERSON, "ann"))
    log.write_text(good + f'{{"user": "{PERSON}", \n{{"user": "ann", \n' + good)
    options = {"state": state, "follow": True, "stop": stop, "checkpoint_every": 0}
    (thread := threading.Thread(target=nb.run, args=(log, "y"), kwargs=options)).start()
    try:
        wait_for(
            lambda: (state / "checkpoint.spare").exists() and saved_summary(state).learned == 4
        )
    finally:
        stop.set()
        thread.join()
    assert "rejects.jsonl" in holders(state)
    edit_state(state, drop_values={"user": [PERSON]})
    assert not holders(state) and "ann" in (state / "rejects.jsonl").read_text()
    assert nb.run(log, "y", state=state).learned == 4


def test_the_command_edits_a_snapshot(tmp_path):
    records = [({"a=b": who}, "y") for who in ("x=y", 7, "ann")]
    trained(nb.NaiveBayes({"a=b": nb.Categorical()}), records).save(path := tmp_path / "m.arrow")
    CliRunner().invoke(main, ["edit", str(path), "--drop-value=a=b=x=y", "--drop-value=a=b=7"])
    assert [row["value"] for row in nb.load(path).table("a=b")] == ["ann"]
