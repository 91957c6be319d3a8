"""No output destroys data, and private data stays private."""

import os
import stat
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.location import disk


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    Path("a.csv").write_text("id,x,y\n1,1,p\n2,2,q\n3,oops,p\n4,4,\n5,5,q\n")
    Path("b.csv").write_text("id,x,y\n6,3,r\n")
    nb.train("b.csv", label="y", ignore="id").save("m.arrow")
    yield
    os.umask(before)


def command(line, code=0):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == code, result.output
    return result.output


WRITERS = [
    "run b.csv --label y --out",
    "run b.csv --label y --rejects",
    "predict b.csv --model m.arrow --out",
    "predict b.csv --model m.arrow --rejects",
    "evaluate b.csv --label y --model m.arrow --rejects",
    "train b.csv --label y --model n.arrow --rejects",
]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_data_file_is_not_replaced(writer):
    for name, text in {
        "data.csv": "city,prediction,probability\nOslo,rain,0.9\n",
        "data.jsonl": '{"reason": "late", "record": 4, "city": "Oslo"}\n',
        "notes": "\nhello",
    }.items():
        Path(name).write_text(text)
        assert "would overwrite" in command(f"{writer} {name}", code=1)
        assert Path(name).read_text() == text


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl"])
@pytest.mark.parametrize("flags", ["", "--id id --top 2", "--explain"])
def test_only_an_earlier_output_of_its_kind_is_replaced(ending, flags):
    start, out, bad = f"predict a.csv --model m.arrow {flags}", f"out.{ending}", f"bad.{ending}"
    for _ in range(2):
        command(f"{start} --out {out} --rejects {bad}")
    assert "does not hold predictions" in command(f"{start} --out {bad}", code=1)
    assert "does not hold rejected records" in command(f"{start} --rejects {out}", code=1)


def test_a_model_does_not_replace_an_arrow_stream():
    table = pa.table({"x": [1]})
    with pa.ipc.new_stream("data.arrow", table.schema) as writer:
        writer.write(table)
    assert "not a model" in command("run b.csv --label y --model data.arrow", code=1)


def test_a_run_replaces_only_a_model_of_its_source_base_or_state():
    Path("c.csv").write_text("x,y\n1,s\n")
    command("train c.csv --label y --model other.arrow")
    before = Path("m.arrow").read_bytes()
    for flags in "", "--state new", "--base other.arrow":
        assert "--base m.arrow" in command(f"run c.csv --label y --model m.arrow {flags}", code=1)
    assert Path("m.arrow").read_bytes() == before
    for flags in "--base m.arrow --model next.arrow", "--state s --model kept.arrow":
        for _ in range(2):
            command(f"run c.csv --label y {flags}")
    command("run b.csv --label y --model m.arrow")


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("source_mode", [0o600, 0o640, 0o644])
def test_no_output_is_more_readable_than_its_source(source_mode):
    os.chmod("a.csv", source_mode)
    Path("out.csv").touch()
    command("run a.csv --label y --id id --state s --out out.csv --rejects bad.csv --model ran")
    command("train a*.csv --label y --rejects bad.tsv --model m.arrow")
    command("merge ran --model merged")
    command("edit ran --drop-class p --model edited")
    command("predict a.csv --model m.arrow --out out.tsv --rejects bad.jsonl")
    command("evaluate a.csv --label y --model m.arrow --rejects bad.txt")
    made = {"ran", "m.arrow", "merged", "edited", *Path().glob("out.*"), *Path().glob("bad.*")}
    assert {mode(path) for path in made} == {source_mode}
    assert mode("s") == 0o700
    assert {mode(path) for path in Path("s").glob("*.arrow")} == {0o600}


def test_a_new_state_folder_is_flushed_into_its_parents(monkeypatch):
    flushed = []
    monkeypatch.setattr(disk, "flush_folder", flushed.append)
    disk.make_private_folder("one/two")
    assert flushed == [Path.cwd() / "one", Path.cwd()]
