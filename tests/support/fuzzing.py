"""Fuzzers for what we parse: `python -m tests.support.fuzzing TARGET ROUNDS [FIRST_SEED]`.

Each round has a seed of its own, which a failure prints.
"""

import contextlib
import faulthandler
import functools
import json
import logging
import math
import os
import random
import resource
import shutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pyarrow as pa

import stream_nb as nb
from stream_nb.families.count_blocks import Tokenizer
from stream_nb.snapshot import files
from stream_nb.snapshot.columns import METADATA_KEY, NUMBERS, TEXTS, Coded, checksum
from stream_nb.sources import SourceError
from stream_nb.streams import folder as state_folder
from tests.streams.running import events, with_late_labels, write
from tests.support.subjects import MODELLING, arrangements
from tests.support.ways import assert_sound, by_row, table_of

MOST_BYTES = 4 << 30
MOST_SECONDS = 120  # for one round: only a hang comes near it

ODD_NUMBERS = [0, -1, 0.5, 3, 1e9, 1e80, 1e100, -1e100, 1e249, 1e308, 1e-308, 5e-324, math.inf]
ODD_TEXTS = ["", "0", "-1", "1e999", "nan", "9" * 400, "[]", "[[1],2]", '{"object":0}', "\0", "int"]
ODD_NODES = [*ODD_NUMBERS, *ODD_TEXTS, math.nan, None, True, 2**31, 2**63, 10**400, [], {}, [[]]]


def forge(table, edit_rows=None, edit_header=None):
    """A snapshot, edited in place by the two functions, and given the right checksum."""
    header, rows = json.loads(table.schema.metadata[METADATA_KEY]), table.to_pylist()
    for edit, part in [(edit_rows, rows), (edit_header, header)]:
        if edit:
            edit(part)
    types = dict.fromkeys(TEXTS, pa.large_string()) | dict.fromkeys(NUMBERS, pa.float64())
    columns = {name: pa.array([row[name] for row in rows], types[name]) for name in types}
    coded = {name: Coded.of(columns[name]) for name in TEXTS if name != "value"}
    header["checksum"] = checksum(header, coded, columns)
    return pa.table(columns, metadata={METADATA_KEY: json.dumps(header)})


def spoil_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 4])):
        at = rng.randrange(len(data))
        patch = rng.choice([rng.randbytes(1), b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(8)])
        data[at : at + len(patch) * (rng.random() < 0.9)] = patch
    return bytes(data)


def spoil_rows(rng, rows):
    for _ in range(rng.choice([1, 1, 3])):
        # By statistic, or the few rows that the others depend on would seldom be chosen.
        statistic = rng.choice(sorted({str(row["statistic"]) for row in rows}))
        row = rng.choice([row for row in rows if str(row["statistic"]) == statistic])
        name = rng.choice([name for name, value in row.items() if value is not None])
        odd = [float(n) for n in [*ODD_NUMBERS, math.nan]] if name in NUMBERS else ODD_TEXTS
        match rng.randrange(8):
            case 0:
                rows.remove(row)
            case 1:
                rows.insert(rows.index(row), dict(row))
            case 2:
                rows[:] = [other for other in rows if other[name] != row[name]] or rows
            case 3 | 4:
                row[name] = rng.choice(rows)[name]
            case _:
                row[name] = rng.choice([*odd, None])


def spoil_json(rng, node):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
        spoil_json(rng, node[key])
    elif rng.random() < 0.15:
        del node[key]
    elif isinstance(node[key], str) and node[key] and rng.random() < 0.5:
        at = rng.randrange(len(node[key]))
        node[key] = node[key][:at] + rng.choice("AB/f09") + node[key][at + 1 :]
    else:
        node[key] = rng.choice(ODD_NODES)


@functools.cache
def specimen(name, variant):
    if name == "AdaptiveBayes":
        subject, model = arrangements("Pairs")[0], nb.AdaptiveBayes()
        subject = subject._replace(kinds=subject.kinds | {"note": "text"})
    else:
        subject = arrangements(name)[variant * 5 % len(arrangements(name))]
        model = subject(half_life=[None, 9][variant % 2])
    rows = subject.rows(random.Random(0), 12, times=40 * (variant == 1))
    return by_row(model, rows).to_arrow(), rows


def pick_specimen(rng):
    return specimen(rng.choice([*MODELLING, "AdaptiveBayes"]), rng.randrange(4))


def fuzz_bytes(rng):
    """Damage is refused, unless it fell on padding."""
    table, _ = pick_specimen(rng)
    with contextlib.suppress(nb.SnapshotError):
        loaded = nb.from_bytes(spoil_bytes(rng, files.table_to_bytes(table)))
        assert loaded.to_arrow().equals(table, check_metadata=True)
        return True
    return False


def fuzz_forgeries(rng):
    """Whatever is accepted has to work as a model."""
    table, rows = pick_specimen(rng)
    if rng.random() < 0.7:
        forged = forge(table, edit_rows=functools.partial(spoil_rows, rng))
    else:
        forged = forge(table, edit_header=functools.partial(spoil_json, rng))
    try:
        model = nb.from_arrow(forged)
    except nb.SnapshotError:
        return False
    for row in rows[:6]:
        with contextlib.suppress(nb.RecordError):
            if model.classes:
                assert_sound(model.predict_proba_one(row.x))
            model.explain_one(row.x)
            rng.choice([model.learn_one, model.unlearn_one])(*row)
    with contextlib.suppress(nb.RecordError, nb.MergeError):
        model.predict_proba_many(table_of([row.x for row in rows]))
        model += model
    model.top_features()
    for name in model.families:
        model.table(name)
    model.to_bytes()
    return True


def resume(folder):
    paths = {"out": folder / "out.jsonl", "state": folder / "state"}
    return nb.run(folder / "in.jsonl", "y", id="id", max_age=50, **paths)


@functools.cache
def halfway():
    folder, stream = Path("halfway"), with_late_labels(events(40), 5)
    folder.mkdir()
    write(folder / "in.jsonl", stream[:40])
    resume(folder)
    write(folder / "in.jsonl", stream)
    return folder


def fuzz_state(rng):
    folder = shutil.copytree(halfway(), Path("trial"), dirs_exist_ok=True)
    file = folder / "state" / files.CHECKPOINT
    if rng.random() < 0.2:
        file.write_bytes(spoil_bytes(rng, file.read_bytes()))
    else:
        table = files.read_table(file)
        metadata = table.schema.metadata
        state = json.loads(metadata[state_folder._STATE_KEY])
        fields = [field for part in state.values() for field in part.values()]
        parts = [part for part in (*state.values(), *fields) if part and isinstance(part, dict)]
        spoil_json(rng, rng.choice([state, state, state["source"]["bookmark"], *parts]))
        metadata[state_folder._STATE_KEY] = json.dumps(state).encode()
        metadata[state_folder._CHECKSUM_KEY] = state_folder._checksum(metadata)
        file.write_bytes(files.table_to_bytes(table.replace_schema_metadata(metadata)))
    with contextlib.suppress(nb.StateError, nb.SnapshotError, SourceError):
        assert_sound(resume(folder).model.predict_proba_one({"x": 1.0}))
        return True
    return False


def fuzz_tokenizer(rng):
    def piece():
        point = rng.randrange(rng.choice([0x80, 0x80, 0x800, 0x3400, 0x10000, 0x110000]))
        character = rng.choice([chr(point), chr(point), rng.choice("aß \0\u0301\ufdfa\ud800茶ǆ")])
        return character * rng.choice([1, 1, 1, 2, 43, 127, 129, 1000])

    one, other = ("".join(piece() for _ in range(rng.randrange(8))) for _ in range(2))
    split = Tokenizer((1, 1), ()).tokens
    tokens = split(f"{one} {other}")
    assert tokens == split(one) + split(other)
    assert all(0 < len(token.encode()) < 128 + 14 and " " not in token for token in tokens)
    from_text, from_tokens = (nb.NaiveBayes({"x": nb.Text(ngrams=3)}) for _ in range(2))
    from_text.learn_one({"x": f"{one} {other}"}, "a")
    from_tokens.learn_one({"x": tokens}, "a")
    assert from_text.families == from_tokens.families
    assert not tokens or from_text.table("x") == from_tokens.table("x")
    # Arrow does not promise that a string is UTF-8.
    raw = spoil_bytes(rng, one.encode(errors="surrogatepass") + b" ")
    with contextlib.suppress(nb.RecordError):
        from_text.learn_many(pa.table({"x": pa.array([raw]).view(pa.string())}), ["b"])
    assert_sound(nb.from_bytes(from_text.to_bytes()).predict_proba_one({"x": one}))
    return bool(tokens)


TARGETS = {
    "bytes": fuzz_bytes,
    "forgeries": fuzz_forgeries,
    "state": fuzz_state,
    "tokenizer": fuzz_tokenizer,
}


def main(target, rounds, first_seed=0):
    if "ASAN_OPTIONS" not in os.environ:  # AddressSanitizer maps terabytes for itself
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    logging.disable()
    warnings.simplefilter("ignore", RuntimeWarning)
    accepted = failed = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for seed in range(int(first_seed), int(first_seed) + int(rounds)):
            print(seed, flush=True)  # a crash leaves no other trace of it
            faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
            try:
                accepted += TARGETS[target](random.Random(seed))
            except Exception:
                failed += 1
                print(f"seed {seed}: {traceback.format_exc(-3)}", file=sys.stderr)
    print(f"accepted {accepted}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
