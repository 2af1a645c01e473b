"""What the user has told `init`, and the command that says the same."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

GIVEN = "given"
"""As `label`: the target already holds each row's later outcome."""
ALL, NONE = "all", "none"


@dataclass(frozen=True)
class Request:
    """The options of the command. None is a question that has no answer yet."""

    data: str
    out: Path = Path("study.yaml")
    read: Mapping[str, Any] = field(default_factory=dict)
    time: str | None = None
    entity: str | None = None
    target: str | None = None
    horizon: Any = None
    label_end: str | None = None
    label: str | None = None
    price: bool = False
    known: tuple[str, ...] | None = None
    cost_bps: float | None = None
    rebalance: str | None = None

    def command(self) -> str:
        words = ["backfold", "init", self.data]
        for key, value in self.read.items():
            words += ["--read", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
        for key in ("time", "entity", "target", "horizon", "label_end", "label", "cost_bps", "rebalance"):
            if (value := getattr(self, key)) is not None:
                words += [f"--{key.replace('_', '-')}", str(value)]
        words += ["--price"] * self.price
        if self.known is not None:
            apart = any("," in name for name in self.known)
            for names in self.known if apart else [",".join(self.known) or NONE]:
                words += ["--known", names]
        if self.out != Request.out:
            words += ["--out", self.out.as_posix()]
        return shlex.join(words)


def choices(readings: Iterable[tuple[str, Request]]) -> str:
    """Each reading, with its command on a line of its own."""
    return "".join(f"\n\n{meaning}:\n  {request.command()}" for meaning, request in readings)
