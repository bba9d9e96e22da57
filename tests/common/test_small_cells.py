from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_common.report.small_cells import withheld_counts, withheld_groups

LEAST = 5
TABLES = st.lists(st.sampled_from([0, 0, 1, 2, 4, 7, 30]), min_size=4, max_size=4).map(
    lambda cells: np.reshape(cells, (2, 2)).astype(float)
)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"a": 50, "b": 5, "c": 0}, ""),
        ({"a": 20, "b": 20, "c": 4}, "abc"),
        ({"a": 50, "b": 30, "c": 2, "d": 0}, "bc"),
        ({"a": 50, "b": 30, "c": 1, "d": 1}, "bcd"),
        ({"a": 50, "b": 30, "c": 4, "d": 3}, "cd"),
    ],
)
def test_a_small_count_is_withheld_with_just_enough_others(counts, expected):
    assert withheld_counts(counts, LEAST) == set(expected)


def test_a_small_class_costs_a_group_only_its_figures_by_class():
    tables = {"a": [[90, 9], [8, 70]], "b": [[20, 3], [4, 20]], "c": [[30, 2], [1, 1]]}
    tables = {name: np.array(table, dtype=float) for name, table in tables.items()}
    assert withheld_groups(tables, LEAST) == (set(), {"b", "c"})


def test_accuracy_is_withheld_where_it_would_count_a_small_class():
    never_positive = {"a": [[90, 0], [20, 0]], "b": [[40, 0], [9, 0]], "c": [[30, 0], [2, 0]]}
    tables = {name: np.array(table, dtype=float) for name, table in never_positive.items()}
    assert withheld_groups(tables, LEAST)[0] == {"b", "c"}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(TABLES.filter(np.any), min_size=2, max_size=5))
def test_no_small_cell_can_be_worked_out_from_what_is_shown(drawn):
    """A reader knows the sum of all withheld tables, and a partial group's right and wrong."""
    tables = {str(at): table for at, table in enumerate(drawn)}
    silent, partial = withheld_groups(tables, LEAST)
    assert len(silent) != 1
    pool = sum(tables[name] for name in silent | partial)
    for name, table in tables.items():
        small = [label for label in (0, 1) if 0 < table[label].sum() < LEAST]
        assert name in silent or table.sum() >= LEAST
        assert name in silent | partial or not small
        if name in partial and small:
            right, wrong = int(np.trace(table)), int(table.sum() - np.trace(table))
            guesses = [
                np.array([[right - hits, wrong - misses], [misses, hits]])
                for hits, misses in product(range(right + 1), range(wrong + 1))
            ]
            for label in small:
                possible = {guess[label].sum() for guess in guesses if (guess <= pool).all()}
                assert len(possible) > 1
                assert max(possible) >= LEAST
