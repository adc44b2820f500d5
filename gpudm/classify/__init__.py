"""Classifiers."""

from gpudm.classify.knn import KNeighborsClassifier
from gpudm.classify.linear_svm import LinearSVC
from gpudm.classify.logistic_regression import LogisticRegression
from gpudm.classify.mlp import MLPClassifier
from gpudm.classify.svm import SVC

__all__ = ["SVC", "KNeighborsClassifier", "LinearSVC", "LogisticRegression", "MLPClassifier"]
