"""Classifiers."""

from gpudm.classify.bayes.naive_bayes import CategoricalNB, GaussianNB
from gpudm.classify.ensembles.estimators import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from gpudm.classify.kernel_svm.svm import SVC
from gpudm.classify.knn import KNeighborsClassifier
from gpudm.classify.linear.linear_svm import LinearSVC
from gpudm.classify.linear.logistic_regression import LogisticRegression
from gpudm.classify.mlp import MLPClassifier
from gpudm.classify.trees.boosting import GradientBoostingClassifier, XGBClassifier
from gpudm.classify.trees.decision_tree import C45Classifier, DecisionTreeClassifier, ID3Classifier
from gpudm.classify.trees.hist_gradient_boosting import HistGradientBoostingClassifier
from gpudm.classify.trees.random_forest import RandomForestClassifier

__all__ = [
    "SVC",
    "AdaBoostClassifier",
    "BaggingClassifier",
    "C45Classifier",
    "CategoricalNB",
    "DecisionTreeClassifier",
    "GaussianNB",
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "ID3Classifier",
    "KNeighborsClassifier",
    "LinearSVC",
    "LogisticRegression",
    "MLPClassifier",
    "RandomForestClassifier",
    "StackingClassifier",
    "VotingClassifier",
    "XGBClassifier",
]
