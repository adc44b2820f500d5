"""How well the drafted clustering finds known groups. Start it as scripts/benchmark --clusters FOLDER."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

import gpudm
from gpudm.cli.draft import draft_config


def drafted(table: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame(table).add_prefix("x").to_csv(folder / "table.csv", index=False)
        (folder / "job.yaml").write_text(draft_config(folder / "table.csv", "cluster"))
        gpudm.run(folder / "job.yaml", folder / "run")
        return pd.read_csv(folder / "run/tables/clusters.csv")["cluster"].to_numpy()


def kmeans_by_silhouette(table: np.ndarray) -> np.ndarray:
    table = scale(table)
    tried = (cluster.KMeans(k, random_state=0).fit_predict(table) for k in range(2, min(60, len(table))))
    return max(tried, key=lambda labels: silhouette_score(table, labels, sample_size=3000, random_state=0))


def hdbscan(table: np.ndarray) -> np.ndarray:
    return cluster.HDBSCAN(max(5, len(table) // 100), min_samples=10).fit_predict(scale(table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="of .npz files with X and y; y = 0 is noise, and not counted"
    )
    parser.add_argument("pattern", nargs="?", default="", help="part of the files' names")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not (paths := sorted(path for path in options.folder.glob("*.npz") if options.pattern in path.name)):
        parser.error(f"{options.folder} holds no such .npz file")
    warnings.simplefilter("ignore")
    peers = {"k-means by silhouette": kmeans_by_silhouette, "HDBSCAN, 1%": hdbscan}
    methods = {"The draft": drafted} | ({} if options.no_peers else peers)
    print("| ARI |", " | ".join(methods), "|\n" + "|---" * (1 + len(methods)) + "|")
    results = []
    for path in paths:
        table, truth = (np.load(path)[name] for name in "Xy")
        known = truth > 0
        results.append([adjusted_rand_score(truth[known], one(table)[known]) for one in methods.values()])
        print(f"| {path.stem} |", " | ".join(f"{value:.3f}" for value in results[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{value:.3f}" for value in np.mean(results, axis=0)), "|")


if __name__ == "__main__":
    main()
