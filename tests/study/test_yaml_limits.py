import pytest
from typer.testing import CliRunner

from backfold.cli import app
from backfold.errors import InputError
from backfold.study.loading import read_study


def chain(first, link, count):
    lines = [f"a{number + 1}: &a{number + 1} {link.replace('@', f'*a{number}')}" for number in range(count)]
    return "\n".join([f"a0: &a0 {first}", *lines])


REFUSED = {
    "cyclic list": ("name: a\nmodels: &a [*a]", "line 2 that contains its own alias"),
    "cyclic merge": ("models: &a {<<: *a}", "its own alias"),
    "deep": ("models:\n" + "- " * 3000 + "1", "levels deep"),
    "deep brackets": ("models: " + "[" * 60 + "]" * 60, "levels deep"),
    "deep by aliases": (chain("[]", "[@]", 200), "levels deep"),
    "nested aliases": (chain("[1]", "[@, @, @, @, @, @, @, @, @]", 12), "aliases are expanded"),
    "nested merges": (chain("{x: 1}", "{<<: [@, @, @, @, @, @]}", 20), "aliases are expanded"),
    "repeated text": (chain("x" * 5000, "[@, @, @, @, @, @, @, @, @]", 4), "aliases are expanded"),
    "huge": ("1,2,3\n" * 200_000, "larger than 1 MiB"),
    "wrong tag": ("seed: !!bool hunter2", "does not suit its tag"),
    "list as a key": ("? [[1]]\n: 1", "not valid YAML"),
    "unknown version": ("%YAML 1.7\n---\na: 1", "not valid YAML"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_yaml_that_would_never_be_read_to_its_end_is_refused(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=f"^study.yaml.*{message}"):
        read_study(tmp_path / "study.yaml")


def test_anchors_and_merges_work(tmp_path):
    (tmp_path / "study.yaml").write_text("a: &a {x: 1, y: &y [2, 3]}\nb: {<<: *a, x: 4}\nc: [*y, *y]")
    assert read_study(tmp_path / "study.yaml")[1] == {
        "a": {"x": 1, "y": [2, 3]},
        "b": {"x": 4, "y": [2, 3]},
        "c": [[2, 3], [2, 3]],
    }


def test_the_read_option_has_the_same_limits():
    with pytest.raises(InputError, match=r"--read missing .* its own alias"):
        CliRunner().invoke(app, ["init", "a.csv", "--read", "missing=[&a [*a]]"], catch_exceptions=False)
