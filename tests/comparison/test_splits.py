import numpy as np
import pytest

from twinview.comparison.examples import UNLABELED
from twinview.comparison.scenarios import draw_splits

PAIR = np.repeat([0, 1], 200)


def parts(split):
    return set(split.train[~split.hidden]), set(split.train[split.hidden]), set(split.test)


def test_the_digits_split_into_disjoint_balanced_parts():
    for split in draw_splits(PAIR, labeled=160, test=80, repeats=5, seed=0):
        assert set.union(*parts(split)) == set(range(400))
        counts = [np.bincount(PAIR[list(part)]).tolist() for part in parts(split)]
        assert counts == [[80, 80], [80, 80], [40, 40]]


def test_more_repeats_extend_a_run_and_another_seed_changes_it():
    def tests(repeats, seed):
        return [parts(s)[2] for s in draw_splits(PAIR, test=80, repeats=repeats, seed=seed)]

    assert tests(2, 0) == tests(4, 0)[:2]
    assert len({frozenset(rows) for rows in tests(3, 0) + tests(3, 1)}) == 6


def test_the_points_of_a_learning_curve_are_nested():
    (small,), (large,) = (
        draw_splits(PAIR, labeled=size, unlabeled=50, test=80, repeats=1, seed=3)
        for size in (4, 40)
    )
    assert parts(small)[0] < parts(large)[0]
    assert parts(small)[1:] == parts(large)[1:]


def test_a_rare_class_keeps_two_labels():
    codes = np.repeat([0, 1], [390, 10])
    for split in draw_splits(codes, hide=0.98, test=100, repeats=10, seed=0):
        assert np.bincount(codes[list(parts(split)[0])]).tolist() == [4, 2]


def test_a_group_is_never_on_both_sides_even_without_its_label():
    codes, groups = PAIR.copy(), np.arange(400) % 57
    codes[::7] = UNLABELED
    for split in draw_splits(codes, test=80, groups=groups, repeats=5, seed=0):
        assert not set(groups[split.train]) & set(groups[split.test])
        assert len(split.test) >= 80


def test_rows_without_a_label_train_and_are_never_tested():
    codes = PAIR.copy()
    codes[::4] = UNLABELED
    (split,) = draw_splits(codes, test=80, repeats=1, seed=0)
    assert parts(split)[1] == set(range(0, 400, 4))


def test_the_order_of_training_rows_does_not_reveal_their_classes():
    (split,) = draw_splits(PAIR, labeled=20, test=80, repeats=1, seed=0)
    changes = np.mean(np.diff(PAIR[split.train]) != 0)
    assert 0.4 < changes < 0.6


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"test": 400}, "no training row"),
        ({"test": 80, "hide": 319}, "Hide fewer"),
        ({"test": 80, "labeled": 321}, "Only 320 rows"),
        ({"test": 80, "labeled": 300, "unlabeled": 21}, "Only 320 rows"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(sizes, message):
    with pytest.raises(ValueError, match=message):
        draw_splits(PAIR, repeats=1, seed=0, **sizes)
