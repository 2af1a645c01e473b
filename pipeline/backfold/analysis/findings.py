"""What the leak audit can find."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    kind: str
    """Such as gives_target, counter, clock, ties, duplicates, long_labels or looks_ahead."""
    severity: Literal["leak", "warning", "note"]
    """A leak makes the verdict `leak_suspected`."""
    text: str
    """The cause and the fix, in plain words."""
    features: tuple[str, ...] = ()
