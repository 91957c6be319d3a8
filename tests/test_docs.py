"""The manual's examples run and print what they say, and its links lead somewhere."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_nb as nb
from tests.support.examples import OPTIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = (".py", ".pyx", ".pxd", ".pxi", ".pyi", ".html", ".js")
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?^```(python|console)\n(.*?)^```", re.M | re.S)


def examples(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for excuse, language, code in found if not excuse]


def run_python(code, namespace, page):
    if not code.startswith(">>>"):
        exec(compile(code, page.name, "exec"), namespace)
        return
    example = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
    example.globs = namespace
    assert not doctest.DocTestRunner(optionflags=OPTIONS).run(example, clear_globs=False).failed


def run_commands(transcript):
    for step in re.split(r"^\$ ", transcript.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, expected = step.partition("\n")
        program, *arguments = shlex.split(command)
        assert program == "stream-nb"
        done = subprocess.run(
            [sys.executable, "-m", "stream_nb", *arguments],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONPATH": str(Path(nb.__file__).parent.parent)},
        )
        assert done.returncode == 0, done.stderr
        if expected:
            assert doctest.OutputChecker().check_output(expected, done.stdout, OPTIONS), done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for language, code in examples(page):
        if language == "python":
            run_python(code, namespace, page)
        else:
            run_commands(code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    if page.name == "benchmarks.md":  # It is written anew, with the sections that its script lists.
        script = (ROOT / "benchmarks" / "run_all.py").read_text(encoding="utf-8")
        headings = re.findall(r': "(.*)",', script.partition("SECTIONS = {")[2].partition("}")[0])
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


def test_the_pages_that_the_code_names_exist():
    code = [path for path in Path(nb.__file__).parent.rglob("*") if path.suffix in SOURCES]
    text = "".join(path.read_text(encoding="utf-8") for path in code)
    named = set(re.findall(r"docs/([\w-]+\.md)", text))
    assert named and named <= {page.name for page in PAGES}


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in nb.__all__ if f"`{name}" not in reference] == []
