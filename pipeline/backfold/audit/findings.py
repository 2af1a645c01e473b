"""What the leak audit can find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Finding:
    kind: str
    """Such as gives_target, counter or long_labels. docs/audit.md lists them all."""
    severity: Literal["leak", "warning", "note"]
    """A leak makes the verdict `leak_suspected`."""
    text: str
    """The cause and the fix."""
    features: tuple[str, ...] = ()


def feature_leak(kind: str, name: str, cause: str, fix: str) -> Finding:
    text = f"{name!r} {cause}. {fix}. If it is truly known at its row's time, list it in `data.cleared`."
    return Finding(kind, "leak", text, (name,))


def joined(names: Sequence[Any], most: int = 4) -> str:
    """Words for a sentence: a, b and c."""
    shown = [str(name) for name in names[:most]] + [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def listed(names: Sequence[str]) -> str:
    """Names for a sentence: 'a', 'b' and 'c'."""
    return joined([repr(name) for name in names], 8)
