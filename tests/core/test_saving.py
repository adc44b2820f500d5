import json
import math
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpudm.backend import HOST, placement_of, to_host
from gpudm.core.saved_fields import SAVED_CLASSES, fields_of, saved
from gpudm.core.saving import Packer, unpack
from gpudm.errors import InputError
from gpudm.kernels.dispatch import use_body
from gpudm.outlier import LOF
from tests.contracts.test_contract import NAMES, apply, build, sample

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")


def through_json(value, folder, place=HOST):
    return unpack(json.loads(json.dumps(Packer(folder).pack(value), allow_nan=False)), folder, place)


@pytest.mark.parametrize("name", NAMES)
def test_every_method_loads_where_it_was_fitted_and_on_a_cpu(engine, name, tmp_path):
    table, classes = sample(name)
    model = build(name).fit(engine.put(table[:200]), engine.put(classes[:200]))
    expected = to_host(apply(model, engine.put(table[200:])))
    in_place = apply(through_json(model, tmp_path, engine.place), engine.put(table[200:]))
    assert_array_equal(to_host(in_place), expected)
    with use_body("portable"):
        on_host = apply(through_json(model, tmp_path), table[200:])
    assert placement_of(on_host) == HOST
    assert_allclose(on_host, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", NAMES)
def test_every_stored_field_is_public_or_declared(name, tmp_path):
    text = json.dumps(Packer(tmp_path).pack(build(name).fit(*sample(name))))
    assert not re.findall(r'"(_\w+)": ', text)


def test_no_declared_field_hides_a_parameter_or_another_field():
    for kind in SAVED_CLASSES.values():
        fields = fields_of(kind)
        assert len(set(fields.values())) == len(fields), kind
        assert not {field for field in fields if field != fields[field]} & set(
            getattr(kind, "__dataclass_fields__", ())
        ), kind


def test_a_model_loads_after_its_class_has_moved_and_renamed_an_attribute(tmp_path, monkeypatch):
    monkeypatch.setitem(SAVED_CLASSES, "counter", None)
    before = saved("counter", total="_sum", cache="_memo")(type("Before", (), {}))()
    before._sum, before._memo = 3, {"unsaved": len}
    packed = Packer(tmp_path).pack(before)
    assert packed == {"class": "counter", "state": {"total": 3}}
    saved("counter", total="_total", cache="_cache")(type("After", (), {}))
    assert vars(unpack(packed, tmp_path)) == {"_total": 3, "_cache": {}}


def test_a_model_that_asked_for_a_card_loads_without_one(tmp_path):
    table, _ = sample("kmeans")
    model = LOF().fit(table)
    expected = model.decision_function(table)
    assert_array_equal(
        through_json(model.set_params(device="cuda"), tmp_path).decision_function(table), expected
    )


def test_plain_values_keep_their_types(tmp_path):
    value = {(1, "a"): [None, True, 2**70, -math.inf, 0.1], "float": ("é",), 3: {"class": "x", "state": {}}}
    assert through_json(value, tmp_path) == value


@pytest.mark.parametrize("repeats", [1, 400], ids=["in the JSON", "in a file"])
@pytest.mark.parametrize(
    "values",
    [
        np.array([0.1, np.nan, -np.inf], np.float32),
        np.array([0, 127, 128]),
        np.array([-129, 0, 5], np.int32),
        np.array([-(2**63), 2**63 - 1]),
        np.array([2**64 - 1, 0], np.uint64),
        np.array([True, False]),
        np.array(["nan", "北"]),
        np.array(["nan", "b"], object),
    ],
    ids=lambda values: str(values.dtype),
)
def test_arrays_come_back_exactly(values, repeats, tmp_path):
    array = np.tile(values, (repeats, 1)).T
    assert_array_equal(through_json(array, tmp_path), array, strict=True)


def test_sparse_rows(tmp_path):
    rows = sparse.random_array((90, 40), density=0.3, rng=0, format="csr")
    assert_array_equal(through_json(rows, tmp_path).toarray(), rows.toarray())


def test_a_sweep_stores_its_rows_once_and_no_neighbour_lists(tmp_path):
    table, packer = np.random.default_rng(0).normal(size=(600, 40)), Packer(tmp_path)
    for k in (30, 40, 50):
        packer.pack(LOF(k).fit(table))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1.4 * table.nbytes


@pytest.mark.parametrize("value", [len, lambda: 0, LOF, np.random.default_rng(), {1}, np.ones(2, complex)])
def test_what_is_not_data_is_not_saved(value, tmp_path):
    with pytest.raises(TypeError, match="cannot be saved"):
        Packer(tmp_path).pack([value])


@pytest.mark.parametrize(
    "entry",
    [
        {"class": "pathlib.Path", "state": {}},
        {"class": "wave.Wave_read", "state": {}},
        {"class": "gpudm.core.saving.Packer", "state": {}},
        {"class": "lof", "state": {"predict": 1}},
        {"class": "lof", "state": {"__class__": 1}},
        {"file": "../other.npy", "dtype": "<f8", "shape": [1], "on_device": False},
        {"unknown": 1},
    ],
)
def test_only_listed_classes_and_own_files_are_loaded(entry, tmp_path):
    before = set(sys.modules)
    with pytest.raises(ValueError, match=r"not a class|not data|no array's name|the keys"):
        unpack(entry, tmp_path)
    assert set(sys.modules) == before


@pytest.mark.parametrize("damage", ["changed", "cut", "deleted", "pickled"])
def test_a_damaged_array_is_refused(damage, tmp_path):
    packed = Packer(tmp_path).pack(np.ones(1000))
    (path,) = tmp_path.iterdir()
    {
        "changed": lambda: path.write_bytes(path.read_bytes()[:-1] + b"\0"),
        "cut": lambda: path.write_bytes(path.read_bytes()[:500]),
        "deleted": path.unlink,
        "pickled": lambda: np.save(path, np.array([{}], object)),
    }[damage]()
    with pytest.raises(InputError, match="missing or damaged"):
        unpack(packed, tmp_path)
