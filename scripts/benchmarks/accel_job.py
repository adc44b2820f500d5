"""An analyst's plain scikit-learn script: segment 50,000 rows, look for outliers, and compare classifiers.

It saves its answers to the file that its argument names.
"""

import sys

import numpy as np
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

X, y = make_classification(50_000, 20, n_informative=8, class_sep=1.5, random_state=0)
X = StandardScaler().fit_transform(X)
answers = {
    "k-means": KMeans(8, random_state=0).fit_predict(X),
    "mixture": GaussianMixture(8, random_state=0).fit_predict(X),
    "DBSCAN": DBSCAN(3.0, min_samples=10).fit_predict(X),
    "LOF": LocalOutlierFactor().fit(X).negative_outlier_factor_,
    "forest": IsolationForest(random_state=0).fit(X).score_samples(X),
}
answers["silhouette"] = silhouette_score(X, answers["k-means"])
X_train, X_test, y_train, _ = train_test_split(X, y, random_state=0)
for model in (LogisticRegression(), KNeighborsClassifier(), SVC()):
    answers[type(model).__name__] = model.fit(X_train, y_train).predict(X_test)
np.savez(sys.argv[1], **answers)
