"""Inputs that once ended in a traceback or a hang."""

import io
import json

import numpy as np
import pytest

import gpudm
from gpudm.cli.commands import BAD_INPUT, main
from gpudm.data import Source, load
from gpudm.errors import InputError
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import resolve
from gpudm.experiment.config.yaml_text import read_yaml
from tests.fuzz import samples

JOB = {"task": "cluster", "data": {"builtin": "iris", "target": "target"}, "models": ["kmeans"]}
CYCLE = {}
CYCLE["a"] = CYCLE


def npy_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("seed=!!timestamp x", "has a tag"),
        ("seed=!!int [1]", "has a tag"),
        ("seed=!!bool maybe", "has a tag"),
        ('data.missing="\\ud800"', "not valid"),
        ("data.missing=\udcff", "not valid"),
        (f"seed={{sweep: {{from: 1, to: {10**400}}}}}", "over 100 digits"),
        ("seed={sweep: {from: 0, to: 1e90, step: 1e-300}}", "countless trials"),
        (f"seed=[&a {'a' * 100_000}{', *a' * 30}]", "or 2 MB"),
        (f"models.{'9' * 5000}=1", "position in a list"),
        (f"data{'.types' * 3000}=1", "50 levels"),
        (f"memory_limit={'9' * 400}GB", "such as 8GB"),
        (f"device=cuda:{'9' * 5000}", "device"),
        (f"models.0.kmeans.max_iter={2**63}", "beyond 9,223,372,036,854,775,807"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_setting_is_refused(setting, words):
    document = Document.open(JOB)
    with pytest.raises(InputError, match=words):
        document.set_from_text(setting)
        resolve(document)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"models": samples.frame()}, "DataFrame. Give plain values"),
        ({"models": np.array(["kmeans", "gmm"])}, "ndarray. Give plain values"),
        ({"models": (name for name in ["kmeans"])}, "cannot be copied"),
        ({"models": np.int8(2)}, "Write each item"),
        ({"models": ()}, "missing or empty"),
        ({"models": [{"kmeans": {"tol": CYCLE}}]}, "50 levels"),
        ({"seed": range(10**30)}, "countless trials"),
        ({"prepare": [{"select": {"where": f"`petal width (cm)` > {10**400}"}}]}, "too large"),
        ({"task": "outliers", "models": [{"rof": {"n_resolutions": 2**62}}]}, "at most 10000"),
        ({"task": "outliers", "models": [{"fdc": {"n_contours": 2**63 - 1}}]}, "at most"),
        ({"task": "classify", "models": [{"bagging": {"max_samples": 2**62}}]}, "at most"),
        ({"task": "classify", "models": [{"gradient_boosting": {"min_samples_leaf": 2**62}}]}, "at most"),
        ({"task": "classify", "models": [{"svm": {"gamma": 1e308}}]}, "at most"),
        ({"task": "classify", "models": [{"svm": {"cache_size": 1e308}}]}, "at most"),
        ({"models": [{"birch": {"branching_factor": 2**62}}]}, "at most"),
        ({"models": [{"birch": {"leaf_size": 2**62}}]}, "at most"),
        ({"task": "classify", "models": [{"xgboost": {"gamma": 1e300}}]}, "32 bits"),
    ],
)
def test_a_dictionary_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        gpudm.run(JOB | keys)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.arff", b"@attribute '" + b"\\a" * 60 + b" real\n@data\n", "no rows"),
        ("t.svm", b"1 5000000:1\n0 1:2\n", "1 to 1,000,000 columns"),
        ("t.npy", npy_header((0, 10**9)), "needs rows"),
        ("t.npy", npy_header((10**10, 0)), "needs rows"),
        ("t.npy", samples.files()["t.npy"].replace(b"}", b"(", 1), "cannot be read"),
        ("t.parquet", samples.files()["t.parquet"].replace(b"\1\0\0\0q", b"\1\0\0\0\xff"), "whole Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_refused(name, content, words, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        load(Source(path=str(tmp_path / name)))


def test_every_command_words_a_lack_of_memory(tmp_path, capsys):
    (tmp_path / "t.npy").write_bytes(npy_header((10**15, 100)))
    with pytest.raises(SystemExit) as ended:
        main(["init", str(tmp_path / "t.npy"), "--task", "cluster"])
    assert ended.value.code == BAD_INPUT
    assert "Memory ran out" in capsys.readouterr().err


def test_a_config_written_as_json_keeps_its_emoji():
    assert read_yaml(json.dumps({"📈": "🙂"}), "job").values == {"📈": "🙂"}


def test_a_seed_may_have_128_bits():
    assert gpudm.run(JOB | {"seed": 2**127})["trials"][0]["status"] == "ok"


def test_the_resolved_config_keeps_the_memory_limit():
    assert resolve(Document.open(JOB | {"memory_limit": "1GB"})).resolved()["memory_limit"] == "1GB"
