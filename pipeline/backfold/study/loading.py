"""Reads a study file."""

from pathlib import Path
from typing import Any

from backfold.errors import InputError
from backfold.study.spec import StudySpec
from backfold.study.yaml_parsing import MOST_BYTES, parse_yaml


def load_study(path: str | Path) -> StudySpec:
    return check_study(*read_study(path))


def read_study(path: str | Path) -> tuple[Path, dict[str, Any]]:
    """The file's absolute path, and its keys, which have yet to be validated."""
    file = Path(path).expanduser().absolute()
    try:
        with file.open("rb") as source:
            text = source.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
    given = parse_yaml(text, file.name)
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
