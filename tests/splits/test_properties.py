"""Every scheme against the brute force, on ragged panels with uneven labels."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import brute
from backfold import InputError
from backfold.data.intervals import timeline_of
from backfold.splits.cutting import cut
from backfold.splits.inner import cut_inner
from backfold.study.scheme import Scheme

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
NAMES = ["cpcv", "purged_kfold", "holdout", "expanding", "rolling", "blocked", "landmark", "sliding_landmark"]


class Panel:
    """Shuffled rows of three entities, with gaps, ties and unlabelled rows."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        grid = np.cumsum(random.integers(1, 3, 70))
        rows = [(int(time), entity) for time in grid for entity in "abc" if random.random() < 0.75]
        rows = rows + rows[::17]
        self.times, self.entities = zip(*(rows[i] for i in random.permutation(len(rows))), strict=True)
        y = np.where(random.random(len(rows)) < 0.1, np.nan, 1.0)
        self.labelled = set(np.flatnonzero(y == 1).tolist())
        horizon = int(random.integers(0, 3)) if seed % 2 else None
        if horizon is None:
            self.ends = [
                time + int(random.choice([0, 1, 2, 3, 12], p=[0.3, 0.3, 0.2, 0.18, 0.02]))
                for time in self.times
            ]
        else:
            self.ends = brute.label_ends(self.times, self.entities, horizon)
        ends = list(self.ends) if horizon is None else None
        self.timeline, self.order = timeline_of(None, y, list(self.times), horizon, ends, list(self.entities))

    def rows(self, rows):
        return set(self.order[rows.index(self.timeline)].tolist())

    def splits(self, folds):
        return [
            (self.rows(fold.train), self.rows(folds.test_rows(split)))
            for split, fold in enumerate(folds.folds)
        ]

    def expected(self, scheme, within):
        unseen = {row for row in within if self.entities[row] in scheme.get("unseen", "")}
        return brute.splits(
            scheme, self.times, self.ends, within - unseen, unseen if "unseen" in scheme else within
        )


@st.composite
def schemes(draw, name, inner=False):
    number = lambda low, high: draw(st.integers(low, high))  # noqa: E731
    scheme = {"scheme": name, "purge": number(0, 2), "embargo": number(name == "blocked", 2)}
    if name == "cpcv":
        scheme |= {"groups": (groups := number(3, 6)), "test_groups": number(1, min(3, groups - 1))}
    elif name == "purged_kfold":
        scheme["splits"] = number(2, 5)
    elif name == "holdout":
        scheme["train"] = number(8, 14) if inner else number(20, 55)
    elif name == "sliding_landmark":
        landmarks = [0, 25] if inner else [number(0, 9), number(40, 50), number(75, 90)]
        scheme |= {"landmarks": landmarks, "test": number(1, 20)}
    else:
        scheme |= {
            "train": number(8, 12) if inner else number(20, 35),
            "test": number(2, 9),
            "step": number(4, 12),
        }
        scheme |= {"start": number(0, 10)} if name == "landmark" else {}
        scheme |= {"anchor": number(0, 70)} if not inner and draw(st.booleans()) else {}
    return scheme | ({"unseen": ["b"]} if not inner and draw(st.booleans()) else {})


def assert_no_overlap(panel, train, test):
    times, ends = np.array(panel.times), np.array(panel.ends)
    train, test = np.array(list(train))[:, None], np.array(list(test))
    assert not ((times[train] <= ends[test]) & (times[test] <= ends[train])).any()


@pytest.mark.parametrize("name", NAMES)
@seeded
@given(data=st.data(), seed=st.integers(0, 10_000))
def test_folds_and_paths_equal_the_brute_force(name, data, seed):
    panel, scheme = Panel(seed), data.draw(schemes(name))
    expected = panel.expected(scheme, panel.labelled)
    if expected is None:
        with pytest.raises(InputError):
            cut(Scheme.checked(scheme), panel.timeline)
        return
    folds = cut(Scheme.checked(scheme), panel.timeline)
    assert panel.splits(folds) == expected
    for train, test in expected:
        assert_no_overlap(panel, train, test)
    tested = set().union(*(test for _, test in expected))
    for path in folds.paths:
        given_by = [
            (row, path[block]) for block in folds.path_blocks for row in panel.rows(folds.blocks[block].rows)
        ]
        assert Counter(row for row, _ in given_by) == Counter(tested)
        assert all(row in expected[split][1] for row, split in given_by)
        if folds.scheme.forward:
            assert not any(row in test for row, split in given_by for _, test in expected[split + 1 :])


@pytest.mark.parametrize("name", NAMES)
@settings(seeded, max_examples=25)
@given(data=st.data(), seed=st.integers(0, 10_000), inner_name=st.sampled_from(NAMES))
def test_any_inner_scheme_is_cut_from_the_outer_training_rows(name, data, seed, inner_name):
    panel, outer, inner = Panel(seed), data.draw(schemes(name)), data.draw(schemes(inner_name, inner=True))
    expected = panel.expected(outer, panel.labelled)
    assume(expected)
    folds = cut(Scheme.checked(outer | {"inner": inner}), panel.timeline)
    for split, (train, _) in list(enumerate(expected))[:3]:
        if wanted := panel.expected(inner, train):
            assert panel.splits(cut_inner(folds, split, 0)) == wanted
        else:
            with pytest.raises(InputError, match="Nested tuning"):
                cut_inner(folds, split, 0)


@seeded
@given(seed=st.integers(0, 10_000), embargo=st.integers(0, 2))
def test_the_default_inner_scheme_leaves_out_each_remaining_group(seed, embargo):
    panel = Panel(seed)
    folds = cut(Scheme(groups=6, embargo=embargo), panel.timeline)
    groups = [panel.rows(block.rows) for block in folds.blocks]
    train = panel.rows(folds.folds[seed % 15].train)
    tests = [group & train for group in groups if group & train]
    wanted = [
        (brute.training_rows(panel.times, panel.ends, train, [test], 0, embargo), test) for test in tests
    ]
    assert panel.splits(cut_inner(folds, seed % 15, 0)) == wanted


@seeded
@given(seed=st.integers(0, 10_000))
def test_choice_rows_are_purged_against_the_splits_other_blocks(seed):
    panel = Panel(seed)
    folds = cut(Scheme(groups=5, test_groups=2, purge=1, embargo=1), panel.timeline)
    own, other = (panel.rows(folds.blocks[block].rows) for block in folds.folds[seed % 10].blocks)
    chosen = panel.rows(folds.choice_rows(seed % 10, folds.folds[seed % 10].blocks[0]))
    assert chosen == brute.training_rows(panel.times, panel.ends, own, [other], 1, 1)
