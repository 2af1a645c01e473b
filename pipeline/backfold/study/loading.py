"""Reads a study file."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from backfold.errors import InputError
from backfold.study.spec import StudySpec


def load_study(path: str | Path) -> StudySpec:
    return check_study(*read_study(path))


def read_study(path: str | Path) -> tuple[Path, dict[str, Any]]:
    """The file's absolute path, and its keys, which have yet to be validated."""
    file = Path(path).expanduser().absolute()
    try:
        given = YAML(typ="safe", pure=True).load(file.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except (YAMLError, ValueError) as error:
        # The parser's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or error).split(" with value")[0].splitlines()[0]
        raise InputError(f"{file.name}{line} is not valid YAML: {problem}.") from None
    if not isinstance(given, dict):
        raise InputError(f"{file.name} is not a study: it needs the keys `data` and `models`.")
    if "folder" in given:
        raise InputError(f"{file.name}: unknown key 'folder'. Paths are relative to the study file.")
    return file, given


def check_study(file: Path, given: dict[str, Any]) -> StudySpec:
    try:
        return StudySpec.checked({"name": file.stem, **given, "folder": file.parent})
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None


def with_cluster(study: StudySpec, workers: int | None, scheduler: str | None) -> StudySpec:
    """The study on the workers or the scheduler that the caller names, if any."""
    moved = study.cluster.moved(workers, scheduler)
    return study if moved is study.cluster else study.model_copy(update={"cluster": moved})
