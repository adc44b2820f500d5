from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.backend import to_host
from gpudm.kernels.distinct_rows import distinct_rows, portable
from tests.support.tables import make_table


def check(table, found):
    numbers = {}
    of_row = [numbers.setdefault(tuple(row), len(numbers)) for row in table.tolist()]
    assert_array_equal(to_host(found.of_row), of_row)
    assert_array_equal(to_host(found.multiplicity), np.bincount(of_row))
    assert_array_equal(to_host(found.first_rows), np.unique(of_row, return_index=True)[1])


@pytest.mark.parametrize("kind", ["plain32", "ties", "equal_rows", "constant", "tiny32"])
def test_against_a_dictionary(engine, kind):
    table = make_table(kind, 3001, 5)
    check(table, distinct_rows(engine.put(table)))


def test_signs_matter_except_on_zero(engine):
    table = np.array([[0.0, 1], [-0.0, 1], [1, 1], [-1, -1], [1, -1], [-1, 1]])
    check(table, distinct_rows(engine.put(table)))


def test_a_hash_collision_merges_nothing():
    table, honest = make_table("ties", 50, 2), portable.hash_rows
    with mock.patch.object(portable, "hash_rows", lambda rows, salt: honest(rows, salt) * min(salt, 1)):
        check(table, distinct_rows(table))
