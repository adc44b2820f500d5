import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.backend.namespaces import in_two_stages


@pytest.mark.parametrize("name", ["sum", "min", "max", "any", "all"])
@pytest.mark.parametrize("shape", [(50_001, 3), (30_000, 2, 4), (9, 3)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_no_stage_of_a_column_reduction_is_long_with_few_results(name, shape, keepdims):
    table, sizes = np.random.default_rng(0).integers(100, size=shape, dtype=np.int8), []

    def reduce(values, **options):
        sizes.append((values.size, values[0].size))
        return getattr(np, name)(values, **options)

    found = in_two_stages(np, reduce, table, axis=0, keepdims=keepdims)
    assert_array_equal(found, getattr(np, name)(table, axis=0, keepdims=keepdims), strict=True)
    assert all(cells <= 1 << 17 or results > 1 << 15 for cells, results in sizes)
