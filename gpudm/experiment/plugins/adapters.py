"""Any scikit-learn-style estimator as a method. It works on the host, on whole tables."""

import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from gpudm.backend import Array, placement_of, to_host
from gpudm.classify._adopted import small_seed
from gpudm.classify.base import Classifier, Target
from gpudm.core import Estimator, Rows, register, saved
from gpudm.core.columns import Column
from gpudm.core.labels import Labels
from gpudm.core.saved_fields import rebuilt
from gpudm.errors import InputError
from gpudm.outlier.base import Detector
from gpudm.preprocessing.base import Step


def register_estimator(
    name: str, estimator: Any, task: Literal["classify", "cluster", "outliers", "prepare"] | None = None
) -> None:
    """Offer a scikit-learn-style estimator to configs, which can then set and sweep its parameters.

    Parameters
    ----------
    name : str
        Its name under `models` or `prepare`. A taken one is refused.
    estimator : estimator or its class
        A classifier, clusterer, outlier detector (scikit-learn's or PyOD's), transformer or Pipeline.
        An instance's parameters are the defaults.
    task : 'classify', 'cluster', 'outliers' or 'prepare', optional
        Needed only if the estimator does not say what it is.

    Examples
    --------
    >>> from sklearn.ensemble import ExtraTreesClassifier
    >>> gpudm.register_estimator("extra_trees", ExtraTreesClassifier(300))  # doctest: +SKIP
    """
    try:
        template = clone(estimator() if isinstance(estimator, type) else estimator)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"'{name}' needs an estimator that scikit-learn can clone. {error}") from None
    if (base := _ADAPTERS.get(task or _task_of(template))) is None:
        raise InputError(
            f"{type(template).__name__} is no classifier, clusterer, outlier detector or transformer by its "
            f"tags. If it works as one, give task= one of {', '.join(_ADAPTERS)}."
        )
    params = template.get_params()
    if any(map(_is_seed, params)):
        params.setdefault("random_state", None)
    # A name that gpudm has, such as `device` or a detector's `contamination`, keeps gpudm's meaning.
    offered = {key: _as_default(value) for key, value in params.items() if not hasattr(base, key)}
    namespace = base.traits_of(template) | {
        "template": template,
        "offered": offered,
        "adopted_from": type(template).__module__.partition(".")[0],
        "__doc__": (inspect.getdoc(template) or name).partition("\n")[0],
    }
    fields = [(key, Any, field(default=value)) for key, value in offered.items()]
    method = make_dataclass(
        type(template).__name__,
        fields,
        bases=(base,),
        namespace=namespace,
        eq=False,
        repr=False,
        kw_only=True,
    )
    method.__module__ = sys._getframe(1).f_globals.get("__name__", "__main__")  # what workers import
    register(name)(method)


def _task_of(estimator: Any) -> str:
    if hasattr(estimator, "contamination"):
        return "outliers"
    kind = getattr(estimator, "_estimator_type", None) or getattr(_tags(estimator), "estimator_type", None)
    tasks = {"classifier": "classify", "outlier_detector": "outliers", "regressor": ""}
    by_methods = (
        "cluster" if hasattr(estimator, "fit_predict") else "prepare" * hasattr(estimator, "transform")
    )
    return tasks.get(str(kind), by_methods)


def _tags(estimator: Any) -> Any:
    try:
        return get_tags(estimator)
    except AttributeError:  # it does not extend BaseEstimator
        return None


def _is_seed(parameter: str) -> bool:
    return parameter.rpartition("__")[2] == "random_state"


def _as_default(value: Any) -> Any:
    """None stands for a value that JSON cannot hold."""
    is_plain = type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
    return value if is_plain else None


@saved(cache="_memo")
@dataclass(eq=False, repr=False, kw_only=True)
class _Adapter(Estimator):
    """`state_` holds the fitted estimator's attributes, so it is saved if they are plain data."""

    template: ClassVar[Any]
    offered: ClassVar[dict[str, Any]]  # the defaults of the parameters that configs may set

    @classmethod
    def traits_of(cls, template: Any) -> dict[str, Any]:
        """The class attributes that follow from the estimator."""
        return {}

    def _configured(self) -> Any:
        model, given = clone(self.template), {}
        defaults, seed = model.get_params(), getattr(self, "random_state", None)
        for key, default in defaults.items():
            if key in self.offered and (value := getattr(self, key)) != self.offered[key]:
                given[key] = tuple(value) if isinstance(default, tuple) and isinstance(value, list) else value
            if (
                _is_seed(key)
                and seed is not None
                and (key == "random_state" or given.get(key, default) is None)
            ):
                given[key] = small_seed(seed)
        return model.set_params(**given)

    def _keep(self, fitted: Any) -> None:
        """A function among its parameters comes with the registration, so it need not be saved."""
        functions = {key for key, value in fitted.get_params().items() if inspect.isroutine(value)}
        self.state_ = {key: value for key, value in vars(fitted).items() if key not in functions}
        self._memo = {"fitted": fitted}

    @property
    def _fitted(self) -> Any:
        if "fitted" not in self._memo:
            fitted = rebuilt(type(self.template), self.state_)
            fitted.__dict__ = vars(self._configured()) | vars(fitted)
            self._memo["fitted"] = fitted
        return self._memo["fitted"]

    def _ask(self, method: str, rows: Rows) -> Array:
        def of_block(_: int, block: Array) -> Array:
            return rows.place.put(np.asarray(getattr(self._fitted, method)(_own_copy(block))))

        return rows.collect(of_block)

    def _answer(self, method: str, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(self._ask(method, job.rows))


def _own_copy(table: Array) -> Array:
    """Other trials share the table, and an estimator may write to what it is given."""
    return np.array(to_host(table))


def _if_it_has(method: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    return available_if(lambda adapter: hasattr(adapter._configured(), method))  # type: ignore[no-any-return]


class _ClassifierAdapter(_Adapter, Classifier):
    def _with_class_weights(self, weights: Array | None, codes: Array, labels: Labels) -> Array | None:
        """Only to check a dictionary's names: the estimator applies `class_weight` itself."""
        is_named = isinstance(getattr(self, "class_weight", None), dict)
        return super()._with_class_weights(weights, codes, labels) if is_named else weights

    def _fit(self, rows: Rows, target: Target) -> None:
        model = self._configured()
        if isinstance(weights := getattr(model, "class_weight", None), dict):  # it sees the classes' codes
            names = self.classes_.tolist()
            model.set_params(class_weight={at: weights.get(one, 1.0) for at, one in enumerate(names)})
        by_row = {} if target.sample_weights is None else {"sample_weight": to_host(target.sample_weights)}
        model.fit(_own_copy(rows.whole()), _own_copy(target.codes), **by_row)
        self._keep(model)

    def _class_codes(self, rows: Rows) -> Array:
        xp = rows.place.xp
        return xp.reshape(xp.astype(self._ask("predict", rows), xp.int64), (-1,))

    def _class_scores(self, rows: Rows) -> Array:
        return rows.place.xp.astype(self._ask("predict_proba", rows), rows.place.xp.float64)

    @_if_it_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(self._class_scores(job.rows))

    @_if_it_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        return self._answer("decision_function", X)


class _ClustererAdapter(_Adapter):
    task = "cluster"

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            model = self._configured()
            self.labels_ = job.answer(np.asarray(model.fit_predict(_own_copy(job.rows.whole())), np.int64))
            self._keep(model)
        return self

    @_if_it_has("predict")
    def predict(self, X: Any) -> Array:
        return self._answer("predict", X)


class _DetectorAdapter(_Adapter, Detector):
    """PyOD's scores rise with strangeness, as ours do, and scikit-learn's fall."""

    @classmethod
    def traits_of(cls, template: Any) -> dict[str, Any]:
        takes_new_rows = hasattr(template, "decision_function") or hasattr(template, "score_samples")
        return {"why_not_new_rows": None if takes_new_rows else "the estimator has no decision_function"}

    @property
    def _last_step(self) -> Any:
        return self._fitted[-1] if hasattr(self._fitted, "steps") else self._fitted

    def _fit_scores(self, rows: Rows) -> Array:
        model = self._configured()
        model.fit(_own_copy(rows.whole()))
        self._keep(model)
        for name, sign in (("decision_scores_", 1), ("negative_outlier_factor_", -1)):
            if hasattr(self._last_step, name):
                return rows.place.put(sign * np.asarray(getattr(self._last_step, name), np.float64))
        return self._new_scores(rows)

    def _new_scores(self, rows: Rows) -> Array:
        is_pyod, xp = hasattr(self._last_step, "decision_scores_"), rows.place.xp
        method = (
            "score_samples" if hasattr(self._fitted, "score_samples") and not is_pyod else "decision_function"
        )
        return xp.astype(self._ask(method, rows), xp.float64) * (1 if is_pyod else -1)


class _TransformerAdapter(_Adapter, Step):
    works_in_tiles = False

    @classmethod
    def traits_of(cls, template: Any) -> dict[str, Any]:
        tags = _tags(template)
        return {
            "needs_classes": bool(tags and tags.target_tags.required),
            "allows_missing": bool(tags and tags.input_tags.allow_nan),
        }

    def _fit(self, rows: Rows, y: Any) -> None:
        model, table = self._configured(), _own_copy(rows.whole())
        first = table[:1].copy()
        model.fit(table, None if y is None else to_host(y))
        self._keep(model)
        try:
            names = model.get_feature_names_out([column.name for column in self._chosen_columns])
        except AttributeError:
            names = [f"{type(self).__name__.lower()}{at}" for at in range(self._transform(first).shape[1])]
        self.names_out_ = list(map(str, names))

    def _transform(self, tile: Array) -> Array:
        made = self._fitted.transform(_own_copy(tile))
        return placement_of(tile).put(np.asarray(made.toarray() if sparse.issparse(made) else made))

    def _made(self) -> list[Column]:
        return [Column(name) for name in self.names_out_]

    def _origins(self) -> list[int]:
        width = len(self.names_out_)
        return self.chosen_ if width == len(self.chosen_) else self.chosen_[:1] * width


_ADAPTERS: dict[str, type[_Adapter]] = {
    "classify": _ClassifierAdapter,
    "cluster": _ClustererAdapter,
    "outliers": _DetectorAdapter,
    "prepare": _TransformerAdapter,
}
