"""Small, sound inputs for the fuzzer to damage."""

import gzip
import io
from functools import cache

import numpy as np
import pandas as pd
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

ROWS = 40
SPELLINGS = [
    *("{n}", "{n}.{d:03}", "{n},{d:03}", "${n},{d:03}.50", "{n}.{d:03},5 €", "({n}.5)", "{n}%", "{n}e{d}"),
    *("{n} kg", "2020-{m:02}-{d:02}", "{d}/{m}/2020", "{m}/{d}/20", "{d}.{m}.2020 {m}:30", "{d} Mar 2020"),
    *("2020-{m:02}-{d:02}T10:00:00+02:00", "{m}:{d:02}", "{m}/{d}/2020 1:05 PM", "word{m}", "00{n}"),
]
CONDITIONS = [
    "a > 0 and kind in ['p', 'q']",
    "not (`b` <= 1e3 or 0 < c < 2) and kind != 'r'",
    "a not in (1, 2.5, -3) or c >= '2020-01-01'",
]
BASKETS = [
    'milk,bread,eggs\nbread\nmilk,bread\n"ham, smoked",milk\n' * 5,
    "1 2 3\n2 3\n1 4 5 6\n3\n" * 5,
    "order,item\n" + "".join(f"{n // 3},{'pqrs'[n % 4]}\n" for n in range(30)),
    "milk;bread;eggs\n" + "1;0;1\n0;1;1\n1;1;0\n" * 5,
    "id,items\n" + "".join(f"{n},\"['p', '{'qrs'[n % 3]}']\"\n" for n in range(20)),
]
CONFIGS = [
    {
        "task": "cluster",
        "data": {"path": "t.csv", "id": "id", "drop": ["y"], "types": {"kind": {"ordinal": ["p", "q", "r"]}}},
        "prepare": ["impute", {"select": {"where": "a > -9"}}, {"pca": {"n_components": {"sweep": [1, 2]}}}],
        "models": [{"kmeans": {"n_clusters": {"sweep": {"from": 2, "to": 4, "step": 1}}}}],
        "metrics": [{"silhouette": {"metric": "euclidean"}}],
        "seed": [0, 1],
        "memory_limit": "1GB",
    },
    {
        "task": "classify",
        "data": {"path": "t.csv", "target": "y", "positive": 1, "test": "t.csv", "missing": ["?"]},
        "validate": {"method": "holdout", "test_size": 0.3, "group": "id", "time": None, "nested": False},
        "models": [
            {"voting": {"estimators": ["knn", {"bagging": {"estimator": {"cart": {"max_depth": 2}}}}]}}
        ],
        "device": "cpu",
        "backend": "numpy",
    },
    {
        "task": "outliers",
        "data": [
            {"builtin": "iris", "keep": [], "sheet": None, "date_order": None, "layout": None},
            {"path": "t.csv", "header": True, "skip_rows": 0, "delimiter": ",", "encoding": "utf-8"},
        ],
        "models": ["lof", {"contextual": {"context": [0], "detector": {"knn_distance": {"n_neighbors": 3}}}}],
    },
    {
        "task": "cluster",
        "data": "t.csv",
        "prepare": [{"integrate": {"sources": [{"path": "t.csv"}], "on": "id", "rename": {"a": "z"}}}],
        "models": "dbscan",
    },
    {"task": "rules", "data": {"path": "t.csv", "basket": "y", "item": "kind"}, "models": ["apriori"]},
    {"task": "describe", "data": {"path": "t.csv", "target": "y"}, "models": [{"histogram": {"bins": 3}}]},
]
# What a method cannot run without, and few rounds, to be quick.
SETTINGS = {
    "estimators": ["knn", "cart"],
    "context": ["a"],
    "target": "a",
    "sources": ["t.csv"],
    "n_neighbors": 5,
    "n_estimators": 3,
    "epoch_num": 2,
    "epochs": 2,
    "max_iter": 5,
}


@cache
def frame():
    a, b, c = np.random.default_rng(0).normal(size=(3, ROWS)).round(2)
    rows = np.arange(ROWS)
    kinds = np.array(list("pqr"))[rows % 3]
    return pd.DataFrame({"id": rows + 100, "a": a, "b": b, "c": c, "kind": kinds, "y": (a > 0.5).astype(int)})


def _written(write):
    write(file := io.BytesIO())
    return file.getvalue()


@cache
def texts():
    table, rows = frame(), frame().to_csv(index=False, header=False)
    attributes = "".join(f"@attribute {name} {'{p,q,r}' if name == 'kind' else 'real'}\n" for name in table)
    return {
        "t.csv": table.to_csv(index=False),
        "t.tsv": "A title\n\n" + table.to_csv(sep="\t", decimal=",") + "Total\t\t1\n",
        "t.txt": table.to_string(index=False),
        "t.data": rows,
        "t.arff": f"% A remark\n@relation t\n{attributes}@data\n{rows}",
        "t.jsonl": table.to_json(orient="records", lines=True),
        "t.json": table.to_json(orient="records"),
        "t.svm": _written(lambda file: dump_svmlight_file(table[["a", "b"]], table["y"], file)).decode(),
    }


@cache
def files():
    table, arrays = frame(), {"X": frame()[["a", "b", "c"]].to_numpy(), "y": frame()["y"].to_numpy()}
    typed = table.astype({"kind": "category"}).assign(day=pd.date_range("2020-01-01", periods=ROWS))
    return {name: text.encode() for name, text in texts().items()} | {
        "t.csv.gz": gzip.compress(texts()["t.csv"].encode(), mtime=0),
        "t.parquet": _written(lambda file: typed.to_parquet(file, compression=None)),
        "t.xlsx": _written(typed.to_excel),
        "t.npy": _written(lambda file: np.save(file, arrays["X"])),
        "t.npz": _written(lambda file: np.savez(file, **arrays)),
        "t.mat": _written(lambda file: savemat(file, arrays, do_compression=True)),
    }
