import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import gpudm
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import resolve
from gpudm.experiment.config.schema import config_schema
from gpudm.experiment.config.yaml_text import read_yaml, write_yaml
from tests.experiment.toys import write_table

ROOT = Path(__file__).parents[3]
CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))
IRIS = {"task": "cluster", "data": {"builtin": "iris"}}


def test_scalars_read_as_people_mean_them():
    values = read_yaml("[1e-3, 1.0e6, no, on, NO, 010, 08, 1:30, 2024-01-05, true, ~, 10_000]", "").values
    assert values == [0.001, 1e6, "no", "on", "NO", 10, 8, "1:30", "2024-01-05", True, None, 10000]
    assert type(values[1]) is float


def test_written_yaml_reads_back_in_either_version():
    values = {"text": ["1e3", "no", "010", "08", "null", "é"], "numbers": [1e-6, 1e22, 3], 1: None}
    assert read_yaml(write_yaml(values), "").values == yaml.safe_load(write_yaml(values)) == values


def test_only_sweep_expands_and_its_ends_count():
    keys = {"n_clusters": {"sweep": [2, 3]}, "tol": {"sweep": {"from": 0.1, "to": 0.3, "step": 0.1}}}
    config = resolve(
        Document.open(IRIS | {"models": [{"kmeans": keys}, {"kmeans": {"init": [[0.0], [1.0]]}}]})
    )
    swept, listed = (grid.choices() for grid in config.models)
    found = [(choice.params["n_clusters"], choice.params["tol"]) for choice in swept]
    assert found == [(k, tol) for k in (2, 3) for tol in (0.1, 0.2, 0.3)]
    assert len(listed) == 1


def test_set_overrides_one_place_and_paths_start_at_the_config(cli, written):
    Path("sub").mkdir()
    write_table("sub/table.csv")
    models = "[{lof: &k {n_neighbors: 3}}, {knn_distance: *k}, lof]"
    text = f"task: outliers\ndata: {{path: table.csv, drop: label}}\nmodels: {models}"
    Path("sub/job.yaml").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    settings = ["--set", "models.0.lof.n_neighbors=4", "--set", "models.2.lof.contamination=2e-1"]
    assert cli("run", "sub/job.yaml", *settings).code == 0
    params = [trial["params"] for trial in written()["trials"]]
    assert [(one["n_neighbors"], one["contamination"]) for one in params] == [(4, None), (3, None), (20, 0.2)]
    assert written()["best"] == written()["trials"][0]["id"]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_every_bundled_config_runs_and_its_resolved_form_is_the_same_run(path, cli, written):
    outcome = cli("run", path, "--out", "run")
    assert outcome.code == 0, outcome.out + outcome.err
    first = written("run")
    assert first["task"] == "describe" or first["best"] in outcome.out
    again = gpudm.run("run/config.resolved.yaml", "run")
    assert again["trials"] == [trial | {"cached": True} for trial in first["trials"]]
    for source in (path, Path("run/config.resolved.yaml")):
        jsonschema.validate(read_yaml(source.read_text(), "").values, config_schema())


@pytest.mark.parametrize(
    "slip",
    [
        {"models": ["lof"]},
        {"models": [{"kmeans": {"k": 3}}]},
        {"models": [{"kmeans": {"n_clusters": {"sweep": [0]}}}]},
        {"metrics": ["roc_auc"]},
        {"device": "gpu"},
        {"sed": 1},
    ],
)
def test_the_schema_rejects_slips(slip, cli):
    schema = json.loads(cli("schema").out)
    jsonschema.validate(IRIS | {"models": ["kmeans"]}, schema)
    assert not jsonschema.Draft7Validator(schema).is_valid(IRIS | {"models": ["kmeans"]} | slip)
