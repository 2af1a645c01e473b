"""What a seed decides: the set-up, the study, and who is killed when."""

import random
from signal import SIGINT, SIGKILL, SIGTERM, Signals
from typing import NamedTuple


class Moment(NamedTuple):
    """The `number`-th such event in that step of the run."""

    step: str
    event: str = "begin"
    """`fit`, the `fork` of a process, or the move of a file: `store`, `publish`, or the `summary` itself."""
    number: int = 1


class Kill(NamedTuple):
    victims: tuple[str, ...]
    moment: Moment
    signal: Signals = SIGKILL

    def __str__(self):
        return f"{self.signal.name} to {' and '.join(self.victims)} at {' '.join(map(str, self.moment))}"


class Case(NamedTuple):
    cluster: str
    prefect: str | None
    study: str
    kills: list[Kill]
    restarts_at_once: bool
    """Otherwise a scheduler or server stays down until the command has ended."""
    replaces_a_run: bool


# The cluster, Prefect's server, and the victims of one kill. The seeds take these in turn.
# A local cluster's scheduler lives in its host. On a remote worker, the host keeps the sandboxes.
_TARGETS = [
    ("remote", None, "driver"),
    ("local", None, "worker"),
    ("remote", None, "worker"),
    ("local", None, "host"),
    ("local", "server", "server"),
    ("remote", None, "scheduler"),
    ("sandboxed", None, "sandbox"),
    ("local", None, "driver"),
    ("local", "server", "host"),
    ("local", None, "driver"),
    ("local", "embedded", "embedded server"),
    ("remote", None, "sandbox"),
    ("local", None, "driver+host"),
    ("local", "server", "driver"),
    ("local", None, "worker"),
    ("remote", "server", "scheduler"),
    ("sandboxed", None, "driver"),
    ("remote", None, "host"),
    ("local", None, "worker+fork server"),
    ("local", "embedded", "driver"),
    ("local", None, "host"),
    ("local", "server", "worker"),
    ("local", None, "driver"),
    ("sandboxed", None, "worker+sandbox"),
    ("local", None, "driver+worker"),
]
STUDIES = ("grid", "race", "trading")


def case_of(seed):
    draw = random.Random(seed)
    cluster, prefect, target = _TARGETS[seed % len(_TARGETS)]
    victims = tuple(target.split("+"))
    # The seeds with the same victims begin with a SIGKILL in the sweep, and share out the other moments.
    in_sweep, *later = _moments(cluster, victims, draw)
    moments = [in_sweep, *random.Random(target).sample(later, len(later))]
    turn = sum(_TARGETS[earlier % len(_TARGETS)][2] == target for earlier in range(seed))
    moment = moments[turn % len(moments)]
    others = [SIGTERM, SIGINT] if victims == ("driver",) else [SIGTERM]
    kills = [Kill(victims, moment, draw.choice(others) if turn and draw.random() < 0.3 else SIGKILL)]
    # Never two in one step: a fit whose process dies twice is rightly taken for the cause.
    if moment.step in ("assemble", "checks", "reduce", "report") and draw.random() < 0.4:
        first = "worker" if cluster == "local" else draw.choice(["worker", "sandbox"])
        kills.insert(0, Kill((first,), Moment("fit", "fit", draw.randint(1, 12))))
    return Case(cluster, prefect, draw.choice(STUDIES), kills, draw.random() < 0.5, draw.random() < 0.5)


def _moments(cluster, victims, draw):
    """Those at which all the victims are alive. Every study has at least so many of each event."""
    fits = [Moment("fit", "fit", draw.randint(1, 16)), Moment("checks", "fit", draw.randint(1, 5))]
    moments = [*fits, Moment("assemble"), Moment("reduce")]
    if "sandbox" in victims or (cluster == "remote" and "host" in victims):
        return [*moments, *fits, Moment("fit", "fork")]
    start = Moment("cluster") if cluster == "remote" else Moment("cluster", "fork")
    moments += [start, Moment("fit", "store"), Moment("report")]
    if victims == ("driver",):
        moments += [Moment("load"), Moment("plan"), Moment("store", "store", 2)]
        moments += [Moment("report", "publish", number) for number in (1, draw.randint(2, 12))]
        return [*moments, Moment("report", "summary"), Moment("report", "store")]
    if victims in (("server",), ("embedded server",)):
        moments += [Moment("plan"), Moment("report", "summary")]
    return [*moments, *fits, Moment("fit")]
