"""The `init` and `schema` commands."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from backfold.errors import InputError


def init(
    data: Annotated[str, typer.Argument(help="A file, folder, glob or URL.")],
    out: Annotated[Path, typer.Option(help="The study file to write. It is never overwritten.")] = Path(
        "study.yaml"
    ),
    time: Annotated[str | None, typer.Option(help="The time column, or DATE,HOUR.")] = None,
    target: Annotated[
        str | None, typer.Option(help="The column to predict, or to make --label from.")
    ] = None,
    horizon: Annotated[
        str | None, typer.Option(help="How far a label looks ahead: 5 (steps), 5D or 0.")
    ] = None,
    label_end: Annotated[
        str | None, typer.Option(help="The column that says when each label is known.")
    ] = None,
    entity: Annotated[
        str | None, typer.Option(help="The column that says whose a row is, or several: STORE,ITEM.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="forward_return, forward_value, direction, event or triple_barrier.")
    ] = None,
    read: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A key of data.read. May be repeated.")
    ] = None,
) -> None:
    """Write a first study for a table, and say why it chose that scheme and embargo."""
    from backfold.scaffold.starter import write_starter

    path, reasons = write_starter(
        data,
        out,
        time=time,
        target=target,
        horizon=horizon,
        label_end=label_end,
        entity=entity,
        label=label,
        read=dict(map(_key_and_value, read or [])),
        ask=typer.prompt if sys.stdin.isatty() else None,
    )
    for reason in reasons:
        typer.echo(f"- {reason}")
    typer.echo(f"Wrote {path}. Next: backfold run {shlex.quote(path.as_posix())} --out results")


def schema() -> None:
    """Print the JSON Schema of study files, for editors."""
    from backfold.study.spec import StudySpec

    typer.echo(json.dumps(StudySpec.model_json_schema(), indent=2))


def _key_and_value(pair: str) -> tuple[str, Any]:
    """Lists and mappings are written as in YAML; anything else is taken as it stands."""
    from backfold.study.yaml_parsing import parse_yaml

    key, equals, value = pair.partition("=")
    if not equals:
        raise InputError("--read takes KEY=VALUE, such as --read decimal=,")
    try:
        return key, parse_yaml(value, f"--read {key}") if value.startswith(("[", "{")) else value
    except InputError as error:
        raise InputError(f'{error} Write a list as ["a", "b"].') from None
