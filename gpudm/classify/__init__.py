"""Classifiers."""

from gpudm.classify.boosting import GradientBoostingClassifier, XGBClassifier
from gpudm.classify.decision_tree import C45Classifier, DecisionTreeClassifier, ID3Classifier
from gpudm.classify.ensembles import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from gpudm.classify.knn import KNeighborsClassifier
from gpudm.classify.linear_svm import LinearSVC
from gpudm.classify.logistic_regression import LogisticRegression
from gpudm.classify.mlp import MLPClassifier
from gpudm.classify.naive_bayes import CategoricalNB, GaussianNB
from gpudm.classify.random_forest import RandomForestClassifier
from gpudm.classify.svm import SVC

__all__ = [
    "SVC",
    "AdaBoostClassifier",
    "BaggingClassifier",
    "C45Classifier",
    "CategoricalNB",
    "DecisionTreeClassifier",
    "GaussianNB",
    "GradientBoostingClassifier",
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
