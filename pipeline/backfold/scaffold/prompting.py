"""Puts questions to the user, where there is one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from backfold.errors import InputError

Ask = Callable[[str, str | None], str]
"""Takes a question and a proposed answer, if there is one."""

T = TypeVar("T")


@dataclass
class Prompter:
    """Settles choices, with the user if there is one to ask, and keeps the reasons for them."""

    ask: Ask | None
    reasons: list[str] = field(default_factory=list)

    def answer(self, question: str, parse: Callable[[str], T], proposal: str | None = None) -> T:
        """What `parse` refuses is asked again, by the question's last line."""
        assert self.ask
        asked = f"\n{question}"
        while True:
            answer = self.ask(asked, proposal)
            try:
                return parse(answer if answer == proposal else answer.strip())
            except InputError as error:
                asked = f"{error}\n{question.splitlines()[-1]}"

    def pick(self, question: str, options: Sequence[str]) -> int:
        """The position of the option that the user chooses."""
        numbers = [str(number + 1) for number in range(len(options))]

        def position(answer: str) -> int:
            if answer not in numbers:
                raise InputError(f"{answer!r} is none of the choices.")
            return numbers.index(answer)

        return self.answer(f"{question}\n{numbered(options)}\nType {' or '.join(numbers)}", position)

    def confirm(self, question: str, proposal: str, option: str, why: str, parse: Callable[[str], T]) -> T:
        """For what the table itself shows. `why` is the ground for the proposal."""
        proposed = parse(proposal)
        chosen = self.answer(question, parse, proposal) if self.ask else proposed
        if chosen == proposed:
            self.reasons.append(f"{why} Change it with {option}.")
        return chosen

    def left_out(self, why: str, names: Sequence[str]) -> None:
        if names:
            self.reasons.append(f"Left out as {why}: {quoted_names(names)}.")


def numbered(options: Iterable[str]) -> str:
    return "\n".join(f"  {number}. {option}" for number, option in enumerate(options, 1))


def quoted_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
