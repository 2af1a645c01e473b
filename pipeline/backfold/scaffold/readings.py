"""The jobs that a request can mean. Where there are several, it is refused with the command for each."""

from collections.abc import Iterator
from dataclasses import replace

from backfold.errors import InputError
from backfold.scaffold.columns import FUTURE_NAME, Columns
from backfold.scaffold.prompting import quoted_names
from backfold.scaffold.request import ALL, GIVEN, Request, choices
from backfold.study.spans import Span

_MOST_TARGETS = 6
_MOST_REPEATS = 0.25

Reading = tuple[str, Request]


def only_target(columns: Columns) -> str | None:
    return columns.targets[0] if len(columns.targets) == 1 else columns.close


def is_stacked(request: Request, columns: Columns) -> bool:
    """Whether every column is to be a series of one panel."""
    return request.target == ALL and ALL not in columns.profile.frame


def is_same_row(request: Request) -> bool:
    """Whether the label is the target column as it stands."""
    return bool(request.label == GIVEN or request.label_end) or request.horizon == Span(0)


def has_series(columns: Columns) -> bool:
    """Whether the rows are steps of series, and not separate events that share their times."""
    return columns.profile.repeats <= _MOST_REPEATS * len(columns.profile.frame)


def may_be_given(request: Request, columns: Columns) -> bool:
    """Whether the target could already hold the future."""
    assert request.target
    if request.price or is_stacked(request, columns) or request.target == columns.close:
        return False
    if request.target == only_target(columns):
        return bool(FUTURE_NAME.search(request.target))
    return not columns.bounds(request.target)


def may_be_price(request: Request, columns: Columns) -> bool:
    assert request.target
    return all(map(columns.positive, columns.usable if is_stacked(request, columns) else [request.target]))


def settled(request: Request, columns: Columns) -> Request:
    """The request, if it has one reading."""
    request = replace(request, target=request.target or only_target(columns))
    if not (questions := list(_open_questions(request, columns))):
        return request
    notes = []
    if request.horizon is None and not request.label_end:
        request = replace(request, horizon=Span(1))
        notes.append(
            f"--horizon 1 stands for one {columns.profile.frequency.unit} ahead. Put in your own: a number, "
            "a duration such as 2W, or 0 to estimate the target from the other columns of its own row. "
            "If a column says when each outcome became known, give --label-end COLUMN in its place."
        )
    if request.target:
        readings = list(_readings(request, columns, every=True))
        if request.known is None and (others := may_be_known(request, columns)):
            notes.append(f"--known takes any of {quoted_names(others)}, with commas between them.")
    else:
        targets = _likely_targets(request, columns)
        asked = (replace(request, target=name) for name in targets[:_MOST_TARGETS])
        readings = [reading for one in asked for reading in _readings(one, columns, every=False)]
        notes.append(
            f"--target takes any of {quoted_names(columns.targets)}"
            f"{', or all for a panel of them' * columns.wide}. "
            "--known takes the columns that you know in advance, such as a holiday or a promotion. "
            "With --target and --horizon alone, init shows every reading of that column."
        )
    if not has_series(columns):
        notes.append(
            "Many rows share a time, so each is taken as a separate event. To forecast series, "
            "name the columns that tell them apart with --entity."
        )
    raise InputError(
        f"The file does not tell {'; nor '.join(questions)}. Run the command that says what you mean."
        + choices(readings)
        + "".join(f"\n\n{note}" for note in notes)
    )


def _open_questions(request: Request, columns: Columns) -> Iterator[str]:
    if not request.target:
        yield "which column to predict"
    if request.horizon is None and not request.label_end:
        yield "how far ahead to predict"
    if not request.target:
        return
    if not (is_same_row(request) or request.label or request.price):
        if may_be_given(request, columns):
            yield f"whether {request.target!r} already holds the future"
        elif is_stacked(request, columns) or request.target != only_target(columns):
            if not may_be_price(request, columns):
                return
            yield f"whether {_subject(request, columns)} is a price to trade"
    if request.known is None and _needs_known(request, columns):
        yield "which other columns are known in advance"


def _needs_known(request: Request, columns: Columns) -> bool:
    assert request.target
    if is_same_row(request):
        return request.horizon == Span(0) and bool(columns.others(request.target))
    if request.price or request.label not in (None, "forward_value") or is_stacked(request, columns):
        return False
    return request.target != columns.close and bool(columns.plans(request.target))


def may_be_known(request: Request, columns: Columns) -> list[str]:
    assert request.target
    if is_stacked(request, columns) or request.target == columns.close:
        return []
    others = [
        name for name in columns.others(request.target) if name not in columns.made_from(request.target)
    ]
    return others if is_same_row(request) else columns.varying(others)


def _likely_targets(request: Request, columns: Columns) -> list[str]:
    """Named like a label, then numbers, from the last column back."""
    frame = columns.profile.frame
    ranked = columns.targets[::-1]
    ranked.sort(key=lambda name: (name not in columns.labels, frame[name].dtype.kind not in "iufb"))
    prices = columns.wide and sum(map(columns.wanders, ranked)) >= 0.7 * len(ranked)
    return [ALL] * (prices and ALL not in frame and not is_same_row(request)) + ranked


def _subject(request: Request, columns: Columns) -> str:
    return "each column" if is_stacked(request, columns) else repr(request.target)


def _readings(request: Request, columns: Columns, every: bool) -> Iterator[Reading]:
    """Without `every`, only the likelier ones."""
    assert request.target
    target, subject, stacked = request.target, _subject(request, columns), is_stacked(request, columns)
    if request.horizon == Span(0):
        yield from _estimates(request, columns, every)
        return
    span = request.horizon and columns.profile.frequency.describe(request.horizon)
    outcome = (
        f"If {subject} already holds each row's outcome, which is known only {span or 'some time'} later"
    )
    if is_same_row(request):
        yield outcome, request
        return
    given = []
    if not request.label and may_be_given(request, columns) and columns.others(target):
        likely = target in columns.labels or columns.profile.frame[target].nunique() == 2
        given = [(outcome, replace(request, label=GIVEN))] * (every or likely or not has_series(columns))
    # Rows at irregular times are more often events than a series.
    yield from given * (not columns.profile.frequency.regular)
    if has_series(columns):
        forecast = f"To forecast {subject} {span} ahead, if each row holds the value of its own time"
        if not request.price:
            plain = replace(request, label=request.label or "forward_value")
            if _needs_known(plain, columns) and plain.known is None:
                yield f"{forecast} and no other column is known in advance", replace(plain, known=())
                if every:
                    plans = tuple(columns.plans(target))
                    meaning = f"The same, if you know {quoted_names(plans)} {span} in advance"
                    yield meaning, replace(plain, known=plans)
            else:
                yield forecast, plain
        likely = every or request.price or stacked or columns.like_a_price(target)
        if likely and may_be_price(request, columns) and (request.price or not request.label):
            meaning = f"If {subject} is a price, to predict its return over {span} and trade it"
            yield meaning, replace(request, price=True)
    yield from given * columns.profile.frequency.regular


def _estimates(request: Request, columns: Columns, every: bool) -> Iterator[Reading]:
    """The readings of a horizon of 0."""
    assert request.target
    subject, rest = repr(request.target), columns.not_giving_away(request.target)
    if request.known is not None:
        yield f"To estimate {subject} from its own row", request
        return
    if rest:
        meaning = f"To estimate {subject} from its own row, if you know all of {quoted_names(rest)} before it"
        yield meaning, replace(request, known=(ALL,) if ALL not in columns.profile.frame else tuple(rest))
    if every and (plans := columns.plans(request.target)) and plans != rest:
        yield f"If you know only {quoted_names(plans)} before it", replace(request, known=tuple(plans))
    if every or not rest:
        yield from _readings(replace(request, horizon=Span(1), label=None), columns, every=False)
