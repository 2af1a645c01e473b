"""A race: which candidates left it, and when."""

from typing import Any

import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.sections import Cell, Table
from backfold.store.run_folder import SavedRun

_MOST_NAMED = 12


@sections.METHOD.add(52)
def race_method(run: SavedRun) -> str | None:
    if not (race := run.facts.race) or not race.left:
        return None
    return (
        f"The candidates were raced in {say.counted(race.rounds, 'round')}: {race.left:,} were dropped once "
        f"a paired test put them behind the leader, so {run.facts.fits.requested:,} of "
        f"{race.grid_fits:,} fits were made."
    )


@sections.table("race", "Selection", 15)
def race_table(run: SavedRun) -> Table | None:
    if not (race := run.facts.race) or not race.left:
        return None
    left, splits, scores = run.tables["race"], run.tables["splits"], run.tables["scores"]
    cells = scores.drop_duplicates(["candidate", "split"])
    fits = cells["split"].map(splits.set_index("split")["round"]).value_counts()
    records: list[list[Any]] = []
    for number, own in splits.groupby("round"):
        gone = left[left["round"] == number].sort_values("gap")
        names = [f"#{one}" for one in gone["candidate"][:_MOST_NAMED]]
        rest = f" and {len(gone) - _MOST_NAMED:,} more" * (len(gone) > _MOST_NAMED)
        records.append([int(number), len(own), fits[number], len(gone), ", ".join(names) + rest])
    rows: list[list[Cell | str]] = [
        [*(f"{count:,}" for count in counts), named] for *counts, named in records
    ]
    reading = (
        f"The race made {run.facts.fits.requested:,} of the full grid's {race.grid_fits:,} fits. "
        "A candidate was dropped once a paired test made it unlikely to catch up with the leader. "
        "The honest score can need a few more of its fits, which are counted here. "
        "The numbers are those of the ranking's last column."
    )
    columns = ["Round", "Splits", "Fits", "Dropped", "Which"]
    return Table("Race", reading, columns, rows, range(4), data=pd.DataFrame(records, columns=columns))
