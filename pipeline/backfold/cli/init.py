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
        str | None, typer.Option(help="The column to predict, or `all` if each column is a series.")
    ] = None,
    horizon: Annotated[
        str | None,
        typer.Option(help="How far ahead: 5 (time steps) or 5D. 0 estimates the target from its own row."),
    ] = None,
    label_end: Annotated[
        str | None, typer.Option(help="The column that says when each label is known.")
    ] = None,
    entity: Annotated[
        str | None, typer.Option(help="The column that says whose a row is, or several: STORE,ITEM.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            help="forward_value forecasts the target's later value, and `given` says that the target already "
            "holds the future. Also forward_return, direction, event and triple_barrier."
        ),
    ] = None,
    known: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="The columns known in advance: PROMO,HOLIDAY or `none`."),
    ] = None,
    price: Annotated[
        bool, typer.Option("--price", help="The target is a price: predict its return, and trade it.")
    ] = False,
    cost_bps: Annotated[
        float | None, typer.Option(help="With --price, what a trade costs. 1 is 0.01% of the amount traded.")
    ] = None,
    rebalance: Annotated[
        str | None, typer.Option(help="With --price, how often to trade: 1W or 1mo. Default: at every step.")
    ] = None,
    read: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A key of data.read. May be repeated.")
    ] = None,
) -> None:
    """Write a first study for a table. On a terminal, it asks what the options leave open."""
    from backfold.scaffold.request import Request
    from backfold.scaffold.starter import write_starter

    request = Request(
        data,
        out,
        read=dict(map(_key_and_value, read or [])),
        time=time,
        entity=entity,
        target=target,
        horizon=horizon,
        label_end=label_end,
        label=label,
        price=price,
        cost_bps=cost_bps,
        rebalance=rebalance,
        known=tuple(known) if known else None,
    )
    asks = sys.stdin.isatty()
    reasons = write_starter(request, typer.prompt if asks else None)
    typer.echo("\n" * asks + "\n".join(f"- {reason}" for reason in reasons))
    typer.echo(f"Wrote {out}. Next: backfold run {shlex.quote(out.as_posix())} --out results")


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
