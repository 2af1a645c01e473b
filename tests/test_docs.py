"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest

import backfold

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted((ROOT / "pipeline").rglob("*.py"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


# The examples of scheduling need a Prefect server; the flows' tests make the same calls on one.
WITH_EXAMPLES = [page for page in PAGES if blocks(page, "python") and page.name != "scheduling.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize(
    "file", [file for file in SOURCES if ">>> " in file.read_text()], ids=lambda file: file.stem
)
def test_docstring_examples_run(file):
    """They start with no names, as they do for a reader who copies one."""
    module = importlib.import_module(".".join(file.relative_to(ROOT / "pipeline").with_suffix("").parts))
    assert doctest.testmod(module, globs={}).failed == 0


def test_whole_study_files_are_valid(tmp_path):
    studies = [
        block for page in PAGES for block in blocks(page, "yaml") if "\nmodels:" in block and "data:" in block
    ]
    assert studies
    for text in studies:
        (tmp_path / "study.yaml").write_text(text)
        assert backfold.Study(tmp_path / "study.yaml").spec.models


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Its headings, as GitHub names them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert broken == []


def test_the_reference_lists_every_public_name_once():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs/reference/index.rst").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(backfold.__all__)


def test_every_public_name_has_an_example():
    assert [name for name in backfold.__all__ if ">>> " not in getattr(backfold, name).__doc__] == []


def test_the_picture_shows_todays_splits():
    drawn = runpy.run_path(str(ROOT / "docs/splits.py"))["draw"]()
    assert (ROOT / "docs/splits.svg").read_text().strip() == drawn
