"""Boosted trees, fitted by scikit-learn or XGBoost."""

from abc import ABC
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le
from sklearn.model_selection import train_test_split

from gpudm.backend import Array, to_host
from gpudm.backend.threads import thread_count
from gpudm.classify._adopted import AdoptedClassifier, small_seed
from gpudm.classify._probability import softmax
from gpudm.classify.base import ClassWeight, Target
from gpudm.classify.trees._arrays import joined
from gpudm.classify.trees._conversion import Float32Units, exported
from gpudm.core import Rows, register, saved
from gpudm.core.inputs import refuse_infinity
from gpudm.core.parameters import Count, NonNegative, Positive, ProperShare, Share
from gpudm.errors import InputError


def can_hold_out(codes: Array, fraction: float) -> bool:
    """Whether a stratified split for early stopping has room for every class on both sides."""
    counts = np.bincount(codes)
    return bool(counts.min() >= 2 and min(fraction, 1 - fraction) * len(codes) >= len(counts) + 1)


@saved(units="_units")
@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTrees(AdoptedClassifier, ABC):
    """Both libraries round to float32."""

    def _training(self, rows: Rows, target: Target) -> tuple[Array, Array, Array | None]:
        table = to_host(refuse_infinity(rows).whole())
        self._units = Float32Units.of(table)
        return (
            self._rounded(table),
            to_host(target.codes),
            None if target.weights is None else to_host(target.weights),
        )

    def _rounded(self, table: Array) -> Array:
        return self._units.rounded(table)


@register("gradient_boosting")
@saved(start="_start")
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingClassifier(BoostedTrees):
    """Friedman's gradient boosting of the log loss, with exact splits. It is slow on large tables.

    Parameters
    ----------
    n_estimators : int, default=100
        The rounds of boosting.
    learning_rate : float, default=0.1
        A factor on each tree's values.
    max_depth : int or None, default=3
        The most splits from a tree's root to a leaf.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf.
    subsample : float, default=1
        The share of the rows that is drawn for each round.

    Attributes
    ----------
    trees_ : Trees
        All trees as flat arrays. Their values include the learning rate.
    """

    adopted_from = "scikit-learn"

    n_estimators: Count = 100
    learning_rate: Positive = 0.1
    max_depth: Count | None = 3
    min_samples_leaf: Annotated[int, Ge(1), Le(10**9)] = 1
    subsample: Share = 1.0

    def _fit(self, rows: Rows, target: Target) -> None:
        from sklearn import ensemble

        from gpudm.classify.trees._loops.walk import summed_values

        table, codes, weights = self._training(rows, target)
        params = self.get_params() | {"random_state": small_seed(self.random_state)}
        del params["device"]
        theirs = ensemble.GradientBoostingClassifier(**params).fit(table, codes, weights)
        k = target.n_classes
        outputs = [1] if k == 2 else range(k)
        self.trees_ = joined(
            [
                exported(member.tree_, self.learning_rate * member.tree_.value[:, 0, 0], output, k)
                for members in theirs.estimators_
                for output, member in zip(outputs, members, strict=True)
            ]
        )
        first = np.zeros(k)
        first[outputs] = theirs.decision_function(table[:1])[0]
        self._start = first - np.ravel(summed_values(self.trees_, table[:1]))  # type: ignore[arg-type]

    def _probabilities(self, table: Array) -> Array:
        from gpudm.classify.trees._loops.walk import summed_values

        return softmax(self._start + summed_values(self.trees_, self._rounded(table)))


@register("xgboost")
@saved(cache="_memo")
@dataclass(eq=False, repr=False, kw_only=True)
class XGBClassifier(BoostedTrees):
    """XGBoost's trees, grown on the run's device. It takes categories and missing values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The rounds of boosting.
    learning_rate : float, default=0.3
        A factor on each tree's values.
    max_depth : int, default=6
        The most splits from a tree's root to a leaf.
    reg_lambda : float, default=1
        The L2 penalty on the leaves' values.
    gamma : float, default=0
        The least fall in the loss that a split must bring.
    min_child_weight : float, default=1
        The least sum of Hessians in a leaf.
    subsample : float, default=1
        The share of the rows that is drawn for each round.
    colsample_bytree : float, default=1
        The share of the columns that is drawn for each tree.
    early_stopping_rounds : int, optional
        Stop after so many rounds that do not lower the loss on rows set aside, and keep the best round's
        model. It is off where some class has too few rows to set any aside.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping sets aside.

    Attributes
    ----------
    n_iter_ : int
        The rounds that were kept.
    booster_json_ : str
        The model in XGBoost's own format. It reads the shifted and scaled columns.

    References
    ----------
    .. [1] Chen, Guestrin. "XGBoost: A Scalable Tree Boosting System." KDD 2016.
    """

    adopted_from = "XGBoost"
    allows_missing = True

    n_estimators: Count = 100
    learning_rate: Positive = 0.3
    max_depth: Count = 6
    reg_lambda: NonNegative = 1.0
    gamma: NonNegative = 0.0
    min_child_weight: NonNegative = 1.0
    subsample: Share = 1.0
    colsample_bytree: Share = 1.0
    early_stopping_rounds: Count | None = None
    validation_fraction: ProperShare = 0.1
    class_weight: ClassWeight = None

    def check_parameters(self) -> None:
        super().check_parameters()
        for name, value in self.get_params().items():
            is_size = name != "random_state" and isinstance(value, int | float)
            if is_size and value and not 1e-30 <= value <= 1e9:
                raise InputError(f"{name} is {value}, but XGBoost counts in 32 bits. Use 1e-30 to 1e9.")
        if find_spec("xgboost") is None:
            raise InputError(
                "XGBoost is not installed. Install gpudm's extra `boost`, or use hist_gradient_boosting."
            )

    def wants_categories(self) -> bool:
        return True

    def _fit(self, rows: Rows, target: Target) -> None:
        table, codes, weights = self._training(rows, target)
        params = self.get_params() | {
            "random_state": small_seed(self.random_state),
            "nthread": thread_count(),
        }
        params |= {
            "device": rows.place.device if rows.place.is_gpu else "cpu",
            "objective": "binary:logistic",
        }
        if target.n_classes > 2:
            params |= {"objective": "multi:softprob", "num_class": target.n_classes}
        rounds, patience, fraction, _ = map(
            params.pop, ("n_estimators", "early_stopping_rounds", "validation_fraction", "class_weight")
        )

        def matrix(at: Array | slice) -> Any:
            return self._matrix(table[at], label=codes[at], weight=None if weights is None else weights[at])

        train = import_module("xgboost").train
        if patience and can_hold_out(codes, fraction):
            kept, held = train_test_split(
                np.arange(len(codes)), test_size=fraction, stratify=codes, random_state=params["random_state"]
            )
            stopping = {"evals": [(matrix(held), "held")], "early_stopping_rounds": patience}
            booster = train(params, matrix(kept), rounds, verbose_eval=False, **stopping)
            booster = booster[: booster.best_iteration + 1]
        else:
            booster = train(params, matrix(slice(None)), rounds)
        self.n_iter_ = booster.num_boosted_rounds()
        self.booster_json_, self._memo = booster.save_raw("json").decode(), {"booster": booster}

    def _rounded(self, table: Array) -> Array:
        rounded = super()._rounded(table)
        coded = [at for at, column in enumerate(self.columns_) if column.levels]
        rounded[:, coded] = np.where(
            table[:, coded] >= 0, table[:, coded], np.nan
        )  # an unseen value is a missing value
        return rounded

    def _matrix(self, rounded: Array, **vectors: Array) -> Any:
        types = ["c" if column.is_nominal else "q" for column in self.columns_]
        return import_module("xgboost").DMatrix(
            rounded, feature_types=types, enable_categorical=True, nthread=thread_count(), **vectors
        )

    def _probabilities(self, table: Array) -> Array:
        if "booster" not in self._memo:
            self.check_parameters()
            self._memo["booster"] = import_module("xgboost").Booster(
                model_file=bytearray(self.booster_json_.encode())
            )
        margins = self._memo["booster"].predict(self._matrix(self._rounded(table)), output_margin=True)
        return softmax(
            (np.c_[np.zeros(len(table)), margins] if margins.ndim == 1 else margins).astype(np.float64)
        )
