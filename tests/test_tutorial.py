"""The tutorial's commands and edits work in order, and print what it quotes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"


def run(commands, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", commands],
        cwd=folder,
        env=os.environ | {"PATH": path, "PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def edit(diff, folder):
    header, *lines = diff.splitlines(keepends=True)
    file = folder / header.removeprefix("---").strip()
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def assert_quoted(quote, output):
    """Lines may wrap anywhere, and three dots stand for what is left out."""
    rest = " ".join(output.split())
    for part in re.split(r"(?<!\.)\.{3}(?!\.)", quote):
        part = " ".join(part.split())
        assert part in rest, output
        rest = rest[rest.index(part) + len(part) :]


@pytest.mark.slow
def test_following_the_tutorial_prints_what_it_quotes(tmp_path):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert {language for language, _ in blocks} == {"sh", "diff", "text"}
    output = ""
    for language, block in blocks:
        if language == "sh":
            output = run(block, tmp_path)
        elif language == "diff":
            edit(block, tmp_path)
        else:
            assert_quoted(block, output)
