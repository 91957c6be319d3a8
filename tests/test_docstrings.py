"""Every public class, function and method lists its parameters and has an example that runs."""

import ast
import enum
import importlib
import inspect
import re
from pathlib import Path

import pytest

from stream_nb.metrics import Report
from stream_nb.models.display import ModelReport
from stream_nb.models.internals import Internals
from stream_nb.models.reading_methods import ReadingMethods
from stream_nb.sources import Rows
from stream_nb.streams.summary import Summary
from tests.support.examples import public_names, run_example

MODULES = ["stream_nb", "stream_nb.sources", "stream_nb.plot", "stream_nb.sklearn"]
# Their examples need a cluster's library, so they run in tests/shards.
CLUSTER_MODULES = {"stream_nb.dask": "dask", "stream_nb.spark": "pyspark"}
# What the public functions return. Nobody constructs these, so they list no parameters.
REPORTS = [Report, ModelReport, Summary]


INTERNAL = {
    *vars(Internals),
    *vars(ReadingMethods),
    "edited",
    "engine",
    "excerpt",
    "excerpts",
    "explanation",
    "fill",
    "lineage_as_base",
    "make_block",
    "read_record",
    "to_settings",
}


def methods(owner):
    """The `INTERNAL`, and those of the classes in `sources`, serve the package's other folders."""
    if not inspect.isclass(owner) or owner.__module__.startswith("stream_nb.sources"):
        return []
    members = [
        member.fget if isinstance(member, property) else member
        for name, member in inspect.getmembers_static(owner)
        if not name.startswith("_") and name not in INTERNAL
    ]
    return [m for m in members if callable(m) and "stream_nb." in getattr(m, "__module__", "")]


NAMES = [thing for module in MODULES for thing in public_names(importlib.import_module(module))]
METHODS = [*(m for thing in NAMES for m in methods(thing)), *(r.to_dict for r in REPORTS)]
PUBLIC = list(dict.fromkeys([*NAMES, *REPORTS, *METHODS]))
COMPILED = [thing for thing in PUBLIC if not (inspect.isclass(thing) or inspect.isfunction(thing))]


def for_each(things):
    return pytest.mark.parametrize("thing", list(things), ids=lambda thing: thing.__qualname__)


def is_called_by_users(thing):
    is_given = inspect.isclass(thing) and issubclass(thing, Exception | enum.Enum)
    return not is_given and thing not in [*REPORTS, Rows]


def assert_lists_its_parameters(thing):
    section = re.search(r"^Parameters\n-+\n(.*?)\n\n", inspect.getdoc(thing), re.M | re.S)
    headings = re.findall(r"^\S.*", section[1], re.M) if section else []
    listed = re.findall(r"\w+", " ".join(headings))
    assert sorted(listed) == sorted(inspect.signature(thing).parameters.keys() - {"self"})


@for_each(filter(is_called_by_users, PUBLIC))
def test_the_parameters_are_listed(thing):
    assert_lists_its_parameters(thing)


@pytest.mark.parametrize(("module", "library"), CLUSTER_MODULES.items())
def test_the_parameters_of_the_cluster_functions_are_listed(module, library):
    pytest.importorskip(library)
    for function in public_names(importlib.import_module(module)):
        assert_lists_its_parameters(function)


@pytest.mark.slow
@for_each(PUBLIC)
def test_the_example_runs(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(thing)


@for_each(COMPILED)
def test_the_stub_has_the_same_docstring(thing):
    """An editor reads the stub, and `help` reads the compiled module."""
    binary = Path(inspect.getmodule(thing).__file__)
    node = ast.parse(binary.with_name(binary.name.partition(".")[0] + ".pyi").read_text())
    for name in thing.__qualname__.split("."):
        (node,) = [child for child in node.body if getattr(child, "name", None) == name]
    assert ast.get_docstring(node) == inspect.getdoc(thing)
