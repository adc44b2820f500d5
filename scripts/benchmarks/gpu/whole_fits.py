"""Default fits as a user starts them: with the upload or the reading, the seeding and every iteration."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
from benchmarks.gpu_data import exact_distances, generate
from benchmarks.harness import Case, Contest

import gpudm
from gpudm.classify import SVC
from gpudm.cluster import GaussianMixture, KMeans
from gpudm.outlier import LOF

# name: (the model, rows, columns, the fitted figure that must agree with the CPU's)
FITS: dict[str, tuple[Callable[..., Any], int, int, Callable[[Any], float]]] = {
    "k-means, k=256": (partial(KMeans, 256, random_state=0), 500_000, 64, lambda model: model.inertia_),
    "mixture, k=16": (
        partial(GaussianMixture, 16, random_state=0),
        500_000,
        32,
        lambda model: model.lower_bound_,
    ),
    "LOF": (LOF, 100_000, 32, lambda model: model.threshold_),
    "SVC": (SVC, 32_000, 64, lambda model: abs(model.dual_coef_).sum()),
}


def is_close(ours: float, theirs: float) -> bool:
    return abs(ours / theirs - 1) < 1e-3


def from_numpy(name: str) -> Contest:
    build, n, d, figure = FITS[name]
    table = generate("blobs", n, d).double().cpu().numpy()
    classes = table[:, 0] * table[:, 1] > 0

    def fit(device: str) -> float:
        return float(figure(build(device=device).fit(table, classes)))

    return Contest(partial(fit, "cuda"), {"gpudm on the CPU": partial(fit, "cpu")}, is_close)


def from_the_card() -> Contest:
    table = generate("blobs", 1_000_000, 128)

    def labels_are_nearest(model: KMeans) -> bool:
        nearest = exact_distances(table[:1000], model.cluster_centers_).argmin(1)
        return bool((nearest == model.labels_[:1000]).all())

    return Contest(lambda: KMeans(1024, random_state=0).fit(table), {}, is_close, labels_are_nearest)


def from_csv(model: dict[str, Any], n: int, d: int) -> Contest:
    folder = tempfile.TemporaryDirectory()  # removed with the contest
    columns = generate("blobs", n, d).T.cpu().numpy()
    path = Path(folder.name, "table.csv")
    pyarrow.csv.write_csv(pa.table({f"x{at}": column for at, column in enumerate(columns)}), path)

    def run(device: str) -> float:
        config = {
            "task": "cluster",
            "data": str(path),
            "models": [model],
            "metrics": ["silhouette"],
            "device": device,
        }
        result = gpudm.run(config, out=tempfile.mkdtemp(dir=folder.name))
        return float(result["trials"][0]["metrics"]["silhouette"])

    return Contest(
        partial(run, "cuda"), {"gpudm on the CPU": partial(run, "cpu")}, lambda a, b: abs(a - b) < 1e-3
    )


def cases() -> Iterator[Case]:
    yield Case("whole fit, k-means, k=1024, 1M x 128 on the card", from_the_card, target_seconds=0.15)
    for name, (_, n, d, _) in FITS.items():
        yield Case(f"whole fit, {name}, {n:,} x {d} from NumPy", partial(from_numpy, name))
    for name, model in {
        "k-means": {"kmeans": {"n_clusters": 64}},
        "mixture": {"gmm": {"n_components": 16}},
    }.items():
        yield Case(
            f"whole run, {name} and silhouette, 200,000 x 32 from CSV", partial(from_csv, model, 200_000, 32)
        )
