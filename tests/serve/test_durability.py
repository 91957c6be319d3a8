"""A copy of a live server's folder is what `kill -9` would leave."""

import asyncio
import errno
import importlib
import json
import os
import resource
import shutil
import threading

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.serve.app import SharedFlush
from stream_nb.sources import ReadOptions
from stream_nb.streams import journal
from tests.conftest import ROOT
from tests.serve.support import client_of, events, learning, without
from tests.serve.test_routes import eventually


def crashed(tmp_path, name="crashed"):
    return shutil.copytree(tmp_path / "live", tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
@pytest.mark.parametrize("settings", [{}, {"max_age": 7, "silence_means": "on time"}])
def test_the_checkpoint_and_the_journal_are_the_whole_state(tmp_path, kind, settings):
    with client_of(learning(tmp_path / "live", kind(), **settings)) as client:
        for event in events(60):
            # With no id, but it ages the others, and settles that the code is a category.
            client.post("/predict", json={"features": {f"code{event['id'] // 40}": "x"}})
            event["features"][f"code{event['id'] // 40}"] = "7"
            body = json.dumps(without("label", event), indent=1)
            client.post("/predict", content=body, headers={"Content-Type": "application/json"})
            if event["id"] % 3 != 1:
                client.post("/label", json=without("features", event))
            if event["id"] == 20:
                client.service.stream.checkpoint()
        with learning(crashed(tmp_path), kind(), **settings) as resumed:
            assert resumed.stream.summary() == client.service.stream.summary()
            assert resumed.model.table("code1") == client.service.model.table("code1")


NAMES = st.sampled_from(["a", "b", " a", "a.b", "é", ""])
JSON = st.recursive(
    st.sampled_from([None, True, 0, 7, 2**70, -1.5, "", "NA", "7", "x", "two words"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.slow
@given(st.lists(st.dictionaries(NAMES, JSON, max_size=3), max_size=8))
def test_whatever_is_acknowledged_waits_through_a_checkpoint(tmp_path_factory, records):
    folder = tmp_path_factory.mktemp("waiting")
    with client_of(learning(folder / "live")) as live:
        replies = [
            live.post("/predict", json={"id": i, "features": x}) for i, x in enumerate(records)
        ]
        assert {reply.status_code for reply in replies} <= {200, 422}
        labels = [{"id": r.json()["id"], "label": "y"} for r in replies if r.status_code == 200]
        live.service.stream.checkpoint()
        with client_of(learning(crashed(folder))) as resumed:
            for client in live, resumed:
                assert client.post("/label", json=labels).status_code == 200
            assert resumed.service.stream.summary().learned == len(labels)
    first, second = (pa.ipc.open_file(nb.load(path).to_bytes()) for path in folder.iterdir())
    assert first.read_all().equals(second.read_all())


def test_a_journal_that_the_checkpoint_covers_is_not_replayed(tmp_path):
    with client_of(learning(tmp_path / "live")) as client:
        client.post("/learn", json=[without("id", event) for event in events(5)])
        (old,) = crashed(tmp_path, "before").glob("journal-*")
        client.service.stream.checkpoint()
        assert not list(tmp_path.glob("live/journal-*"))
        shutil.copy(old, crashed(tmp_path))
    with learning(tmp_path / "crashed") as resumed:
        assert resumed.stream.summary().learned == 5


def test_a_torn_entry_is_dropped_and_a_damaged_one_is_reported(tmp_path, caplog):
    with client_of(learning(tmp_path / "live")) as client:
        for event in events(4):
            client.post("/learn", json=event | {"id": f"id {event['id']}"})
        (path,) = crashed(tmp_path).glob("journal-*")
    path.write_bytes(path.read_bytes().replace(b"id 1", b"id 9")[:-9])
    with learning(tmp_path / "crashed") as resumed:
        assert resumed.stream.summary().learned == 2
    assert [message.split(", ")[0] for message in caplog.messages] == [f"{path} is damaged"]


@pytest.mark.parametrize(
    "reopen",
    [
        lambda folder: nb.Stream(state=folder).close(),
        lambda folder: learning(folder, options=ReadOptions(numeric=["seat"])).close(),
        lambda folder: nb.run([], "y", state=folder),
    ],
)
def test_nothing_else_loses_a_journal(tmp_path, reopen):
    with client_of(learning(tmp_path / "live")) as client:
        client.post("/learn", json=next(events(1)))
        client.post("/learn", json={"features": {"seat": "aisle"}, "label": "late"})
        folder = crashed(tmp_path)
    reopen(folder)
    with nb.Stream(state=folder) as stream:
        assert stream.summary().learned == 2


def test_a_restart_with_other_flags_keeps_what_was_acknowledged(tmp_path):
    with client_of(learning(tmp_path / "live")) as client:
        client.post("/predict", json=[without("label", event) for event in events(50)])
        client.post("/label", json=[without("features", event) for event in events(50)])
        folder = crashed(tmp_path)
    with learning(folder, max_age=2, max_waiting=3) as resumed:
        assert (resumed.stream.summary().learned, resumed.stream.summary().orphans) == (50, 0)


def test_a_killed_servers_folder_is_edited_with_its_labels_held_and_its_text(tmp_path):
    settings = {"options": ReadOptions(text=["note"]), "max_age": 20, "silence_means": "on time"}
    with client_of(learning(tmp_path / "live", **settings)) as client:
        for event in events(30):
            event["features"]["note"] = "two words"
            client.post("/learn", json=event)
        folder, live = crashed(tmp_path), client.service.stream.summary()
    assert live.held and live.learned
    assert nb.load(folder).to_bytes() == live.model.to_bytes()
    nb.streams.edit_state(folder, drop_features=["gate"])
    assert not list(folder.glob("journal-*"))
    with learning(folder, **settings) as resumed:
        summary = resumed.stream.summary()
    assert (summary.held, summary.model.class_counts) == (live.held, live.model.class_counts)
    assert summary.model.table("note") == live.model.table("note")
    assert "gate" not in summary.model.families


def test_the_journal_stays_bounded_between_rare_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "CHECKPOINT_BYTES", 1000)
    with client_of(learning(tmp_path)) as client:
        client.post("/learn", json=list(events(50)))
        eventually(lambda: not list(tmp_path.glob("journal-*")))


@pytest.mark.parametrize("long_bytes", [0, 10**6])
def test_no_reply_comes_before_its_flush_or_after_a_failed_one(tmp_path, monkeypatch, long_bytes):
    monkeypatch.setattr("stream_nb.serve.app._LONG_BYTES", long_bytes)
    flushed = []

    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    first, second = events(2)
    with client_of(learning(tmp_path / "live")) as client:
        monkeypatch.setattr(journal, "flush_to_disk", lambda f: flushed.append(os.fstat(f).st_size))
        client.post("/learn", json=first)
        assert flushed == [next(tmp_path.glob("live/journal-*")).stat().st_size]
        monkeypatch.setattr(journal, "flush_to_disk", fail)
        assert client.post("/learn", json=second).status_code == 503
        monkeypatch.undo()
        eventually(lambda: client.post("/learn", json=second).is_success)
        assert sum(nb.load(tmp_path / "live").class_counts.values()) == 2
        assert client.service.stream.summary().learned == 2


def test_requests_that_wait_together_share_the_next_flush():
    begun, may_end, flushes = threading.Event(), threading.Event(), []

    def flush():
        begun.set()
        flushes.append(may_end.wait(30))

    async def requests():
        flushed = SharedFlush(flush)
        first = flushed()
        await asyncio.to_thread(begun.wait)
        later = [flushed() for _ in range(20)]
        may_end.set()
        await asyncio.gather(first, *later)

    asyncio.run(requests())
    assert len(flushes) == 2


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="this needs Linux")
@pytest.mark.usefixtures("no_bytecode")
def test_a_full_disk_is_a_503_until_there_is_room(serve, tmp_path):
    server = serve("--state", tmp_path, "--checkpoint-every", "0.05")
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    server.post("/learn", list(events(10)))
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100, most))
    assert server.client.post("/learn", json=list(events(10, 10))).status_code == 503
    assert not server.summary()["storage_ok"]  # though no checkpoint has had cause to fail
    assert server.post("/predict", [{"features": {"gate": "a"}}] * 4000)[0]["prediction"]
    assert server.summary()["learned"] == 10
    assert not server.summary()["storage_ok"]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    eventually(lambda: server.client.post("/learn", json=list(events(10, 20))).is_success)
    eventually(lambda: server.summary()["storage_ok"])
    server.stop(kill=True)
    with learning(tmp_path) as resumed:
        assert resumed.stream.summary().learned == 20


@pytest.mark.slow
def test_real_kills_under_load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    counts = importlib.import_module("serve_kills").one_state(str(tmp_path), kills=4)
    assert counts["retried"] and counts["acknowledged"]
    assert counts["lost"] == counts["twice"] == 0
