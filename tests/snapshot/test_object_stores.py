"""Models at URIs. S3 is moto's server, on loopback."""

import json
import logging
import os
import secrets
import signal
import threading
import time
import uuid
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import fs

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.location import Location
from stream_nb.metrics import Decision
from stream_nb.scorer import ScorerFile
from stream_nb.serve.answering import AnsweringService
from stream_nb.sources import ReadOptions
from tests.serve.support import client_of, eventually

SECRET = "hunter2"


class Store:
    """`before` sees each request first. If it returns True, the request is denied."""

    def __init__(self, application):
        self._application, self.before = application, None

    def __call__(self, request, respond):
        if self.before and self.before(request):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            return [b"<Error><Code>AccessDenied</Code><Message>Denied</Message></Error>"]
        return self._application(request, respond)

    def uri(self, key, bucket=None):
        options = f"endpoint_override={self.address}&scheme=http&region=us-east-1"
        return f"s3://ann:{SECRET}@{bucket or self.bucket}/{key}?{options}"

    def put(self, key, data):
        with self.files.open_output_stream(f"{self.bucket}/{key}") as file:
            file.write(data)

    def get(self, key):
        with self.files.open_input_file(f"{self.bucket}/{key}") as file:
            return file.read()


@pytest.fixture(scope="module")
def server():
    moto = pytest.importorskip("moto.server")
    from werkzeug.serving import make_server

    store = Store(moto.create_backend_app("s3"))
    http = make_server("127.0.0.1", 0, store, threaded=True)
    store.address = f"127.0.0.1:{http.server_port}"
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    threading.Thread(target=http.serve_forever).start()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            patch.setenv("no_proxy", "127.0.0.1")
            store.files, _ = fs.FileSystem.from_uri(store.uri("", "b") + "&allow_bucket_creation=1")
            yield store
    finally:
        http.shutdown()


@pytest.fixture
def s3(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("x,y\n1,p\n2,q\n")
    Path("b.csv").write_text("x,y\n1.5,p\n9,r\n")
    server.before, server.bucket = None, uuid.uuid4().hex
    server.files.create_dir(server.bucket)
    return server


def taught(label, words=1):
    model = nb.MultinomialNB()
    model.learn_one({f"word{n:0100}": 1 for n in range(words)}, label)
    return model


def command(*arguments, code=0):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == code, result.output
    assert SECRET not in result.output
    return result.output


@pytest.mark.slow
@pytest.mark.parametrize("key", ["m.arrow", "new/folder/m", "m.arrow.gz"])
def test_the_object_is_the_snapshot_and_nothing_else_is_left(s3, model, key):
    model.save(s3.uri(key))
    assert s3.get(key) == model.to_bytes() == nb.load(s3.uri(key)).to_bytes()
    listed = s3.files.get_file_info(fs.FileSelector(s3.bucket, recursive=True))
    assert [info.path for info in listed if info.is_file] == [f"{s3.bucket}/{key}"]


@pytest.mark.slow
def test_a_nightly_job_keeps_its_files_cache_and_model_in_a_store(s3):
    def train():
        job = "train", s3.uri("days"), "--label", "y", "--json", "--model"
        summary = json.loads(command(*job, s3.uri("m.arrow"), "--cache", s3.uri("cache")))
        command(*job, "fresh.arrow")
        assert s3.get("m.arrow") == Path("fresh.arrow").read_bytes()
        return tuple(summary["cache"].values())

    s3.put("days/1.csv", b"x,y\n1,p\n2,q\n")
    s3.put("days/2.csv", b"x,y\n3,p\n4,q\n")
    assert [train(), train()] == [(2, 0, 0), (0, 2, 0)]
    s3.put("days/2.csv", b"x,y\n3,p\n5,q\n")  # of the same size, and maybe in the same second
    assert train() == (1, 1, 0)
    s3.files.delete_file(f"{s3.bucket}/days/1.csv")
    s3.put("days/3.csv", b"x,y\n6,p\n7,q\n")
    assert train() == (1, 1, 1)
    entries = s3.files.get_file_info(fs.FileSelector(f"{s3.bucket}/cache"))
    assert len(entries) == 4
    assert not any(SECRET.encode() in s3.get(f"cache/{entry.base_name}") for entry in entries)

    command(
        "predict", s3.uri("days"), "--model", s3.uri("m.arrow"), "--keep", "x", "--out", "o.csv"
    )
    assert [line[0] for line in Path("o.csv").read_text().split()] == list("x3567")
    assert nb.evaluate(s3.uri("days"), nb.load("fresh.arrow"), label="y").count == 4


def test_a_file_uri_is_a_local_path(model, tmp_path):
    model.save((tmp_path / "two words.arrow").as_uri())
    assert os.listdir(tmp_path) == ["two words.arrow"]
    assert nb.load((tmp_path / "two words.arrow").as_uri()).to_bytes() == model.to_bytes()


@pytest.mark.slow
def test_every_command_takes_uris_and_keeps_no_secret(s3):
    ran, trained, merged = map(s3.uri, ["ran", "trained", "merged"])
    command("run", "a.csv", "--label", "y", "--model", ran)
    command("run", "b.csv", "--label", "y", "--base", ran, "--model", ran, "--state", "state")
    assert nb.load(ran).class_counts == {"p": 2, "q": 1, "r": 1}
    command(
        "train", "a.csv", "--label", "y", "--base", ran, "--model", trained, "--allow-duplicates"
    )
    command("merge", ran, trained, "--allow-duplicates", "--model", merged)
    command("edit", merged, "--drop-class", "q")
    assert nb.load(merged).class_counts == {"p": 5, "r": 2}
    assert "x" in command("inspect", merged)
    command("predict", "b.csv", "--model", merged, "--out", "out.jsonl", "--state", "place")
    answers = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [answer["prediction"] for answer in answers] == ["p", "r"]
    [report] = json.loads(command("evaluate", "b.csv", "--label", "y", "--model", merged, "--json"))
    assert (report["model"], report["accuracy"]) == (f"s3://{s3.bucket}/merged", 1)
    kept = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in data for data in [*kept, s3.get("merged")])


def test_a_copy_of_a_state_folder_can_be_read(s3):
    nb.run("a.csv", "y", state="state")
    s3.put("state/checkpoint.arrow", Path("state/checkpoint.arrow").read_bytes())
    assert nb.load(s3.uri("state")).classes == ["p", "q"]
    assert "is a folder" in command("edit", s3.uri("state"), "--drop-class", "p", code=1)


@pytest.mark.slow
def test_slips_are_refused_before_the_work_and_without_the_secret(s3):
    s3.put("data.csv", b"x,y\n1,p\n")
    Path("empty.csv").write_text("x,y\n")
    command("train", "a.csv", "--label", "y", "--model", s3.uri("m"))
    before, data, run = s3.get("m"), s3.uri("data.csv"), ("run", "a.csv", "--label", "y")
    for message, arguments in {
        "no bucket absent": (*run, "--state", "never", "--model", s3.uri("m", "absent")),
        "is not a model": (*run, "--model", data),
        "nothing was learned": ("train", "empty.csv", "--label", "y", "--model", s3.uri("m")),
        "other settings": (*run, "--base", s3.uri("m"), "--adaptive"),
        "cannot be both": ("run", data, "--label", "y", "--model", data),
        "need local paths": (*run, "--state", s3.uri("state")),
        "/typo: No such file": ("inspect", s3.uri("typo")),
        "/data.csv: this is not a snapshot": ("inspect", data),
    }.items():
        assert message in command(*arguments, code=1)
    assert (s3.get("m"), s3.get("data.csv")) == (before, b"x,y\n1,p\n")
    assert not Path("never").exists()
    assert "--base" in command("run", "b.csv", "--label", "y", "--model", s3.uri("m"), code=1)
    command(*run, "--model", s3.uri("m"))
    with pytest.raises(FileNotFoundError):
        nb.load(s3.uri("typo"))


@pytest.mark.slow
@pytest.mark.parametrize("part", [1, 2])
def test_an_upload_that_fails_midway_leaves_the_old_model(s3, part):
    large = nb.MultinomialNB()  # Arrow uploads 10 MiB at a time, and these words hardly compress.
    large.learn_one({secrets.token_hex(100): 1 for _ in range(120_000)}, "new")
    taught("old").save(s3.uri("m"))
    s3.before = lambda request: f"partNumber={part}" in request["QUERY_STRING"]
    with pytest.raises(OSError, match=r"ACCESS_DENIED.*s3://\w+/m") as caught:
        large.save(s3.uri("m"))
    assert SECRET not in str(caught.value)
    assert nb.load(s3.uri("m")).classes == ["old"]


def test_an_interrupted_save_leaves_a_whole_model(s3):
    def interrupt(request):
        if request["REQUEST_METHOD"] in ("POST", "PUT"):
            s3.before = None
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)

    taught("old").save(s3.uri("m"))
    s3.before = interrupt
    with pytest.raises(KeyboardInterrupt):
        taught("new").save(s3.uri("m"))
    assert nb.load(s3.uri("m")).classes in (["old"], ["new"])


@pytest.mark.slow
@pytest.mark.parametrize("read", [nb.load, nb.merge_snapshots])
@pytest.mark.parametrize("words", [1, 300])
def test_a_model_that_is_replaced_while_it_is_read_comes_whole(s3, read, words):
    def replace(request):
        if "HTTP_RANGE" in request:
            s3.before = None
            s3.put("m", taught("new", words).to_bytes())

    taught("old", 30).save(s3.uri("m"))
    s3.before = replace
    assert read(s3.uri("m")).classes == ["new"]


def test_reloading_sees_a_model_of_the_same_size_and_outlasts_an_outage(s3, caplog):
    def look():
        file._due = 0
        if file.reload():
            taken.append(file.scorer.model)

    taught("old").save(s3.uri("m"))
    file, taken = ScorerFile(s3.uri("m")), []
    look()
    taught("new").save(s3.uri("m"))
    look()
    assert [model.classes for model in taken] == [["new"]]
    s3.before = lambda request: True
    look()
    look()
    [warning] = caplog.messages
    assert "still answers" in warning and SECRET not in warning
    s3.before = None
    taught("end").save(s3.uri("m"))
    look()
    assert file.scorer.labels == ["end"]


def test_a_server_follows_the_model_in_a_store(s3):
    def answer():
        return client.post("/predict", json={"features": {"x": 9}}).json()["prediction"]

    command("train", "a.csv", "--label", "y", "--model", s3.uri("m"))
    service = AnsweringService(s3.uri("m"), ReadOptions(), Decision(), reload=True)
    with client_of(service) as client:
        assert answer() == "q"
        command("train", "b.csv", "--label", "y", "--model", s3.uri("m"))
        eventually(lambda: answer() == "r")
        assert not any(SECRET in client.get(page).text for page in ("/summary", "/status"))


@pytest.mark.parametrize("can_rename", [True, False])
def test_other_file_systems_get_a_draft_first(tmp_path, model, can_rename):
    class Watched(fs.SubTreeFileSystem):
        def open_output_stream(self, path, **options):
            assert path != "m"
            return super().open_output_stream(path, **options)

        def move(self, *paths):
            if not can_rename:
                raise pa.ArrowNotImplementedError
            super().move(*paths)

    place = Location.parse("m", Watched(str(tmp_path), fs.LocalFileSystem()))
    for each in taught("old"), model:
        each.save(place)
    assert os.listdir(tmp_path) == ["m"]
    assert nb.load(place).to_bytes() == model.to_bytes()


def test_a_key_is_taken_as_written_unless_only_its_decoded_form_exists(s3):
    taught("new").save(s3.uri("town=Le%20Mans/m"))
    assert nb.from_bytes(s3.get("town=Le%20Mans/m")).classes == ["new"]
    assert nb.load(s3.uri("town=Le%20Mans/m")).classes == ["new"]
    s3.put("town=Le Mans/old", taught("old").to_bytes())
    assert nb.load(s3.uri("town=Le%20Mans/old")).classes == ["old"]
