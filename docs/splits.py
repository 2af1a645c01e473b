"""Draws splits.svg from backfold's own folds: `python docs/splits.py > docs/splits.svg`."""

import numpy as np

import backfold as bf
from backfold.splits.roles import role_table

ROWS, GROUPS, HORIZON, EMBARGO, SHOWN = 40, 4, 2, 3, 3
LEFT, STEP = 64, 14
# Middle tones, which stand out from a white page and from a dark one.
INK = "#737c87"
COLOURS = {"train": "#9aa7b5", "test": "#2f6fde", "purged": "#d6334a", "embargoed": "#f0b429"}


def box(start: float, end: float, y: int, height: int, fill: str, opacity: float = 1) -> str:
    place = f'x="{LEFT + start * STEP:g}" y="{y}" width="{(end - start) * STEP - 1:g}" height="{height}"'
    return f'<rect {place} fill="{fill}" opacity="{opacity}"/>'


def text(x: float, y: int, words: str, anchor: str = "start", fill: str = INK, weight: int = 400) -> str:
    style = f'text-anchor="{anchor}" fill="{fill}" font-weight="{weight}"'
    return f'<text x="{x:g}" y="{y}" {style}>{words}</text>'


def bar(start: int, end: int, y: int, role: str, words: str) -> str:
    middle = LEFT + (start + end) / 2 * STEP
    return box(start, end, y, 19, COLOURS[role]) + (words and text(middle, y + 14, words, "middle", "#fff"))


def draw() -> str:
    folds = bf.CPCV(GROUPS, 2, horizon=HORIZON, embargo=EMBARGO).folds(np.zeros(ROWS))
    roles = role_table(folds)
    tests = roles[roles["role"] == "test"]
    parts = []
    for place, (role, colour) in enumerate(COLOURS.items()):
        parts += [
            box(8 * place, 8 * place + 1, 6, 13, colour),
            text(LEFT + (8 * place + 1.4) * STEP, 17, role),
        ]

    title = f"One split (number {SHOWN}). Each bar is a row, from its time to the end of its label."
    first, last = tests[tests["split"] == SHOWN].agg({"start": "min", "end": "max"})
    parts += [text(8, 50, title, weight=600), box(first, last + HORIZON, 60, 5 * ROWS + 6, INK, 0.16)]
    parts.append(text(LEFT + (last + HORIZON - 0.6) * STEP, 78, "the time that the test labels cover", "end"))
    for one in roles[roles["split"] == SHOWN].itertuples():
        for row in range(one.start, one.end):
            parts.append(box(row, row + HORIZON + 1, 64 + 5 * row, 4, COLOURS[one.role]))
    parts.append(text(LEFT, 262, "time &#8594;"))

    parts.append(text(8, 298, f"All {len(folds)} splits. Each tests 2 of the {GROUPS} groups.", weight=600))
    for group in folds.group_table().itertuples():
        parts.append(
            text(LEFT + (group.start + group.end + 1) / 2 * STEP, 320, f"group {group.group}", "middle")
        )
    parts += [text(8, 342 + 23 * split, f"split {split}") for split in range(len(folds))]
    for one in roles.itertuples():
        parts.append(
            bar(one.start, one.end, 328 + 23 * one.split, one.role, f"path {one.path}" * (one.path >= 0))
        )

    parts.append(text(8, 496, f"The {len(folds.paths)} paths. Each predicts every row once.", weight=600))
    parts += [text(8, 522 + 23 * path, f"path {path}") for path in range(len(folds.paths))]
    for one in tests.itertuples():
        parts.append(bar(one.start, one.end, 508 + 23 * one.path, "test", f"from split {one.split}"))
    size = 'width="660" height="582" viewBox="0 0 660 582" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>"])


if __name__ == "__main__":
    print(draw())
