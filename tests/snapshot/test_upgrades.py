"""The chain of upgrades, what a snapshot remembers, and the limit on compressed ones."""

import copy
import fcntl
import json
import pickle
import sys

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.schema import Schema
from stream_nb.snapshot import files, state_upgrades
from tests.support.fuzzing import forge


def test_a_state_takes_only_the_steps_after_its_version(monkeypatch):
    steps = [lambda state, n=n: {"steps": [*state["steps"], n]} for n in (2, 3)]
    monkeypatch.setattr(state_upgrades, "STATE_STEPS", steps)
    taken = [
        state_upgrades.upgraded_state(version, {"steps": []}, iter)["steps"]
        for version in (1, 2, 3)
    ]
    assert taken == [[2, 3], [3], []]


def test_statistics_of_another_family_are_refused():
    model = nb.MultinomialNB()
    model.learn_one({"tea": 2}, "a")
    old = forge(model.to_arrow(), edit_header=lambda h: h["settings"].update(model="ComplementNB"))
    with pytest.raises(nb.SnapshotError, match="Multinomial"):
        nb.from_arrow(old)


@pytest.mark.parametrize(
    "again",
    [
        lambda model: nb.from_bytes(model.to_bytes()),
        lambda model: pickle.loads(pickle.dumps(model)),
        copy.deepcopy,
        lambda model: model.clone(include_attributes=True),
        lambda model: model.clone() + model,
        lambda model: model.edit(priors="uniform"),
    ],
)
def test_how_the_data_was_read_travels_with_the_model(model, again):
    model = copy.copy(model)
    model.schema = Schema(missing=frozenset(["-999"]))
    header = json.loads(again(model).to_arrow().schema.metadata[b"stream_nb"])
    assert header["schema"]["missing"] == ["-999"]


def compressed(table, codec):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
    ) as f:
        f.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_a_compressed_snapshot_opens_within_the_limit(codec, monkeypatch):
    model = nb.CategoricalNB()
    model.learn_many(np.arange(2000)[:, None], ["a"] * 2000)
    data = compressed(model.to_arrow(), codec)
    assert nb.from_bytes(data).class_counts == model.class_counts
    monkeypatch.setattr(files, "MAX_EXPANDED_BYTES", 0)
    monkeypatch.setattr(files, "MAX_EXPANSION", 1)
    with pytest.raises(nb.SnapshotError, match=r"past the limit.*from_arrow"):
        nb.from_bytes(data)
    assert nb.from_arrow(pa.ipc.open_file(data).read_all()).class_counts == model.class_counts


def test_a_small_file_that_expands_to_gigabytes_is_refused_unread():
    zeros = compressed(pa.table({"weight": np.zeros(1 << 16)}), "zstd")
    length = (8 << 16).to_bytes(8, "little") + b"\x28\xb5\x2f\xfd"
    assert zeros.count(length) == 1
    with pytest.raises(nb.SnapshotError, match="past the limit"):
        nb.from_bytes(zeros.replace(length, (4 << 30).to_bytes(8, "little") + length[8:]))


def test_on_macos_a_save_asks_the_drive_to_flush(model, tmp_path, monkeypatch):
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda file, command: asked.append(command))
        model.save(tmp_path / "model.arrow")
    assert asked == [51, 51]  # the file, and its folder


def test_a_large_snapshot_is_compressed_unless_it_could_not_then_be_read(monkeypatch, tmp_path):
    model = nb.MultinomialNB()
    model.learn_one({f"word{i}": 1 for i in range(100_000)}, "a")
    table, path = model.to_arrow(), tmp_path / "model.arrow"
    model.save(path)
    assert path.stat().st_size < table.nbytes / 5
    assert pa.ipc.open_file(path).read_all().equals(table)
    assert nb.load(path).to_bytes() == path.read_bytes()
    monkeypatch.setattr(files, "MAX_EXPANDED_BYTES", 0)
    monkeypatch.setattr(files, "MAX_EXPANSION", 2)
    model.save(path)
    assert path.stat().st_size > table.nbytes
    assert nb.load(path).to_arrow().equals(table)
