"""Run each trap and its twin under default settings, and print what was caught."""

import argparse
import re
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import backfold

from .case import Case

DOMAINS = ("prices", "demand", "sensors", "fraud")
KEPT_BACK = "kept_back"


class Answer(NamedTuple):
    verdict: str
    reasons: list[str]


class Outcome(NamedTuple):
    case: str
    seed: int
    trap: Answer
    named: bool
    twin: Answer

    @property
    def caught(self) -> bool:
        # A crash is no catch, and nor is a refusal that the honest twin gets too.
        both_refused = self.trap.verdict == self.twin.verdict == "refused"
        return self.named and self.trap.verdict not in ("skill", "error") and not both_refused

    @property
    def passed(self) -> bool:
        return self.twin.verdict == "skill"


def cases(module: str) -> dict[str, Case]:
    members = vars(import_module(f".{module}", __package__)).values()
    return {member.name: member for member in members if isinstance(member, Case)}


def answer(case: Case, seed: int, mistake: bool) -> Answer:
    built = case.build(np.random.default_rng([seed, zlib.crc32(case.name.encode())]), mistake)
    studies = built if isinstance(built, list) else [built]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        try:
            for keys in studies:
                summary = backfold.backtest(
                    **keys, workers=0, store=folder if len(studies) > 1 else None
                ).summary
        except backfold.InputError as error:
            return Answer("refused", [str(error)])
        except Exception as error:
            return Answer("error", [repr(error)])
    findings = [
        " ".join(str(value) for key, value in finding.items() if key != "severity")
        for finding in summary["audit"]
        if finding["severity"] in ("leak", "warning")
    ]
    return Answer(summary["verdict"], [*summary["reasons"], *findings])


def judge(job: tuple[str, str, int]) -> Outcome:
    module, name, seed = job
    case = cases(module)[name]
    trap = answer(case, seed, mistake=True)
    named = any(re.search(case.pattern, reason, re.IGNORECASE) for reason in trap.reasons)
    return Outcome(name, seed, trap, named, answer(case, seed, mistake=False))


def show(title: str, outcomes: list[Outcome]) -> None:
    print(f"## {title}\n\n| case | seed | trap's verdict | named | twin's verdict |\n|---|---|---|---|---|")
    for one in outcomes:
        named = "yes" if one.named else "no"
        print(f"| {one.case} | {one.seed} | {one.trap.verdict} | {named} | {one.twin.verdict} |")
    print()
    for one in outcomes:
        for side, right, given in (("trap", one.caught, one.trap), ("twin", one.passed, one.twin)):
            if not right:
                reason = " ".join(next(iter(given.reasons), "No reason was given.").split())
                print(f"- {one.case}, {side}, seed {one.seed}, {given.verdict}: {reason}")
    total = len(outcomes)
    caught, passed = sum(one.caught for one in outcomes), sum(one.passed for one in outcomes)
    print(f"\nTraps caught: {caught} of {total} ({caught / total:.0%}).", end=" ")
    print(f"Twins passed: {passed} of {total} ({passed / total:.0%}).\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.traps", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="simulated tables for each case")
    parser.add_argument("--only", default="", metavar="TEXT", help="cases with this in their name or module")
    parser.add_argument("--kept-back", action="store_true", help="run the kept-back cases too")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes")
    options = parser.parse_args()
    if options.kept_back and not find_spec(f".{KEPT_BACK}", __package__):
        parser.error(f"--kept-back needs benchmarks/traps/{KEPT_BACK}.py")
    groups = {"Open cases": DOMAINS, "Kept-back cases": (KEPT_BACK,) if options.kept_back else ()}
    jobs = {
        title: [
            (module, name, seed)
            for module in modules
            for name in cases(module)
            if options.only in f"{module}.{name}"
            for seed in range(options.seeds)
        ]
        for title, modules in groups.items()
    }
    if not any(jobs.values()):
        parser.error("--only and --seeds leave nothing to run")
    with ProcessPoolExecutor(options.jobs) as pool:
        for title, group in jobs.items():
            if group:
                show(title, list(pool.map(judge, group)))


if __name__ == "__main__":
    main()
