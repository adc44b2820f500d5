"""Any detector on a learnt embedding of the rows."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

from gpudm.backend import Array
from gpudm.backend.ops import gather
from gpudm.core import ArrayRows, Rows, Seed, register
from gpudm.core.inputs import as_rows
from gpudm.core.nested import Nested, build
from gpudm.core.registry import METHODS, name_of
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.outlier._inner import AsItsDetector
from gpudm.outlier.base import Detector, LabelledDetector
from gpudm.outlier.neural._reconstruction import Reconstructor
from gpudm.preprocessing.projection import Projection

_KEPT_VARIANCE = 0.9


def build_embedder(value: Nested, seed: Seed = None) -> Any:
    """An unfitted autoencoder of any kind, PCA or SVD."""
    name = value if isinstance(value, str) else next(iter(value), "") if isinstance(value, dict) else None
    offered = {
        one.name: one.estimator
        for one in METHODS.values()
        if isinstance(one.estimator, type) and issubclass(one.estimator, Reconstructor | Projection)
    }
    kind: Any = type(value) if name is None else offered.get(name, object)
    if not issubclass(kind, Reconstructor | Projection):
        raise InputError(f"embedder is {value!r:.80}, but must be one of {', '.join(sorted(offered))}.")
    embedder = build(value, kind.task, seed)
    if isinstance(embedder, Projection):
        if embedder.columns is not None:
            raise InputError(
                "An embedder takes every column. Choose the columns by `select` under `prepare`."
            )
        embedder.n_components = embedder.n_components or _KEPT_VARIANCE  # all of them would only rotate
    return embedder


def embedded_size(embedder: Any, n_rows: int, n_features: int) -> int | None:
    """Refuse a table that the embedder cannot fit, and give its columns, unless only a fit can tell."""
    embedder.check_shape(n_rows, n_features)
    if isinstance(embedder, Reconstructor):
        return embedder.code_size(n_features)
    if embedder.n_components > min(n_rows, n_features):
        raise InputError(
            f"The embedder's n_components is {embedder.n_components}, but there are {n_rows} rows "
            f"(n_samples={n_rows}) of {n_features} columns (n_features={n_features}). Lower it."
        )
    return None if isinstance(embedder.n_components, float) else int(embedder.n_components)


def embedded(embedder: Any, rows: Rows) -> Rows:
    """Each distinct row is embedded once: rounding could part duplicates, which neighbour scores magnify."""
    distinct = distinct_rows(rows.whole())
    repeats = distinct.first_rows.shape[0] < rows.shape[0]
    embed = embedder.embed if isinstance(embedder, Reconstructor) else embedder.transform
    codes = embed(ArrayRows(rows.take(distinct.first_rows)) if repeats else rows)
    return as_rows(gather(codes, distinct.of_row) if repeats else codes)


@register("embedding_detector")
@dataclass(eq=False, repr=False)
class EmbeddingDetector(LabelledDetector):
    """Learn a few coordinates for each row, then run any detector on those.

    Parameters
    ----------
    embedder : method, default='autoencoder'
        Any autoencoder, 'pca' or 'svd': an estimator, a name, or {name: {parameter: value}}.
        PCA without n_components keeps 90% of the variance.
    detector : method, default='lof'
        Its rule for flagging holds, unless one is given here.
    random_state : int, optional
        Serves either of them that has none.

    Attributes
    ----------
    embedder_, detector_ : estimators
        The fitted embedder, and the detector fitted on its coordinates.
    """

    why_not_new_rows = AsItsDetector()
    scores_top_only = AsItsDetector()
    needs_labels = AsItsDetector()

    embedder: Nested = "autoencoder"
    detector: Nested = "lof"
    _: KW_ONLY
    random_state: Seed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        build_embedder(self.embedder)
        if not isinstance(inner := self._detector(), Detector):
            raise InputError(f"detector is a {name_of(inner)}, but must be one of gpudm's, such as lof.")

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        size, inner = embedded_size(build_embedder(self.embedder), n_rows, n_features), self._detector()
        try:
            if size is not None:
                inner.check_shape(n_rows, size)
        except InputError as error:
            raise InputError(
                f"{name_of(inner)} cannot take the embedding, of {size} columns. {error}"
            ) from None

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        embedder = build_embedder(self.embedder)
        size = embedded_size(embedder, n_rows, n_features) or n_features
        detecting = 16 * n_rows * size + self._detector().memory_needed(n_rows, size)
        return int(max(embedder.memory_needed(n_rows, n_features), detecting))

    def _fit_scores(self, rows: Rows) -> Array:
        self.embedder_ = build_embedder(self.embedder, self.random_state).fit(rows)
        self.detector_ = self._detector().fit(embedded(self.embedder_, rows), self._given_labels)
        return self.detector_.decision_scores_

    def _new_scores(self, rows: Rows) -> Array:
        return self.detector_.decision_function(embedded(self.embedder_, rows))

    def keeps_its_rule(self, given: Collection[str]) -> bool:
        inner = self._detector()
        changed = [
            name for name, value in inner.get_params().items() if value != getattr(type(inner), name, value)
        ]
        return super().keeps_its_rule(given) or inner.keeps_its_rule(changed)

    def _own_threshold(self, scores: Array) -> float | None:
        return float(self.detector_.threshold_)

    def _own_flags(self, scores: Array) -> Array | None:
        return self.detector_.labels_ == 1

    def _detector(self) -> Any:
        return build(self.detector, "outliers", self.random_state)
