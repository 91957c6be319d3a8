"""Imports run one way, as the table in docs/developing.md has it."""

import re
from pathlib import Path

import stream_nb
from tests.conftest import ROOT

PACKAGE = Path(stream_nb.__file__).parent


def depths():
    page = (ROOT / "docs" / "developing.md").read_text()
    rows = page.partition("| folder | job |")[2].partition("\n\n")[0].splitlines()[2:]
    return {
        folder: depth
        for depth, row in enumerate(rows)
        for folder in re.findall(r"`(\w+)`", row.split("|")[1])
    }


def test_no_folder_imports_from_one_above_it():
    depth = depths()
    assert set(depth) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    upward = []
    for folder in depth:
        for path in (PACKAGE / folder).rglob("*"):
            text = path.read_text() if path.suffix in (".py", ".pyx", ".pxd", ".pxi") else ""
            for name in re.findall(
                r"^ *(?:from|c?import) stream_nb(?:\.| import )?(\w*)", text, re.M
            ):
                # The package itself offers everything, so only the top folder may go through it.
                if depth.get(name, len(depth) if name else 0) < depth[folder]:
                    upward.append((str(path.relative_to(PACKAGE)), name))
    assert not upward
