"""Ensembles of any classifiers. scikit-learn fits them, and only their members and weights are kept."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from annotated_types import Ge, Le, MinLen
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from gpudm.backend import Array, to_host
from gpudm.classify._adopted import AdoptedClassifier, small_seed
from gpudm.classify._probability import softmax
from gpudm.classify.base import Target
from gpudm.core import Estimator, Rows, Seed, register
from gpudm.core.columns import Column
from gpudm.core.inputs import refuse_infinity
from gpudm.core.nested import Nested, build
from gpudm.core.parameters import Count, NonNegative, Positive, Share
from gpudm.core.registry import name_of
from gpudm.errors import InputError

Members: TypeAlias = Annotated[list[Nested | tuple[str, Nested]], MinLen(1)]


@dataclass(eq=False, repr=False, kw_only=True)
class Ensemble(AdoptedClassifier, ABC):
    """
    Attributes
    ----------
    estimators_ : list
        The fitted members, whose classes are positions in `classes_`.
    """

    adopted_from = "scikit-learn"

    @abstractmethod
    def _asked(self) -> Sequence[Nested | tuple[str, Nested]]: ...

    @abstractmethod
    def _fit_members(self, members: list[Any], table: Array, codes: Array, weights: Array | None) -> None: ...

    def _members(self, seed: Seed = None) -> list[Any]:
        return _built(self._asked(), seed)

    def check_parameters(self) -> None:
        super().check_parameters()
        self._members()

    def check_shape(self, n_rows: int, n_features: int) -> None:
        for member in self._members():
            if isinstance(member, Estimator):
                member.check_shape(n_rows, n_features)

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        ours = (one for one in self._members() if isinstance(one, Estimator))
        return max((one.memory_needed(n_rows, n_features) for one in ours), default=0)

    def wants_categories(self) -> bool:
        return all(isinstance(one, Estimator) and one.wants_categories() for one in self._members())

    @property
    def allows_missing(self) -> bool:  # type: ignore[override]
        return all(get_tags(member).input_tags.allow_nan for member in self._members())

    def _fit(self, rows: Rows, target: Target) -> None:
        members = [self._in_codes(one) for one in self._members(small_seed(self.random_state))]
        for member in members:
            if isinstance(member, Estimator):
                member.device = member.device or (rows.place.device if rows.place.is_gpu else None)
                if getattr(self, "_columns_are_declared", False):
                    member.with_columns(
                        list(map(_with_levels, self.columns_)) if member.wants_categories() else self.columns_
                    )
        weights = None if target.weights is None else to_host(target.weights)
        self._fit_members(members, to_host(refuse_infinity(rows).whole()), to_host(target.codes), weights)

    def _in_codes(self, member: Any) -> Any:
        """Members are fitted on the classes' positions, so at any depth `class_weight` must name those."""
        for name, value in member.get_params(deep=False).items():
            if name == "class_weight" and isinstance(value, dict):
                member.set_params(class_weight=_by_position(value, self.classes_))
            elif isinstance(member, Ensemble) and name == "estimators":
                member.estimators = list(map(self._in_codes, _built(value)))
            elif isinstance(member, Ensemble) and name.endswith("estimator") and value is not None:
                setattr(member, name, self._in_codes(build(value, "classify")))
        return member

    def _class_scores(self, rows: Rows) -> Array:
        """Members that name no device, as after loading, answer on the card that the rows are on."""
        twin = copy(self)
        if rows.place.is_gpu:
            twin.estimators_ = [_on_device(member, rows.place.device) for member in self.estimators_]
        return AdoptedClassifier._class_scores(twin, rows)

    def _shares(self, member: Any, table: Array, is_soft: bool) -> Array:
        shares = np.zeros((len(table), len(self.classes_)))
        if is_soft:
            shares[:, member.classes_] = member.predict_proba(table)
        else:
            shares[np.arange(len(table)), member.predict(table)] = 1
        return shares

    def _vote(self, table: Array, is_soft: bool, weights: Any = None) -> Array:
        weights = np.ones(len(self.estimators_)) if weights is None else weights
        pairs = zip(weights, self.estimators_, strict=True)
        return sum(weight * self._shares(member, table, is_soft) for weight, member in pairs) / np.sum(
            weights
        )


def _built(members: Sequence[Nested | tuple[str, Nested]], seed: Seed = None) -> list[Any]:
    return [build(one[1] if isinstance(one, tuple) else one, "classify", seed) for one in members]


def _on_device(member: Any, device: str) -> Any:
    if not isinstance(member, Estimator) or member.device:
        return member
    return copy(member).set_params(device=device)


def _by_position(weights: dict[Any, float], classes: Array) -> dict[int, float]:
    names = classes.tolist()
    for name in weights.keys() - set(names):
        raise InputError(f"A member's class_weight names {name!r}, but the classes are {names[:20]}.")
    return {names.index(name): weight for name, weight in weights.items()}


def _with_levels(column: Column) -> Column:
    """A category that was encoded for the other members is still counted, not given a normal curve."""
    is_flag = column.kind == "asymmetric_binary" and not column.levels
    return Column(column.name, "ordinal", ("0", "1")) if is_flag else column


def _shared_weights(models: list[Any], weights: Array | None) -> dict[str, Array]:
    if weights is None:
        return {}
    for model in models:
        if not has_fit_parameter(model, "sample_weight"):
            raise InputError(f"{name_of(model)} takes no weights, and these rows have them. Leave it out.")
    return {"sample_weight": weights}


def _named(members: list[Any]) -> list[tuple[str, Any]]:
    return [(f"member{number}", member) for number, member in enumerate(members)]


@register("voting")
@dataclass(eq=False, repr=False)
class VotingClassifier(Ensemble):
    """The class that most members predict, or with 'soft' the one of highest mean probability.

    With 'hard', probabilities are shares of the vote.

    Parameters
    ----------
    estimators : list of classifiers or their names
        The members.
    voting : 'hard' or 'soft', default='hard'
        Whether to count the members' predictions or to average their probabilities.
    weights : list of float, optional
        Each member's weight. By default they are equal.
    """

    estimators: Members
    voting: Literal["hard", "soft"] = "hard"
    weights: list[NonNegative] | None = None

    def _asked(self) -> Members:
        return self.estimators

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.weights is not None and (len(self.weights) != len(self.estimators) or not any(self.weights)):
            raise InputError(f"Give {len(self.estimators)} weights, one for each member, and not all 0.")
        for member in self._members() if self.voting == "soft" else ():
            if not hasattr(member, "predict_proba"):
                raise InputError(
                    f"{name_of(member)} gives no probabilities. Use `voting: hard`, or turn them on."
                )

    def _fit_members(self, members: list[Any], table: Array, codes: Array, weights: Array | None) -> None:
        from sklearn import ensemble

        given = _shared_weights(members, weights)
        self.estimators_ = list(
            ensemble.VotingClassifier(_named(members)).fit(table, codes, **given).estimators_
        )

    def _probabilities(self, table: Array) -> Array:
        return self._vote(table, self.voting == "soft", self.weights)


class _OnDraw(ClassifierMixin, BaseEstimator):
    """Lets bagging go on when a draw misses every row of a rare class."""

    def __init__(self, member: Any) -> None:
        self.member = member

    def fit(self, X: Array, y: Array, sample_weight: Array) -> Self:
        """The weights count each row's draws. Before scikit-learn 1.8 they are times its own weight."""
        self.has_classes_ = len(np.unique(y[sample_weight > 0])) > 1
        if self.has_classes_ and has_fit_parameter(self.member, "sample_weight"):
            self.member.fit(X, y, sample_weight=sample_weight)
        elif self.has_classes_:
            if np.any(sample_weight % 1):
                raise InputError(f"{name_of(self.member)} takes only whole weights before scikit-learn 1.8.")
            drawn = np.repeat(np.arange(len(y)), sample_weight.astype(np.int64))
            self.member.fit(X[drawn], y[drawn])
        return self

    def predict(self, X: Array) -> Array:
        return self.member.predict(X)


@register("bagging")
@dataclass(eq=False, repr=False)
class BaggingClassifier(Ensemble):
    """The mean answer of members that are each fitted on their own random draw of the rows.

    A draw that holds a single class gives no member.

    Parameters
    ----------
    estimator : classifier or its name, default='cart'
        What each member is.
    n_estimators : int, default=10
        The number of draws.
    max_samples : int or float, optional
        The rows in a draw, or their share. By default as many as the table has.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    """

    estimator: Nested = "cart"
    n_estimators: Count = 10
    max_samples: Annotated[int, Ge(1), Le(10**9)] | Share | None = None
    bootstrap: bool = True

    def _asked(self) -> Members:
        return [self.estimator]

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if not self.bootstrap and (self.max_samples or 0) > n_rows:
            raise InputError(f"max_samples is {self.max_samples}, but there are {n_rows} rows. Lower it.")

    def _fit_members(self, members: list[Any], table: Array, codes: Array, weights: Array | None) -> None:
        from sklearn import ensemble

        theirs = ensemble.BaggingClassifier(
            _OnDraw(members[0]),
            self.n_estimators,
            bootstrap=self.bootstrap,
            random_state=small_seed(self.random_state),
        )
        if self.max_samples is not None:
            theirs.set_params(max_samples=self.max_samples)
        draws = theirs.fit(table, codes, sample_weight=weights).estimators_
        self.estimators_ = [draw.member for draw in draws if draw.has_classes_]
        if not self.estimators_:
            raise InputError("Every draw holds only one class. Raise max_samples or n_estimators.")

    def _probabilities(self, table: Array) -> Array:
        return self._vote(table, hasattr(self.estimators_[0], "predict_proba"))


@register("adaboost")
@dataclass(eq=False, repr=False)
class AdaBoostClassifier(Ensemble):
    """Members in turn, each on rows weighted by the earlier ones' errors (SAMME). By default, CART stumps.

    Parameters
    ----------
    estimator : classifier or its name, optional
        What each member is. By default a CART tree of depth 1.
    n_estimators : int, default=50
        The most members. Boosting stops early at a perfect fit.
    learning_rate : float, default=1
        A factor on each member's weight.

    Attributes
    ----------
    estimator_weights_ : float64 array
        Each member's weight in the vote.
    """

    allows_missing = False

    estimator: Nested | None = None
    n_estimators: Count = 50
    learning_rate: Positive = 1.0

    def _asked(self) -> Members:
        return [{"cart": {"max_depth": 1}} if self.estimator is None else self.estimator]

    def check_parameters(self) -> None:
        super().check_parameters()
        if not has_fit_parameter(member := self._members()[0], "sample_weight"):
            raise InputError(f"{name_of(member)} takes no weights, so it cannot be boosted. Use bagging.")

    def _fit_members(self, members: list[Any], table: Array, codes: Array, weights: Array | None) -> None:
        from sklearn import ensemble

        theirs = ensemble.AdaBoostClassifier(
            members[0],
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            random_state=small_seed(self.random_state),
        )
        try:
            theirs.fit(table, codes, weights)
        except ValueError as error:
            if "worse than random" not in str(error):
                raise
            raise InputError(
                f"{name_of(members[0])} does no better than chance on the training rows, so it cannot be "
                "boosted. Give a stronger `estimator`."
            ) from None
        self.estimators_ = theirs.estimators_
        self.estimator_weights_ = theirs.estimator_weights_[: len(self.estimators_)]

    def _probabilities(self, table: Array) -> Array:
        k = len(self.classes_)
        return softmax(self._vote(table, False, self.estimator_weights_) * k / (k - 1) ** 2)


@register("stacking")
@dataclass(eq=False, repr=False)
class StackingClassifier(Ensemble):
    """A final classifier on the members' answers, which it learns from `cv` folds that they did not see.

    Parameters
    ----------
    estimators : list of classifiers or their names
        The members.
    final_estimator : classifier or its name, default='logistic_regression'
        What combines their answers.
    cv : int, default=5
        The folds from which the final classifier's training rows come.

    Attributes
    ----------
    final_estimator_ : classifier
        The fitted final classifier.
    stack_method_ : list of str
        The method of each member that gives its answers.
    """

    estimators: Members
    final_estimator: Nested = "logistic_regression"
    cv: Annotated[int, Ge(2)] = 5

    def _asked(self) -> Members:
        return self.estimators

    def check_parameters(self) -> None:
        super().check_parameters()
        build(self.final_estimator, "classify")

    def _fit_members(self, members: list[Any], table: Array, codes: Array, weights: Array | None) -> None:
        from sklearn import ensemble

        sizes = np.bincount(codes)
        if sizes.min() < 2 or sizes.max() < self.cv:
            raise InputError(
                f"Stacking needs 2 rows of every class, and cv={self.cv} of one; the classes "
                f"{self.classes_.tolist()[:20]} have {sizes.tolist()[:20]}. Add rows, or use voting."
            )
        final = self._in_codes(build(self.final_estimator, "classify", small_seed(self.random_state)))
        given = _shared_weights([*members, final], weights)
        theirs = ensemble.StackingClassifier(_named(members), final, cv=self.cv).fit(table, codes, **given)
        self.estimators_, self.final_estimator_ = list(theirs.estimators_), theirs.final_estimator_
        self.stack_method_ = theirs.stack_method_

    def _probabilities(self, table: Array) -> Array:
        answers = [
            # Of two probabilities, one says it all.
            getattr(member, way)(table).reshape(len(table), -1)[:, -1 if len(self.classes_) == 2 else 0 :]
            for member, way in zip(self.estimators_, self.stack_method_, strict=True)
        ]
        final = self.final_estimator_
        return self._shares(final, np.hstack(answers).astype(np.float64), hasattr(final, "predict_proba"))
