"""One field breaks at a random place after 5,000 events or more, and counts as found if 1,000
events later it has an alarm and no other field has. A constant is the value of a random event, and
only numbers are rescaled. Adult is shuffled, and the flights are in time order. The cost is that of
`run --out --state` on 2,000,000 flights, beside the same with watching and versions patched out.
"""

import logging
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from adaptive_data import FLIGHT_TIMES, whole
from harness import Result, best_of_turns, compare, main
from run_speed import whole_process
from run_wabbit import write_sources

import stream_nb as nb

WITHIN = 1000
UNWATCHED = """
from stream_nb.alarms.watch import Watch
from stream_nb.streams import versions
Watch.see_batches = Watch.see_outcomes = lambda *_: None
versions.NARROWEST_GAP = versions.USUAL_GAP = 1 << 40
"""
COMMAND = """
from stream_nb.cli import main
from stream_nb.cli.startup import quick_imports
with quick_imports():
    import stream_nb.streams.running
{patch}
main()
"""


def broken(events: pa.Table, field: str, fault: str, constant: pa.Scalar) -> pa.Table:
    column, place = events[field], events.column_names.index(field)
    if fault == "renamed":
        return events.rename_columns({field: f"{field}_2"})
    if fault == "rescaled by 1.5":
        return events.set_column(place, field, pc.multiply(column.cast(pa.float64()), 1.5))
    value = {"zeroed": pa.scalar(0), "nulled": pa.scalar(None), "made constant": constant}[fault]
    return events.set_column(place, field, pa.repeat(value.cast(column.type), len(events)))


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def alarms_after(*tables: pa.Table) -> list[dict]:
    with nb.Stream() as stream:
        for table in tables:
            stream.learn_many(table.drop_columns("label"), table["label"])
        return stream.summary().alarms


def active(alarms: list[dict], kind: str) -> set:
    return {alarm["feature"] for alarm in alarms if alarm["active"] and alarm["kind"] == kind}


def detection(name: str, table: pa.Table, tries: int, rng: np.random.Generator) -> list[Result]:
    found, missed = Counter(), Counter()
    for field in table.drop_columns("label").schema:
        for fault in "zeroed", "rescaled by 1.5", "nulled", "renamed", "made constant":
            if fault == "rescaled by 1.5" and not is_number(field.type):
                continue
            for start in rng.integers(5000, 40_000, tries):
                constant = table[field.name].drop_null()[rng.integers(start // 2)]
                after = broken(table.slice(start, WITHIN), field.name, fault, constant)
                is_found = active(alarms_after(table[:start], after), "feature") == {field.name}
                (found if is_found else missed)[f"`{field.name}` {fault}"] += 1
    cases = found.total() + missed.total()
    misses = ", ".join(f"{case} ({count})" for case, count in missed.most_common(5)) or "none"
    share = f"{found.total() / cases:.1%} of {cases:,}; the commonest misses: {misses}"
    lost = 0
    for label in table["label"].unique():
        for start in rng.integers(5000, 40_000, 4 * tries):
            rest = table.slice(start).filter(pc.field("label") != label)
            lost += bool(active(alarms_after(table[:start], rest[:WITHIN]), "labels"))
    return [
        Result(f"{name}: a broken field is found", share),
        Result(f"{name}: a lost class is found within 1,000 labels", f"{lost} of {8 * tries}"),
    ]


def raised(work: str, table: pa.Table) -> Result:
    kinds = Counter(alarm["kind"] for alarm in alarms_after(table))
    return Result(work, ", ".join(f"{n} of kind {kind}" for kind, n in kinds.items()) or "no alarm")


def timed(source: Path, patch: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = "--label", "label", "--out", folder / "out.jsonl", "--state", folder / "state"
        return whole_process(folder, "-c", COMMAND.format(patch=patch), "run", source, *flags)[0]


def cost(rows: int, rounds: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        source = write_sources(Path(folder), rows)[0]
        ours, bare = best_of_turns(
            partial(timed, source, ""), partial(timed, source, UNWATCHED), rounds=rounds
        )
    return compare("`run`", ours, "itself, with neither", bare, table="cost")


def measure(quick: bool) -> list[Result]:
    logging.getLogger("stream_nb").setLevel(logging.ERROR)
    tries, many, rng = *((1, 50_000) if quick else (5, 1_000_000)), np.random.default_rng(0)
    adult, flights = whole("adult"), whole("flights").drop_columns(FLIGHT_TIMES)
    return [
        *detection("adult", adult.take(rng.permutation(len(adult))), tries, rng),
        *detection("flights", flights, tries, rng),
        raised(
            f"{many:,} shuffled records of adult", adult.take(rng.integers(len(adult), size=many))
        ),
        raised(f"{many:,} shuffled flights", flights.take(rng.integers(len(flights), size=many))),
        raised("all the flights, in time order", flights),
        cost(*((20_000, 1) if quick else (2_000_000, 7))),
    ]


if __name__ == "__main__":
    main(measure)
