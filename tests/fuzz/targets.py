"""Each target makes one case from a generator and hands it to gpudm, in an empty working folder."""

import contextlib
import json
import shutil
from pathlib import Path
from typing import get_args

import numpy as np

import gpudm
from gpudm.cli.commands import BAD_INPUT, main
from gpudm.core.parameters import check_value
from gpudm.core.registry import METHODS, METRICS
from gpudm.errors import InputError
from gpudm.experiment.config import catalogue
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import resolve
from gpudm.experiment.config.yaml_text import write_yaml
from gpudm.experiment.plan.stages import make_plan
from tests.fuzz import samples
from tests.fuzz.mutations import HUGE, NUMBERS, ODD, OTHERS, damaged_bytes, damaged_text, damaged_tree

# To ask for a trillion of these is to ask for a long run.
ROUNDS = {
    *("max_iter", "n_init", "n_estimators", "epoch_num", "epochs", "n_samples", "num_local", "max_neighbor"),
    "n_bootstrap",
}
PLAIN_MODELS = {"cluster": "kmeans", "outliers": "knn_distance", "classify": "knn", "rules": "apriori"}
PYTHON_VALUES = [b"x", {1, 2}, (1, 2), range(10**30), np.arange(3), np.int8(2), np.eye(2), 1j, object, Path()]


def _command(*arguments):
    try:
        main(list(arguments))
    except SystemExit as ended:
        return ended.code


def _write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(errors="replace"))


def _run(config):
    """A trial may fail, but only with a message of gpudm's own."""
    print(config)
    _write("job.yaml", write_yaml(config))
    if _command("run", "job.yaml", "--out", "run") != BAD_INPUT:
        for trial in json.loads(Path("run/metrics.json").read_bytes())["trials"]:
            assert "\ngpudm.errors." in trial.get("traceback", "\ngpudm.errors."), trial["traceback"]


def _words_of(annotation):
    arguments = get_args(annotation)
    return [word for one in arguments for word in ([one] if isinstance(one, str) else _words_of(one))]


def _odd_parameters(declared, rng):
    """Mostly values that the declaration lets through, since only those reach the method."""
    chosen = {}
    for name in rng.sample(list(declared), min(len(declared), rng.choice([1, 1, 2, 3]))):
        numbers, annotation = NUMBERS + HUGE * (name not in ROUNDS), declared[name].annotation
        nested = [rng.choice(sorted(METHODS)), {"kmeans": {"n_clusters": rng.choice(ODD)}}]
        values = [*numbers, *OTHERS, *nested, nested, [rng.choice(numbers)], *_words_of(annotation) * 2]
        for chosen[name] in rng.sample(values, len(values)):
            with contextlib.suppress(InputError):
                check_value(name, chosen[name], annotation)
                break
    return chosen


def _config(task, **keys):
    data = {"path": "t.csv", "target": "y", "id": "id"}
    if task == "rules":
        data = {"path": "t.csv", "basket": "y", "item": "kind"}
    return {"task": task, "data": data, "models": PLAIN_MODELS.get(task), "device": "cpu"} | keys


def yaml_text(rng):
    _write("job.yaml", text := damaged_text(write_yaml(rng.choice(samples.CONFIGS)), rng))
    print(text)
    _command("check", "job.yaml")


def yaml_values(rng):
    _write("job.yaml", text := write_yaml(damaged_tree(rng.choice(samples.CONFIGS), rng)))
    print(text)
    _command("check", "job.yaml")


def settings(rng):
    _write("job.yaml", write_yaml(rng.choice(samples.CONFIGS)))
    key = rng.choice(
        ["seed", "data.path", "data.0.types.a", "models.0.kmeans.tol", "models.1", "memory_limit"]
    )
    setting = damaged_text(f"{key}={rng.choice(['1', '1.5GiB', '[1, 2]', '{sweep: {from: 1, to: 2}}'])}", rng)
    print(setting)
    _command("check", "job.yaml", "--set", setting)


def dictionary(rng):
    config = damaged_tree(rng.choice(samples.CONFIGS), rng, ODD + 3 * PYTHON_VALUES)
    print(config)
    with contextlib.suppress(InputError):
        make_plan(resolve(Document.open(config)))


def method_parameters(rng):
    method = METHODS[rng.choice(sorted(METHODS))]
    declared = catalogue.config_parameters(method)
    params = {name: value for name, value in samples.SETTINGS.items() if name in declared}
    item = {method.name: params | _odd_parameters(declared, rng)}
    if method.task == "prepare":
        _run(_config(rng.choice(["cluster", "classify"]), prepare=[item, "one_hot"], validate=None))
    else:
        _run(_config(method.task, models=[item]))


def metric_parameters(rng):
    metric = METRICS[rng.choice(sorted(name for name in METRICS if METRICS[name].parameters))]
    _run(_config(rng.choice(metric.tasks), metrics=[{metric.name: _odd_parameters(metric.parameters, rng)}]))


def condition(rng):
    print(where := damaged_text(rng.choice(samples.CONDITIONS), rng))
    _write("job.yaml", write_yaml(_config("cluster", prepare=[{"select": {"where": where}}, "one_hot"])))
    _command("check", "job.yaml")


def _read(name, content, task, *options):
    print(name, task, repr(content))
    _write(name, content)
    _command("init", name, "--task", task, *options)


def text_file(rng):
    name, text = rng.choice(list(samples.texts().items()))
    _read(name, damaged_text(text, rng), rng.choice(["cluster", "outliers", "describe", "rules"]))


def any_file(rng):
    name, content = rng.choice(list(samples.files().items()))
    _read(name, damaged_bytes(content, rng), "cluster")


def cells(rng):
    spelling, delimiter = rng.choice(samples.SPELLINGS), rng.choice(",;\t")
    column = [spelling.format(n=37 * row, d=row % 28 + 1, m=row % 12 + 1) for row in range(samples.ROWS)]
    for row in rng.sample(range(samples.ROWS), rng.choice([1, 2, 20])):
        column[row] = damaged_text(column[row], rng)
    options = rng.choice(
        [[], ["--set", f"types.z={rng.choice(['date', 'ratio', 'ordinal'])}"], ["--target=z"]]
    )
    _read("t.csv", samples.frame().assign(z=column).to_csv(sep=delimiter, index=False), "outliers", *options)


def baskets(rng):
    _read("t.csv", damaged_text(rng.choice(samples.BASKETS), rng), "rules")


def run_folder(rng):
    task, command = rng.choice(sorted(PLAIN_MODELS)), rng.choice(["apply", "report", "run"])
    if not (sound := Path("..", task)).exists():
        gpudm.run(_config(task), sound)
    shutil.copytree(sound, "run")
    paths = sorted(path for path in Path("run").rglob("*") if path.is_file())
    path = rng.choice(paths + 4 * [path for path in paths if path.suffix == ".json"])
    if path.suffix == ".json" and rng.random() < 0.8:
        _write(path, json.dumps(damaged_tree(json.loads(path.read_bytes()), rng)))
    elif rng.random() < 0.8:
        _write(path, damaged_bytes(path.read_bytes(), rng))
    else:
        path.unlink()
    print(task, command, path)
    if command == "run":
        _run(_config(task))
    else:
        _command(command, "run", *(["t.csv", "--out", "answers.csv"] if command == "apply" else []))


TARGETS = {
    target.__name__: target
    for target in (
        *(yaml_text, yaml_values, settings, dictionary, method_parameters, metric_parameters, condition),
        *(text_file, any_file, cells, baskets, run_folder),
    )
}
