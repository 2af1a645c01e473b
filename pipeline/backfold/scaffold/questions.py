"""The questions that decide a study, as a terminal asks them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from backfold.errors import InputError
from backfold.io.columns import find_column, matches
from backfold.io.time_columns import holds_times
from backfold.scaffold.columns import Columns
from backfold.scaffold.prompting import Prompter, numbered
from backfold.scaffold.proposal import known_columns, trading_keys
from backfold.scaffold.readings import (
    has_series,
    is_same_row,
    is_stacked,
    may_be_given,
    may_be_known,
    may_be_price,
    only_target,
)
from backfold.scaffold.request import ALL, GIVEN, NONE, Request
from backfold.study.spans import Span

_PERIODS = {"always": None, "daily": "1D", "weekly": "1W", "monthly": "1mo"}


def interview(request: Request, columns: Columns, prompter: Prompter) -> Request:
    """Asks what the options have left open."""
    if not request.target:
        request = replace(request, target=_target(columns, prompter))
    undecided = not (request.label or is_same_row(request))
    if undecided and may_be_given(request, columns) and _is_given(request, columns, prompter):
        request = replace(request, label=GIVEN)
    if request.horizon is None and not request.label_end:
        request = _with_horizon(request, columns, prompter)
    if not is_same_row(request) and not request.price and request.label not in ("forward_value", "event"):
        price = may_be_price(request, columns) and _is_price(request, columns, prompter)
        request = replace(request, price=price, label=request.label or (None if price else "forward_value"))
    if request.price:
        request = _with_trading(request, columns, prompter)
    if request.known is None and not request.price and (others := may_be_known(request, columns)):
        request = replace(request, known=_known(request, others, columns, prompter))
    return request


def _by_number(answer: str, names: Sequence[str]) -> str:
    listed = answer.isdecimal() and answer not in names and 0 < int(answer) <= len(names)
    return names[int(answer) - 1] if listed else answer


def _target(columns: Columns, prompter: Prompter) -> str:
    frame = columns.profile.frame
    varied = [name for name in columns.faults if frame[name].nunique() > 1]

    def parse(answer: str) -> str:
        if columns.wide and answer == ALL:
            return ALL
        return find_column(frame[varied], _by_number(answer, columns.targets), "--target")

    every = ", or all if each column is a series of the same kind" * columns.wide
    question = f"Which column do you want to predict?\n{numbered(columns.targets)}\nType its name or number"
    return prompter.answer(question + every, parse, only_target(columns))


def _is_given(request: Request, columns: Columns, prompter: Prompter) -> bool:
    profile = columns.profile
    values = profile.frame[request.target].dropna()
    row = values.index[len(values) // 2]
    when = str(profile.times[row]).removesuffix(" 00:00:00")
    options = [
        f"What was measured at {when}, such as that day's sales or price. I want to predict later values.",
        "An outcome that became known only later, such as the next week's sales, or whether a payment "
        "proved to be fraud. The column already holds the answer for its row.",
    ]
    if not has_series(columns):
        options[0] = f"What was known at {when} itself."
    question = f"In a row for {when}, {request.target!r} is {values[row]}. What is that value?"
    return prompter.pick(question, options) == 1


def _with_horizon(request: Request, columns: Columns, prompter: Prompter) -> Request:
    profile, given = columns.profile, request.label == GIVEN
    assert request.target
    stacked = is_stacked(request, columns)
    at_once = given or not (stacked or request.label or request.price or not columns.others(request.target))

    def parse(answer: str) -> Request:
        if at_once and matches(answer, profile.frame):
            return replace(request, label=GIVEN, label_end=find_column(profile.frame, answer, "--label-end"))
        span = Span.parse(answer)
        if span.is_duration and profile.frequency.gap is None:
            raise InputError("The times are plain numbers, so give a number of rows.")
        if not span and not at_once:
            raise InputError("A forecast looks ahead, so give more than 0.")
        return replace(request, horizon=span)

    forms = f"Type a number of {profile.frequency.unit}s"
    if weekmask := profile.frequency.weekmask:
        forms += f" ({weekmask.count('1')} make a week)"
    forms += ", or a duration such as 12 hours, 1 week or 3 months" * (profile.frequency.gap is not None)
    if given:
        ends = [name for name in columns.faults if holds_times(profile.frame[name])]
        forms += f", or the column that says when, such as {ends[0]}" if ends else ""
        question = f"How long after a row's time is its {request.target!r} known, at the latest?"
    else:
        question = "How far ahead do you want to predict?"
        question += (
            "\n(0 is no forecast: it estimates the value from the other columns of its row.)" * at_once
        )
    return prompter.answer(f"{question}\n{forms}", parse)


def _is_price(request: Request, columns: Columns, prompter: Prompter) -> bool:
    def parse(answer: str) -> bool:
        if answer.casefold() not in ("y", "yes", "n", "no"):
            raise InputError(f"{answer!r} is neither yes nor no.")
        return answer.casefold().startswith("y")

    subject = "each column" if is_stacked(request, columns) else repr(request.target)
    question = (
        f"Is {subject} the price of something that you would buy and sell, such as a share or a currency?\n"
        "If so, the study predicts its return, and tests trading on that.\nType yes or no"
    )
    return prompter.answer(question, parse, "no")


def _with_trading(request: Request, columns: Columns, prompter: Prompter) -> Request:
    def period(answer: str) -> str | None:
        rebalance = _PERIODS.get(answer.casefold(), answer)
        trading_keys(replace(request, rebalance=rebalance), "price")
        return rebalance

    def cost(answer: str) -> float:
        if not (number := re.fullmatch(r"(\d*\.?\d+) *(bps?)?", answer.casefold())):
            raise InputError(f"{answer!r} is not a number of basis points, such as 2 or 0.5.")
        return float(number[1])

    if request.rebalance is None:
        frequency = columns.profile.frequency
        forms = "a number of rows" if frequency.gap is None else "weekly, monthly, a duration such as 2 weeks"
        question = f"How often would you trade?\nType {forms}, or always for every {frequency.unit}"
        request = replace(request, rebalance=prompter.answer(question, period, "always"))
    if request.cost_bps is None:
        question = "What does a trade cost you, in basis points? 1 is 0.01% of the amount traded"
        request = replace(request, cost_bps=prompter.answer(question, cost))
    return request


def _known(request: Request, others: list[str], columns: Columns, prompter: Prompter) -> tuple[str, ...]:
    if is_same_row(request):
        question = (
            f"Which of these do you already know for a row, when you need its {request.target!r}?\n"
            "Leave out whatever is measured together with it, or filled in afterwards."
        )
    else:
        span = columns.profile.frequency.describe(request.horizon)
        question = (
            f"Which of these do you know for certain {span} in advance, like a holiday or a promotion?\n"
            "Leave out whatever is measured, like the weather. Its past values are still used."
        )
    parse = partial(_known_answer, request, others, columns)
    forms = "Type their names or numbers with commas between them, or "
    if is_same_row(request):
        return prompter.answer(f"{question}\n{numbered(others)}\n{forms}{ALL}", parse)
    return prompter.answer(f"{question}\n{numbered(others)}\n{forms}{NONE}", parse, NONE)


def _known_answer(request: Request, others: list[str], columns: Columns, answer: str) -> tuple[str, ...]:
    if answer.casefold() in ("no", "n") and not matches(answer, columns.profile.frame):
        answer = NONE
    parts = [answer] if answer in others else [_by_number(part.strip(), others) for part in answer.split(",")]
    known_columns(replace(request, known=tuple(parts)), columns)
    return tuple(parts)
