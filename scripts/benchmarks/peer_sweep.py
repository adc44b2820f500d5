"""The neighbour sweep as a user would script it on the fastest peers: python peer_sweep.py DATA.npz K...

It does part of the work: the kNN distance and LOF, and ABOD at the first k alone, since PyOD's time
grows as k². No peer has INFLO or ODIN, and PyOD's COF cannot finish a table of this size.
"""

import json
import sys

import numpy as np
from pyod.models.abod import ABOD
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from sklearnex.neighbors import LocalOutlierFactor, NearestNeighbors

arrays, sweep = np.load(sys.argv[1]), list(map(int, sys.argv[2:]))
rows = scale(arrays["X"].astype(np.float64))
distances = NearestNeighbors(n_neighbors=max(sweep)).fit(rows).kneighbors()[0]
scores = [distances[:, k - 1] for k in sweep]
scores += [-LocalOutlierFactor(n_neighbors=k).fit(rows).negative_outlier_factor_ for k in sweep]
scores.append(ABOD(n_neighbors=sweep[0], n_jobs=-1).fit(rows).decision_scores_)
print(json.dumps([roc_auc_score(arrays["y"], each) for each in scores]))
